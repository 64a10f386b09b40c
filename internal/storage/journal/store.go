// Package journal keeps zones' records and matches' key events in JetStream, and decides who owns a zone.
// Every write names the record that it follows, so at most one owner can extend a history.
package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

// Streams, and the defaults and limits of Config.
const (
	Shards      = 3
	EventStream = "TICKMESH_EVENTS"

	DefaultRetention = 24 * time.Hour
	DefaultMaxBytes  = 4 << 30
	// MinRetention outlasts the retries of the request that made a match.
	MinRetention = time.Minute
	MinBytes     = 4 << 20
	// MaxConsumers bounds what backends may create on EventStream.
	MaxConsumers = 1024
)

const formatKey = "tickmesh.format"

// Errors that callers act on.
var (
	ErrExists   = errors.New("the zone already has a journal")
	ErrNotFound = errors.New("the zone has no journal")
	ErrFenced   = errors.New("another owner has written")
	ErrClosed   = errors.New("the zone's journal is closed")
	ErrDamaged  = errors.New("the journal is damaged")
	ErrTooLarge = errors.New("larger than NATS accepts")
	ErrFormat   = errors.New("written by a newer tickmesh; upgrade this node")
	ErrGap      = errors.New("an earlier key event has not been published")
)

// Config says how much is kept. Zero values mean the defaults, and one replica.
type Config struct {
	Replicas  int
	Retention time.Duration
	MaxBytes  int64 // of all four streams together, on each replica
	Log       *slog.Logger
}

// Store is the journal of every zone. It is safe for concurrent use.
type Store struct {
	nc    *nats.Conn
	log   *slog.Logger
	reads chan struct{} // a semaphore

	keepers []*keeper // none in a Reader
	trimmed atomic.Int64

	lostEvents sync.Map // of the matches that Isolate has been told of

	liveMu sync.Mutex
	seen   [Shards]map[ZoneID]sighting
}

// ZoneID names a zone. Both parts are 1 to 64 of A-Z a-z 0-9 _ -.
type ZoneID struct{ Match, Zone string }

func (id ZoneID) String() string { return id.Match + "/" + id.Zone }

func (id ZoneID) check() error {
	if !protocol.ValidID(id.Match) || !protocol.ValidID(id.Zone) {
		return fmt.Errorf("zone %q: ids are %s", id, protocol.IDRule)
	}
	return nil
}

func (id ZoneID) shard() int     { return Shard(protocol.ZoneKey(id.Match, id.Zone)) }
func (id ZoneID) stream() string { return StreamName(id.shard()) }
func (id ZoneID) subject() string {
	return prefix(id.shard()) + "zone." + id.Match + "." + id.Zone
}
func (id ZoneID) marker() string { return prefix(id.shard()) + "live." + id.Match + "." + id.Zone }
func prefix(shard int) string    { return "tickmesh.journal." + strconv.Itoa(shard) + "." }

// Shard says which stream holds a zone, given its protocol.ZoneKey. It is part of the stored format.
func Shard(key string) int { return int(crc32.ChecksumIEEE([]byte(key)) % Shards) }

// StreamName is the JetStream stream of a shard.
func StreamName(shard int) string { return "TICKMESH_JOURNAL_" + strconv.Itoa(shard) }

// Reader returns the journal for reading. Unlike Open, it makes and changes nothing.
func Reader(nc *nats.Conn) *Store {
	return &Store{nc: nc, log: slog.Default(), reads: make(chan struct{}, maxReads)}
}

// Open finds or makes the streams, and waits for JetStream until ctx ends. Many nodes may call it at once.
// It raises the limits that are lower than those given, and lowers none.
func Open(ctx context.Context, nc *nats.Conn, cfg Config) (*Store, error) {
	limits := Limits{cfg.Retention, cfg.MaxBytes}.Or(Limits{DefaultRetention, DefaultMaxBytes})
	if err := limits.Check(); err != nil {
		return nil, fmt.Errorf("journal: %w", err)
	}
	s := Reader(nc)
	s.log = cmp.Or(cfg.Log, s.log)
	all, ctx := errgroup.WithContext(ctx)
	for _, want := range streamConfigs() {
		k := &keeper{Store: s, stream: want.Name, own: limits.share(want.Name), replicas: cmp.Or(cfg.Replicas, 1)}
		s.keepers, want.Replicas = append(s.keepers, k), k.replicas
		all.Go(func() error {
			if err := k.ensure(ctx, withLimits(want, k.own)); err != nil {
				return fmt.Errorf("journal: stream %s: %w", want.Name, err)
			}
			return nil
		})
	}
	if err := all.Wait(); err != nil {
		return nil, err
	}
	return s, nil
}

func streamNames() (names []string) {
	for _, c := range streamConfigs() {
		names = append(names, c.Name)
	}
	return names
}

// streamConfigs returns the shards in order, and then EventStream, all without limits.
func streamConfigs() []jetstream.StreamConfig {
	base := jetstream.StreamConfig{
		Storage:     jetstream.FileStorage,
		AllowDirect: true,
		Metadata:    map[string]string{formatKey: strconv.Itoa(format)},
	}
	var all []jetstream.StreamConfig
	for shard := range Shards {
		base.Name, base.Subjects = StreamName(shard), []string{prefix(shard) + ">"}
		all = append(all, base)
	}
	// Attempts go to a private subject. Only what is stored is sent on, under the public one.
	base.Name, base.Subjects = EventStream, []string{outboxPrefix + ">"}
	base.SubjectTransform = &jetstream.SubjectTransformConfig{Source: outboxPrefix + ">", Destination: eventPrefix + ">"}
	base.RePublish = &jetstream.RePublish{Source: eventPrefix + ">", Destination: eventPrefix + ">"}
	base.MaxConsumers = MaxConsumers
	return append(all, base)
}

func (k *keeper) ensure(ctx context.Context, want jetstream.StreamConfig) error {
	warnAt := time.Now().Add(15 * time.Second)
	return retry(ctx, time.Second, func(err error) {
		if time.Now().After(warnAt) {
			warnAt = time.Now().Add(time.Minute)
			k.log.Warn("waiting for JetStream", "stream", want.Name, "err", err)
		}
	}, func(ctx context.Context) error {
		var info jetstream.StreamInfo
		err := CallJetStream(ctx, k.nc, "STREAM.INFO."+want.Name, nil, &info)
		if code(err) == jetstream.JSErrCodeStreamNotFound {
			err = CallJetStream(ctx, k.nc, "STREAM.CREATE."+want.Name, want, &info)
		}
		switch code(err) {
		case codeConsumerLimit:
			want.MaxConsumers = -1 // the account's lower limit then applies
		case codeNoResources, codeStreamLimit, codeStreamBytes, codeNoTier:
			return final(fmt.Errorf("the limits of the NATS account do not allow it; tickmesh needs %d streams, and room for --max-store: %w", Shards+1, err))
		case jetstream.JSErrCodeJetStreamNotEnabled, jetstream.JSErrCodeJetStreamNotEnabledForAccount,
			codeNoStorage, codeInvalidStream, codeSubjectsOverlap, codeNotClustered:
			return final(err)
		case codeUnavailable:
			// No metadata leader. A stream that answers for itself is enough to work with.
			if _, probe := k.get(ctx, want.Name, query{LastFor: ">"}); probe == nil || errors.Is(probe, ErrNotFound) {
				return nil
			}
		}
		if err != nil {
			return err
		}
		if err := checkFormat(info.Config); err != nil {
			return final(err)
		}
		// A change needs the metadata leader, which a start does not wait for: Keep tries again.
		k.warn(ctx, "the stream's limits cannot be changed yet", k.reconcile(ctx, &info))
		k.observe(usageOf(&info))
		return nil
	})
}
