package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

// recordTimeout is how long the store may take over one record. It outlasts an election.
const recordTimeout = 15 * time.Second

// Cluster reads what a cluster keeps of a zone, given its protocol.ZoneKey, up to now. It creates and
// changes nothing there.
func Cluster(ctx context.Context, nc *nats.Conn, key string) Journal { return Earlier(ctx, nc, key, 0) }

// Earlier is Cluster for the match with a nonce, whose id a later one may have taken. Zero means the latest.
func Earlier(ctx context.Context, nc *nats.Conn, key string, nonce uint64) Journal {
	match, zone := protocol.SplitKey(key)
	return func(yield func(schema.Entry, error) bool) {
		reading, cancel := context.WithCancel(ctx)
		defer cancel()
		stalled := time.AfterFunc(recordTimeout, cancel)
		defer stalled.Stop()
		store, err := open(reading, nc, key)
		if err != nil {
			yield(schema.Entry{}, err)
			return
		}
		explain := func(err error) error {
			if errors.Is(err, schema.ErrNotFound) {
				return fmt.Errorf("the cluster has no journal of a match %s: there was none, or its retention has passed", key)
			} else if errors.Is(err, context.Canceled) && ctx.Err() == nil {
				return fmt.Errorf("no record has come for %v: %s", recordTimeout, err.Error())
			}
			return err
		}
		tail, err := find(reading, store, schema.ZoneID{Match: match, Zone: zone}, nonce)
		if err != nil {
			yield(schema.Entry{}, explain(err))
			return
		}
		for entry, err := range store.Records(reading, tail) {
			stalled.Stop()
			if !yield(entry, explain(err)) {
				return
			}
			stalled.Reset(recordTimeout)
		}
	}
}

// find returns the end of the journal of the match with a nonce.
func find(ctx context.Context, store *journal.Store, id schema.ZoneID, nonce uint64) (*schema.History, error) {
	if nonce == 0 {
		return findLatest(ctx, store, id)
	}
	latest, err := store.Load(ctx, id)
	if err == nil {
		state, _ := master.ReadState(nil, latest.Records) // damage is for the replay to report
		if state.Spec.GetNonce() == nonce {
			return latest, nil
		}
	}
	return store.EarlierTail(ctx, id, nonce)
}

// findLatest refuses a zone that only an earlier match with the id has had.
func findLatest(ctx context.Context, store *journal.Store, id schema.ZoneID) (*schema.History, error) {
	tail, err := store.Tail(ctx, id)
	if err != nil || !tail.Closed || id.Zone == protocol.MainZone {
		return tail, err
	}
	state, _ := master.ReadState(nil, tail.Records) // damage is for the replay to report
	nonce := state.Spec.GetNonce()
	earlier, err := store.Earlier(ctx, schema.ZoneID{Match: id.Match, Zone: protocol.MainZone})
	if nonce != 0 && slices.ContainsFunc(earlier, func(e schema.Earlier) bool { return e.Nonce == nonce }) {
		return nil, fmt.Errorf("only an earlier match with the id %s has had a zone %s: the one with the nonce %x", id.Match, id.Zone, nonce)
	}
	return tail, err
}

// open says at once if the journal cannot be read at all, where reading would wait for it to come back.
func open(ctx context.Context, nc *nats.Conn, key string) (*journal.Store, error) {
	js, err := jetstream.New(nc)
	if err != nil {
		return nil, err
	}
	name := schema.StreamName(schema.Shard(key))
	if _, err := js.Stream(ctx, name); errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, fmt.Errorf("this NATS has no journal: the stream %s is missing", name)
	} else if err != nil {
		return nil, fmt.Errorf("the stream %s, which takes a node's rights to read: %w", name, err)
	}
	return journal.Reader(nc), nil
}
