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

// Cluster reads what a cluster keeps of a zone, given its protocol.ZoneKey, up to now. It creates and
// changes nothing there.
func Cluster(ctx context.Context, nc *nats.Conn, key string) Journal {
	match, zone := protocol.SplitKey(key)
	return func(yield func(journal.Entry, error) bool) {
		reading, cancel := context.WithCancel(ctx)
		defer cancel()
		stalled := time.AfterFunc(patience, cancel)
		defer stalled.Stop()
		store, err := open(reading, nc, key)
		if err != nil {
			yield(journal.Entry{}, err)
			return
		}
		for entry, err := range store.Records(reading, journal.ZoneID{Match: match, Zone: zone}) {
			stalled.Stop()
			if errors.Is(err, journal.ErrNotFound) {
				err = fmt.Errorf("the cluster has no journal of a match %s: there was none, or its retention has passed", key)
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

// open says at once if the journal cannot be read at all, where reading would wait for it to come back.
func open(ctx context.Context, nc *nats.Conn, key string) (*journal.Store, error) {
	js, err := jetstream.New(nc)
	if err != nil {
		return nil, err
	}
	name := journal.StreamName(journal.Shard(key))
	if _, err := js.Stream(ctx, name); errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, fmt.Errorf("this NATS has no journal: the stream %s is missing", name)
	} else if err != nil {
		return nil, fmt.Errorf("the stream %s, which takes a node's rights to read: %w", name, err)
	}
	return journal.Reader(nc), nil
}
