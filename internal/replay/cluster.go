package replay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/journal"
	"github.com/tickmesh/tickmesh/internal/protocol"
)

// patience is how long the store may take over one record. It outlasts an election.
const patience = 15 * time.Second

// Cluster reads what a cluster keeps of a match, up to now. It creates and changes nothing there.
func Cluster(ctx context.Context, nc *nats.Conn, match string) Journal {
	return func(yield func(journal.Entry, error) bool) {
		reading, cancel := context.WithCancel(ctx)
		defer cancel()
		stalled := time.AfterFunc(patience, cancel)
		defer stalled.Stop()
		store, err := open(reading, nc)
		if err != nil {
			yield(journal.Entry{}, err)
			return
		}
		for entry, err := range store.Records(reading, journal.ZoneID{Match: match, Zone: protocol.MainZone}) {
			stalled.Stop()
			if errors.Is(err, journal.ErrNotFound) {
				err = fmt.Errorf("the cluster has no journal of a match %s: there was none, or its retention has passed", match)
			} else if errors.Is(err, context.Canceled) && ctx.Err() == nil {
				err = fmt.Errorf("no record has come for %v: %s", patience, err.Error())
			}
			if !yield(entry, err) {
				return
			}
			stalled.Reset(patience)
		}
	}
}

// open opens the journal with the limits that its streams already have, since journal.Open would
// make a stream that is missing, and change one that differs.
func open(ctx context.Context, nc *nats.Conn) (*journal.Store, error) {
	js, err := jetstream.New(nc)
	if err != nil {
		return nil, err
	}
	names := []string{journal.EventStream}
	for shard := range journal.Shards {
		names = append(names, journal.StreamName(shard))
	}
	var limits journal.Config
	for _, name := range names {
		stream, err := js.Stream(ctx, name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil, fmt.Errorf("this NATS has no journal: the stream %s is missing", name)
		} else if err != nil {
			return nil, fmt.Errorf("the stream %s, which takes a node's rights to read: %w", name, err)
		}
		// The events have a tenth of the bytes, and each shard three.
		if have := stream.CachedInfo().Config; name == journal.EventStream {
			limits = journal.Config{Retention: have.MaxAge, MaxBytes: have.MaxBytes*10 + 9}
		} else if have.MaxAge != limits.Retention || have.MaxBytes != limits.MaxBytes/10*3 || have.MaxAge <= 0 {
			return nil, fmt.Errorf("the limits of the stream %s do not fit those of %s; the next start of a node sets them", name, journal.EventStream)
		}
	}
	return journal.Open(ctx, nc, limits)
}
