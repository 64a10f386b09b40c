package journal

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
)

// A zone's pages hold the keys of its older commands, on a subject beside its records. They are not
// fenced: what one says is final already, and a repeat does no harm.

func (id ZoneID) pages() string { return prefix(id.shard()) + "keys." + id.Match + "." + id.Zone }

// AddPage stores a page at least once, retrying until ctx ends.
func (s *Store) AddPage(ctx context.Context, id ZoneID, page []byte) error {
	if err := id.check(); err != nil {
		return err
	}
	data := record{Entry: Entry{Kind: Checkpoint, Data: page}}.encode()
	return retry(ctx, writeTimeout, nil, func(ctx context.Context) error {
		_, err := s.publish(ctx, &nats.Msg{Subject: id.pages(), Data: data})
		return err
	})
}

// ReadPages gives a function a zone's pages, oldest first, while it asks for more. One that is damaged is
// left out, and so is what a stale leader lacks: the caller knows which pages there must be.
func (s *Store) ReadPages(ctx context.Context, id ZoneID, each func(page []byte) (more bool)) error {
	if err := id.check(); err != nil {
		return err
	}
	from := uint64(1)
	return retry(ctx, readTimeout, nil, func(ctx context.Context) error {
		last, err := s.getFromLeader(ctx, id.stream(), query{LastFor: id.pages()})
		if errors.Is(err, ErrNotFound) {
			return nil
		}
		for err == nil && from <= last.Seq {
			var batch []stored
			start := from
			batch, err = hedge(ctx, s, hedgeReplica, func(ctx context.Context) ([]stored, error) { return s.batch(ctx, id.stream(), id.pages(), start) })
			if err == nil && len(batch) == 0 {
				return fmt.Errorf("a replica lacks the pages from %d on", from)
			}
			for _, m := range batch {
				from = m.Seq + 1
				if r, err := decode(m); err == nil && !each(r.Data) {
					return nil
				}
			}
		}
		return err
	})
}
