package journal

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	keepEvery = time.Second
	// The node that cleans says so on cleanerSubject, and another takes its place after cleanerSilence.
	// Two cleaners at once only repeat each other's work.
	cleanerSubject = "tickmesh.cleaner"
	cleanerSilence = 5 * keepEvery
	// A journal stream that has refused records in stuckAfter rounds in a row has no room for the checkpoints
	// that would let its history go. It may then grow to maxOverdraft times its limit.
	stuckAfter   = 5
	maxOverdraft = 4
	// shrinkMargin is more than can be written while a lower MaxBytes is on its way to the stream.
	shrinkMargin = 64 << 20
)

// A keeper watches one stream's limits for a node.
type keeper struct {
	*Store
	stream  string
	usage   atomic.Pointer[Usage]
	refused atomic.Bool // a write has found the stream at its MaxBytes

	own      Limits // this stream's share of the node's settings, until an operator overrules them
	replicas int
	changed  *string // changedKey, as first seen
	lastSeq  uint64
	stuck    int
	warnedAt time.Time
}

// Usage returns that of the fullest stream, as Open or Keep last saw it.
func (s *Store) Usage() (fullest Usage) {
	for _, k := range s.keepers {
		if u := k.usage.Load(); u != nil && u.Percent() >= fullest.Percent() {
			fullest = *u
		}
	}
	return fullest
}

// Full says why the store has no room for a new match, or returns nil.
func (s *Store) Full() error {
	u := s.Usage()
	if !u.Full() {
		return nil
	}
	content, remedy := "the journals of running matches", "end some matches"
	if u.Stream == EventStream {
		content, remedy = "key events that a consumer has not acknowledged, or whose matches are running", "let the consumers catch up, delete those that are unused"
	}
	return fmt.Errorf("the store is full: %s is at %d%% of its limit, with %s; %s, or raise --max-store", u.Stream, u.Percent(), content, remedy)
}

// Trimmed counts the bytes of running matches' history that this node has deleted to keep them running.
func (s *Store) Trimmed() int { return int(s.trimmed.Load()) }

// Keep watches the streams' limits until ctx ends. One of the nodes that call it also deletes what is due.
func (s *Store) Keep(ctx context.Context) {
	self := rand.Text()
	var cleaning atomic.Bool
	var heard atomic.Pointer[time.Time]
	heard.Store(new(time.Now().Add(keepEvery - cleanerSilence)))
	sub, err := s.nc.Subscribe(cleanerSubject, func(m *nats.Msg) {
		if other := string(m.Data); other < self || other != self && !cleaning.Load() {
			heard.Store(new(time.Now()))
		}
	})
	if err != nil {
		s.log.Error("this node cannot clean the store", "err", err)
		return
	}
	defer func() { _ = sub.Unsubscribe() }()
	var all sync.WaitGroup
	defer all.Wait()
	for _, k := range s.keepers {
		all.Go(func() { k.run(ctx, &cleaning) })
	}
	every(ctx, keepEvery/2, func() {
		if cleaning.Store(time.Since(*heard.Load()) > cleanerSilence); cleaning.Load() {
			_ = s.nc.Publish(cleanerSubject, []byte(self)) // the next round repeats it
		}
	})
}

func every(ctx context.Context, period time.Duration, do func()) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			do()
		case <-ctx.Done():
			return
		}
	}
}

func (k *keeper) run(ctx context.Context, cleaning *atomic.Bool) {
	var c *cleaner
	every(ctx, keepEvery, func() {
		info, err := k.info(ctx, k.stream)
		if err != nil {
			return // as in an election, which is reported elsewhere
		}
		k.observe(usageOf(info))
		k.warn(ctx, "the stream's limits cannot be changed yet", k.reconcile(ctx, info))
		k.warn(ctx, "the stream's limits cannot be changed yet", k.resize(ctx, info, cleaning.Load()))
		if !cleaning.Load() {
			c = nil
			return
		}
		if c == nil || !c.follows(info) {
			c = &cleaner{Store: k.Store, stream: k.stream, created: info.Created}
		}
		k.warn(ctx, "the stream cannot be cleaned at the moment", c.clean(ctx, info, limitsOf(info.Config), time.Now()))
	})
}

func (k *keeper) warn(ctx context.Context, what string, err error) {
	if err != nil && ctx.Err() == nil && time.Since(k.warnedAt) > time.Minute {
		k.warnedAt = time.Now()
		k.log.Warn(what, "stream", k.stream, "err", err)
	}
}

func (k *keeper) observe(u Usage) {
	before := k.usage.Swap(&u)
	switch wasFull := before != nil && before.Full(); {
	case u.Full() && !wasFull:
		k.log.Warn("the store is full, and new matches are refused", "stream", k.stream, "bytes", u.Bytes, "limit", u.Limit)
	case wasFull && !u.Full():
		k.log.Info("the stream has room for new matches again", "stream", k.stream)
	}
}

// reconcile raises the stream's limits to the node's own, and lowers none. It is repeated, because nodes that
// start together may overwrite each other's change, and a node of 0.1.0 sets MaxAge and MaxBytes at each start.
func (k *keeper) reconcile(ctx context.Context, info *jetstream.StreamInfo) error {
	stored, changed := limitsOf(info.Config), info.Config.Metadata[changedKey]
	if k.changed == nil {
		k.changed = &changed
		if k.stream == EventStream && (k.own.atLeast(stored) != k.own || k.replicas < info.Config.Replicas) {
			k.log.Warn("the store keeps its limits, which are higher than this node's settings; `tickmesh retention` lowers them",
				"retention", stored.Retention, "max_store", 10*stored.MaxBytes, "replicas", info.Config.Replicas)
		}
	} else if *k.changed != changed {
		k.own = Limits{}
	}
	// This comes first, so that a raise for which NATS has no room does not hold it up.
	if err := k.update(ctx, info, withLimits(info.Config, stored)); err != nil {
		return err
	}
	want := withLimits(info.Config, stored.atLeast(k.own))
	want.Replicas = max(want.Replicas, k.replicas)
	return k.update(ctx, info, want)
}

// resize raises MaxBytes above the limit while running matches cannot go on otherwise. It lowers it to the limit
// only when the stream is safely below that.
func (k *keeper) resize(ctx context.Context, info *jetstream.StreamInfo, cleaning bool) error {
	if k.stuck++; !k.refused.Swap(false) {
		k.stuck = 0
	}
	idle := k.lastSeq == info.State.LastSeq
	k.lastSeq = info.State.LastSeq
	want, limits, bytes := info.Config, limitsOf(info.Config), int64(info.State.Bytes)
	switch {
	case k.stuck >= stuckAfter && want.MaxBytes < maxOverdraft*limits.MaxBytes:
		k.stuck, want.MaxBytes = 0, want.MaxBytes+limits.MaxBytes
		k.log.Error("running matches need more than the stream's limit, so it is exceeded; raise --max-store", "stream", k.stream, "bytes", want.MaxBytes)
	case cleaning && k.stuck == 0 && bytes <= limits.percent(cleanAt) && (idle || bytes+shrinkMargin <= limits.MaxBytes):
		want.MaxBytes = limits.MaxBytes
	}
	return k.update(ctx, info, want)
}

// noteRefusal tells the keeper of a journal stream that is at its MaxBytes. Key events can wait in the journal.
func (s *Store) noteRefusal(subject string, err *jetstream.APIError) {
	for shard, k := range s.keepers {
		if strings.HasPrefix(subject, prefix(shard)) && strings.Contains(err.Description, "maximum bytes") {
			k.refused.Store(true)
		}
	}
}
