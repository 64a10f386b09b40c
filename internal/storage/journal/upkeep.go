package journal

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

const (
	maintainEvery = time.Second
	// The node that cleans says so on cleanerSubject, and another takes its place after cleanerSilence.
	// Two cleaners at once only repeat each other's work.
	cleanerSubject = "tickmesh.cleaner"
	cleanerSilence = 5 * maintainEvery
	// A journal stream that has refused records in stuckAfter rounds in a row has no room for the checkpoints
	// that would let its history go. It may then grow to maxOvershoot times its limit.
	stuckAfter   = 5
	maxOvershoot = 4
	// shrinkMargin is more than can be written while a lower MaxBytes is on its way to the stream.
	shrinkMargin = 64 << 20
)

// A streamMonitor watches one stream's limits for a node.
type streamMonitor struct {
	*Store
	stream string
	added  bool // its limits follow those of the first stream, and not the node's settings
	full   bool

	own      Limits  // the node's settings, until an operator overrules them
	changed  *string // changedKey, as first seen
	lastSeq  uint64
	stuck    int
	warnedAt time.Time
}

// Full says why the store has no room for a new match, or returns nil.
func (s *Store) Full() error {
	u := s.Usage()
	if !u.Full() {
		return nil
	}
	content, remedy := "the journals of running matches", "end some matches"
	if u.Stream == schema.EventStream {
		content, remedy = "key events that a consumer has not acknowledged, or whose matches are running", "let the consumers catch up, delete those that are unused"
	}
	return fmt.Errorf("the store is full: %s is at %d%% of its limit, with %s; %s, or raise --max-store", u.Stream, u.Percent(), content, remedy)
}

// Trimmed counts the bytes of running matches' history that this node has deleted to keep them running.
func (s *Store) Trimmed() int { return int(s.trimmed.Load()) }

// Maintain watches the streams' limits until ctx ends. For each stream, one of the nodes that call it deletes what is due.
func (s *Store) Maintain(ctx context.Context) {
	self := rand.Text()
	var cleaning atomic.Bool
	var heard atomic.Pointer[time.Time]
	heard.Store(new(time.Now().Add(maintainEvery - cleanerSilence)))
	sub, err := s.js.nc.Subscribe(cleanerSubject, func(m *nats.Msg) {
		if other := string(m.Data); other < self || other != self && !cleaning.Load() {
			heard.Store(new(time.Now()))
		}
	})
	if err != nil {
		s.logger.Error("this node cannot clean the store", "err", err)
		return
	}
	defer func() { _ = sub.Unsubscribe() }()
	var all sync.WaitGroup
	defer all.Wait()
	all.Go(func() { s.shareUsage(ctx) })
	all.Go(func() { s.followBackups(ctx) })
	all.Go(func() {
		watched := schema.Shards
		every(ctx, maintainEvery, func() {
			for count, _ := s.discover(ctx); watched < count; watched++ { // the next round repeats a failed one
				m := &streamMonitor{Store: s, stream: schema.StreamName(watched), added: true}
				all.Go(func() { m.run(ctx, &cleaning) })
			}
		})
	})
	for _, m := range s.monitors {
		all.Go(func() { m.run(ctx, &cleaning) })
	}
	every(ctx, maintainEvery/2, func() {
		cleaning.Store(time.Since(*heard.Load()) > cleanerSilence)
		if cleaning.Load() {
			_ = s.js.nc.Publish(cleanerSubject, []byte(self)) // the next round repeats it
		}
	})
}

func every(ctx context.Context, period time.Duration, do func()) {
	for tick := time.Tick(period); ; {
		select {
		case <-tick:
			do()
		case <-ctx.Done():
			return
		}
	}
}

func (m *streamMonitor) run(ctx context.Context, elected *atomic.Bool) {
	var c *cleaner
	every(ctx, maintainEvery, func() {
		cleaning := elected.Load()
		if m.added && m.config.Leads != nil {
			cleaning = m.config.Leads(m.stream)
		}
		// If every node asked about every stream, the requests would grow with the square of the cluster.
		if _, refused := m.js.full.Load(m.stream); m.added && !cleaning && !refused {
			c, m.stuck = nil, 0
			return
		}
		info, err := m.info(ctx, m.stream)
		if err != nil {
			return // as in an election, which is reported elsewhere
		}
		m.observe(usageOf(info))
		m.warn(ctx, "the stream's limits cannot be changed yet", m.reconcile(ctx, info))
		m.warn(ctx, "the stream's limits cannot be changed yet", m.resize(ctx, info, cleaning))
		if !cleaning {
			c = nil
			return
		}
		if m.js.pause.delaysCleaner(time.Now(), usageOf(info)) {
			return
		}
		if c == nil || !c.follows(info) {
			c = &cleaner{Store: m.Store, stream: m.stream, created: info.Created}
		}
		m.warn(ctx, "the stream cannot be cleaned at the moment", c.clean(ctx, info, limitsOf(info.Config), time.Now()))
	})
}

func (m *streamMonitor) warn(ctx context.Context, what string, err error) {
	if err != nil && ctx.Err() == nil && time.Since(m.warnedAt) > time.Minute {
		m.warnedAt = time.Now()
		m.logger.Warn(what, "stream", m.stream, "err", err)
	}
}

func (m *streamMonitor) observe(u Usage) {
	m.usage.note(u, m.added)
	wasFull := m.full
	switch m.full = u.Full(); {
	case u.Full() && !wasFull:
		m.logger.Warn("the store is full, and new matches are refused", "stream", m.stream, "bytes", u.Bytes, "limit", u.Limit)
	case wasFull && !u.Full():
		m.logger.Info("the stream has room for new matches again", "stream", m.stream)
	}
}

// reconcile raises the stream's limits to the node's own, and lowers none. It is repeated, because nodes that
// start together may overwrite each other's change, and a node of 0.1.0 sets MaxAge and MaxBytes at each start.
func (m *streamMonitor) reconcile(ctx context.Context, info *jetstream.StreamInfo) error {
	stored, changed := limitsOf(info.Config), info.Config.Metadata[changedKey]
	if m.changed == nil {
		m.changed = &changed
		if own := m.own.share(m.stream, 1); m.stream == schema.EventStream && (own.atLeast(stored) != own || m.config.Replicas < info.Config.Replicas) {
			m.logger.Warn("the store keeps its limits, which are higher than this node's settings; `tickmesh retention` lowers them",
				"retention", stored.Retention, "max_store", 10*stored.MaxBytes, "replicas", info.Config.Replicas)
		}
	} else if *m.changed != changed {
		m.own = Limits{}
	}
	// This comes first, so that a raise for which NATS has no room does not hold it up.
	if err := m.update(ctx, info, withLimits(info.Config, stored)); err != nil {
		return err
	}
	want := withLimits(info.Config, stored.atLeast(m.own.share(m.stream, partsOf(info.Config))))
	if m.added {
		first, err := m.info(ctx, schema.StreamName(0))
		if err != nil {
			return nil // as in an election
		}
		want = withLimits(info.Config, limitsOf(first.Config))
		want.Metadata[partsKey] = strconv.Itoa(partsOf(first.Config))
	}
	if m.known() > schema.Shards {
		want = withNewFormat(want)
	}
	want.Replicas = max(want.Replicas, m.config.Replicas)
	return m.update(ctx, info, want)
}

// resize raises MaxBytes above the limit while running matches cannot go on otherwise. It lowers it to the limit
// only when the stream is safely below that.
func (m *streamMonitor) resize(ctx context.Context, info *jetstream.StreamInfo, cleaning bool) error {
	m.stuck++
	if _, refused := m.js.full.LoadAndDelete(m.stream); !refused {
		m.stuck = 0
	}
	idle := m.lastSeq == info.State.LastSeq
	m.lastSeq = info.State.LastSeq
	want, limits, bytes := info.Config, limitsOf(info.Config), int64(info.State.Bytes)
	switch {
	case m.stuck >= stuckAfter && want.MaxBytes < maxOvershoot*limits.MaxBytes:
		m.stuck, want.MaxBytes = 0, want.MaxBytes+limits.MaxBytes
		m.logger.Error("running matches need more than the stream's limit, so it is exceeded; raise --max-store", "stream", m.stream, "bytes", want.MaxBytes)
	case cleaning && m.stuck == 0 && bytes <= limits.percent(cleanAt) && (idle || bytes+shrinkMargin <= limits.MaxBytes):
		want.MaxBytes = limits.MaxBytes
	}
	return m.update(ctx, info, want)
}
