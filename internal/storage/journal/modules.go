package journal

import (
	"context"
	"fmt"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// Before a zone's journal names a module, the zone gets an empty message on a topic that is named after the module.
// The cleaner deletes it with the zone's records, so a module is needed for just as long as there is such a message.

func moduleTopic(hash []byte) string { return fmt.Sprintf("module-%x", hash[:min(len(hash), 16)]) }

// NoteModule says that a zone's journal will need a module. The id names the journal's stream, as those from
// Place and Locate do. It does nothing without a hash.
func (s *Store) NoteModule(ctx context.Context, id schema.ZoneID, hash []byte) error {
	if err := id.Check(); err != nil || len(hash) == 0 {
		return err
	}
	return s.write(ctx, id.Write(moduleTopic(hash), nil))
}

// NeedsModule reports whether any journal that is kept may need a module.
func (s *Store) NeedsModule(ctx context.Context, hash []byte) (bool, error) {
	count, err := s.Count(ctx)
	if err != nil {
		return true, err
	}
	for shard := range count {
		m, err := s.read(ctx, streams.Query{Stream: schema.StreamName(shard), LastFor: schema.Prefix(shard) + moduleTopic(hash) + ".>", Leader: true})
		if m.Seq != 0 || err != nil {
			return true, err
		}
	}
	return false, nil
}
