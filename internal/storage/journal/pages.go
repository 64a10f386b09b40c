package journal

import (
	"context"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

// A zone's pages hold the keys of its older commands, on a subject beside its records. They are not
// fenced: what one says is final already, and a repeat does no harm.

// AddPage stores a page at least once, retrying until ctx ends. The id is that of the zone's writer.
func (s *Store) AddPage(ctx context.Context, id schema.ZoneID, page []byte) error {
	if err := id.Check(); err != nil {
		return err
	}
	return s.write(ctx, id.Write(schema.Pages, schema.Record{Entry: schema.Entry{Kind: schema.Checkpoint, Data: page}}.Encode()))
}

// ReadPages gives a function a zone's pages, oldest first, while it asks for more. One that is damaged is
// left out, and so is what a stale leader lacks: the caller knows which pages there must be.
func (s *Store) ReadPages(ctx context.Context, id schema.ZoneID, each func(page []byte) (more bool)) error {
	_, err := s.readTopic(ctx, id, schema.Pages, func(r schema.Record) bool { return each(r.Data) })
	return err
}
