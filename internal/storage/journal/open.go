package journal

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// The defaults and limits of Config.
const (
	DefaultRetention = 24 * time.Hour
	DefaultMaxBytes  = 4 << 30
	// MinRetention outlasts the retries of the request that made a match.
	MinRetention = time.Minute
	MinBytes     = 4 << 20
	// MaxConsumers bounds what backends may create on EventStream.
	MaxConsumers = 1024
)

const (
	formatKey = "tickmesh.format"
	// addedFormat is that of the streams of a store that has been given more streams, or other nodes.
	addedFormat = 2
)

// Config says how much is kept. Zero values mean the defaults, and one replica.
type Config struct {
	Replicas  int
	Retention time.Duration
	MaxBytes  int64 // of all the streams on one server
	Log       *slog.Logger
	// Leads, if set, reports whether this node's own server leads a stream. That node then cleans it, if it is an added one.
	Leads func(stream string) bool
}

// Reader returns the journal for reading. Unlike Open, it makes and changes nothing.
func Reader(nc *nats.Conn) *Store {
	js := &jetStream{nc: nc, reads: make(chan struct{}, maxReads)}
	s := New(js, scheduler.NewReal())
	s.js = js
	return s
}

// Open finds or makes the streams, and waits for JetStream until ctx ends. Many nodes may call it at once.
// It raises the limits that are lower than those given, and lowers none.
func Open(ctx context.Context, nc *nats.Conn, cfg Config) (*Store, error) {
	limits := Limits{cfg.Retention, cfg.MaxBytes}.Or(Limits{DefaultRetention, DefaultMaxBytes})
	if err := limits.Check(); err != nil {
		return nil, fmt.Errorf("journal: %w", err)
	}
	s := Reader(nc)
	s.logger = cmp.Or(cfg.Log, s.logger)
	s.config = Config{Replicas: cmp.Or(cfg.Replicas, 1), Leads: cfg.Leads}
	all, opening := errgroup.WithContext(ctx)
	for _, name := range StreamNames(schema.Shards) {
		m, want := &streamMonitor{Store: s, stream: name, own: limits}, streamConfig(name)
		s.monitors, want.Replicas = append(s.monitors, m), s.config.Replicas
		all.Go(func() error {
			if err := m.ensure(opening, withLimits(want, limits.share(name, schema.Shards))); err != nil {
				return fmt.Errorf("journal: stream %s: %w", want.Name, err)
			}
			return nil
		})
	}
	if err := all.Wait(); err != nil {
		return nil, err
	}
	if err := s.openAdded(ctx); err != nil {
		return nil, fmt.Errorf("journal: %w", err)
	}
	return s, nil
}

// openAdded learns of the added streams, and makes any that has gone from between them. It does not wait for them.
func (s *Store) openAdded(ctx context.Context) error {
	found, err := s.listAdded(ctx)
	if err != nil { // there is no metadata leader
		_, _ = s.discover(ctx) // Maintain repeats it
		return nil
	}
	for shard := schema.Shards; shard < s.known() && err == nil; shard++ {
		if !found[shard] {
			err = s.create(ctx, shard)
		}
	}
	return err
}

// streamConfig returns the settings of a journal stream or of EventStream, without limits.
func streamConfig(name string) jetstream.StreamConfig {
	c := jetstream.StreamConfig{Name: name, Storage: jetstream.FileStorage, AllowDirect: true, Metadata: map[string]string{formatKey: strconv.Itoa(schema.Format)}}
	if shard, ok := ShardOf(name); ok {
		c.Subjects = []string{schema.Prefix(shard) + ">"}
		return c
	}
	// Attempts go to a private subject. Only what is stored is sent on, under the public one.
	c.Subjects = []string{outboxPrefix + ">"}
	c.SubjectTransform = &jetstream.SubjectTransformConfig{Source: outboxPrefix + ">", Destination: schema.EventPrefix + ">"}
	c.RePublish = &jetstream.RePublish{Source: schema.EventPrefix + ">", Destination: schema.EventPrefix + ">"}
	c.MaxConsumers = MaxConsumers
	return c
}

// refusal makes an error permanent if it says that NATS will never make a stream, in a store of so many journal streams.
func refusal(err error, count int) error {
	switch Code(err) {
	case codeNoResources, codeStreamLimit, codeStreamBytes, codeNoTier:
		return final(fmt.Errorf("the limits of the NATS account do not allow it; tickmesh needs %d streams, and room for --max-store: %w", count+1, err))
	case jetstream.JSErrCodeJetStreamNotEnabled, jetstream.JSErrCodeJetStreamNotEnabledForAccount,
		codeNoStorage, codeInvalidStream, codeSubjectsOverlap, codeNotClustered:
		return final(err)
	}
	return err
}

func (m *streamMonitor) ensure(ctx context.Context, want jetstream.StreamConfig) error {
	warnAt := time.Now().Add(15 * time.Second)
	_, err := retry(ctx, m.clock, time.Second, func(ctx context.Context) (none struct{}, err error) {
		err = m.findOrCreate(ctx, &want)
		if err != nil && time.Now().After(warnAt) {
			warnAt = time.Now().Add(time.Minute)
			m.logger.Warn("waiting for JetStream", "stream", want.Name, "err", err)
		}
		return none, err
	})
	return err
}

func (m *streamMonitor) findOrCreate(ctx context.Context, want *jetstream.StreamConfig) error {
	var info jetstream.StreamInfo
	err := CallJetStream(ctx, m.js.nc, "STREAM.INFO."+want.Name, nil, &info)
	if Code(err) == jetstream.JSErrCodeStreamNotFound {
		err = CallJetStream(ctx, m.js.nc, "STREAM.CREATE."+want.Name, want, &info)
	}
	switch Code(err) {
	case jetstream.JSErrCodeMaximumConsumersLimit:
		want.MaxConsumers = -1 // the account's lower limit then applies
	case CodeUnavailable:
		// No metadata leader. A stream that answers for itself is enough to work with.
		if _, probe := m.log.Read(ctx, streams.Query{Stream: want.Name, LastFor: ">"}); probe == nil {
			return nil
		}
	}
	if err != nil {
		return refusal(err, schema.Shards)
	}
	if err := CheckFormat(info.Config); err != nil {
		return final(err)
	}
	// A change needs the metadata leader, which a start does not wait for: Maintain tries again.
	m.warn(ctx, "the stream's limits cannot be changed yet", m.reconcile(ctx, &info))
	m.observe(usageOf(&info))
	return nil
}
