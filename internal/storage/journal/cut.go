package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

const (
	// unfinishedFormat is no number, so nodes of every version refuse it.
	unfinishedFormat = "unfinished"

	// probeTopic takes the empty messages that confirm a cut. If they are left behind, the cleaner deletes them.
	probeTopic = "backup"
	// firstHold is too short to make a write time out.
	firstHold = streams.WriteTimeout / 2
	keepEvery = 250 * time.Millisecond
	// cutWithin and batchWithin outlast an election by NATS's own timers.
	cutWithin   = 45 * time.Second
	batchWithin = 2 * time.Minute
)

// ErrDeleted says that a cut has lost messages before they were read.
var ErrDeleted = errors.New("messages were deleted while they were being copied")

// Unfinished returns settings with which no node uses a stream.
func Unfinished(c jetstream.StreamConfig) jetstream.StreamConfig {
	c.Metadata = maps.Clone(c.Metadata)
	c.Metadata[formatKey] = unfinishedFormat
	return c
}

// A Cut is all the streams as they were at one instant, which is a state that a power cut could have left. Nothing less
// will do, because zones in different streams acknowledge each other's transfers.
type Cut struct {
	At      time.Time
	Streams []*jetstream.StreamInfo
	// Consumers are those of EventStream a little earlier, so none is ahead of the cut.
	Consumers []Position
}

// A Position is a consumer, and how far it has acknowledged everything.
type Position struct {
	Config     jetstream.ConsumerConfig `json:"config"`
	Stream     uint64                   `json:"stream_seq"`
	Deliveries uint64                   `json:"consumer_seq"`
}

// A Copier reads cuts of a running store. It is for one goroutine.
type Copier struct {
	store  *Store
	others []string
	probe  string       // a match id that no match has
	probed map[int]bool // by shard
	keptAt time.Time
}

// Copier returns a reader of the journal, the key events, and those of the other streams that exist. Close it afterwards.
func (s *Store) Copier(others ...string) *Copier {
	return &Copier{store: s, others: others, probe: rand.Text(), probed: map[int]bool{}}
}

// ask needs no answer, since the result is checked.
func (c *Copier) ask(subject string, d time.Duration) {
	_ = c.store.js.nc.Publish(subject, []byte(d.String()))
}

// keep is called as the work goes on, so a backup that is stuck keeps nothing from being deleted.
func (c *Copier) keep() {
	if time.Since(c.keptAt) >= keepEvery {
		c.keptAt = time.Now()
		c.ask(keepSubject, maxKeep)
	}
}

func (c *Copier) probeIn(shard int) string {
	return schema.Prefix(shard) + probeTopic + "." + c.probe + "." + protocol.MainZone
}

// Close deletes the probes, and lets the nodes delete again.
func (c *Copier) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), maxTimeout)
	defer cancel()
	c.ask(keepSubject, 0)
	for shard := range c.probed {
		_ = c.store.log.Purge(ctx, streams.Purge{Stream: schema.StreamName(shard), Filter: c.probeIn(shard)})
	}
	_ = c.store.js.nc.FlushWithContext(ctx)
}

// Cut has the nodes hold their appends until it has found an instant, and for longer each time that it fails to.
func (c *Copier) Cut(ctx context.Context) (*Cut, error) {
	began := time.Now()
	for hold := firstHold; ; hold = min(2*hold, maxHold) {
		cut, err := c.tryCut(ctx, hold)
		_, permanent := errors.AsType[streams.Permanent](err)
		if err == nil || permanent {
			return cut, err
		} else if late := time.Since(began) > cutWithin; late && errors.Is(err, errMoved) {
			return nil, fmt.Errorf("for %v, the streams could not all be read at one instant: %w", cutWithin, err)
		} else if late {
			return nil, fmt.Errorf("the cluster's store cannot be read, and may have lost its quorum: %w", err)
		}
		if !c.store.clock.Sleep(ctx, (restAfterHold+1)*hold) {
			return nil, ctx.Err()
		}
	}
}

func (c *Copier) tryCut(ctx context.Context, hold time.Duration) (*Cut, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*maxTimeout)
	defer cancel()
	c.keep()
	names, err := c.names(ctx)
	if err != nil {
		return nil, err
	}
	consumers, err := c.store.listConsumers(ctx)
	if err != nil {
		return nil, err
	}
	cut := new(Cut)
	for _, name := range slices.Sorted(maps.Keys(consumers)) {
		// An ordered consumer is made anew by its client.
		if info := consumers[name]; info.Config.Durable != "" || !info.Config.MemoryStorage {
			at := acknowledged(info)
			info.Config.Name = name
			cut.Consumers = append(cut.Consumers, Position{info.Config, at.Stream, at.Consumer})
		}
	}
	c.ask(holdSubject, hold)
	for until := time.Now().Add(hold); ; { // the first tries meet appends that were on their way
		if err = c.collect(ctx, names, cut); !errors.Is(err, errMoved) || time.Now().After(until) {
			break
		}
	}
	if c.ask(holdSubject, 0); err != nil {
		return nil, err
	}
	after, err := c.names(ctx)
	if err == nil && !slices.Equal(after, names) {
		err = errors.New("streams are being added")
	}
	return cut, err
}

// names begins with the other streams, whose deletions do not wait for a backup.
func (c *Copier) names(ctx context.Context) (names []string, err error) {
	for _, name := range c.others {
		if _, err := c.store.info(ctx, name); err == nil {
			names = append(names, name)
		} else if Code(err) != jetstream.JSErrCodeStreamNotFound {
			return nil, fmt.Errorf("stream %s: %w", name, err)
		}
	}
	count, err := c.store.probe(ctx, true)
	return append(names, StreamNames(count)...), err
}

var errMoved = errors.New("it does not stop taking writes; the nodes may be overloaded, or of version 0.1.0")

// collect reads every stream's last sequence, and then confirms every one. If none has moved, all of them held at once,
// between the two rounds. A journal is confirmed by an append, which a deposed leader cannot acknowledge.
func (c *Copier) collect(ctx context.Context, names []string, cut *Cut) error {
	cut.Streams = make([]*jetstream.StreamInfo, len(names))
	round := func(do func(i int) error) error {
		var all errgroup.Group
		for i, name := range names {
			all.Go(func() error {
				if err := do(i); err != nil {
					return fmt.Errorf("stream %s: %w", name, err)
				}
				return nil
			})
		}
		return all.Wait()
	}
	err := round(func(i int) (err error) {
		cut.Streams[i], err = c.store.info(ctx, names[i])
		return err
	})
	if err != nil {
		return err
	}
	cut.At = time.Now()
	for _, name := range names {
		if shard, ok := ShardOf(name); ok {
			c.probed[shard] = true
		}
	}
	return round(func(i int) error {
		last, err := c.lastBefore(ctx, names[i])
		if err == nil && last != cut.Streams[i].State.LastSeq {
			return errMoved
		}
		return err
	})
}

// lastBefore returns a stream's last sequence, other than that of the probe that it may append.
func (c *Copier) lastBefore(ctx context.Context, stream string) (uint64, error) {
	if shard, ok := ShardOf(stream); ok {
		ctx, cancel := context.WithTimeout(ctx, maxTimeout)
		defer cancel()
		seq, err := c.store.log.Append(ctx, streams.Write{Stream: stream, Subject: c.probeIn(shard)})
		return seq - 1, err
	}
	info, err := c.store.info(ctx, stream)
	if err != nil {
		return 0, err
	}
	return info.State.LastSeq, nil
}

// Read gives a function the messages of one of a cut's streams, in order. It fails with ErrDeleted unless those were all.
func (c *Copier) Read(ctx context.Context, info *jetstream.StreamInfo, each func(streams.Message) error) error {
	var count uint64
	for from := max(info.State.FirstSeq, 1); from <= info.State.LastSeq; {
		c.keep()
		batch, err := c.next(ctx, info.Config.Name, from)
		if err != nil {
			return err
		} else if len(batch) == 0 {
			break
		}
		for _, m := range batch {
			if from = m.Seq + 1; m.Seq > info.State.LastSeq {
				break
			}
			count++
			if _, topic := parseSubject(m.Subject); topic == probeTopic && info.Config.Name != schema.EventStream {
				continue
			}
			if err := each(m); err != nil {
				return err
			}
		}
	}
	if count != info.State.Msgs {
		return fmt.Errorf("%w: it had %d, and %d were read", ErrDeleted, info.State.Msgs, count)
	}
	return nil
}

// next returns no message only if the leader has none.
func (c *Copier) next(ctx context.Context, stream string, from uint64) ([]streams.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, batchWithin)
	defer cancel()
	js := c.store.js
	return retry(ctx, c.store.clock, readTimeout, func(ctx context.Context) ([]streams.Message, error) {
		batch, err := hedge(ctx, js, hedgeLeader, func(ctx context.Context) ([]streams.Message, error) { return js.batch(ctx, stream, ">", from) })
		if err != nil || len(batch) > 0 {
			return batch, translate(err)
		}
		m, err := js.Read(ctx, streams.Query{Stream: stream, NextFor: ">", Seq: from, Leader: true})
		if err == nil && m.Seq != 0 {
			err = errBehind
		}
		return nil, err
	})
}
