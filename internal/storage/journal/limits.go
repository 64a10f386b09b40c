package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// NATS would enforce a limit by deleting the oldest messages, whatever they are. So a stream has no MaxAge,
// refuses writes at its MaxBytes, and keeps the operator's limits in its metadata, for the cleaner.
const (
	retentionKey = "tickmesh.retention"
	maxBytesKey  = "tickmesh.max_bytes"
	// partsKey is Shape.Parts, and 3 if it is missing.
	partsKey = "tickmesh.parts"
	// changedKey is the time of the last SetLimits, which overrules the settings of the nodes that were running.
	changedKey = "tickmesh.limits_changed"
)

// How full a stream is, in percent of its limit.
const (
	cleanAt = 70 // ended matches go before their time, down to cleanTo
	cleanTo = 65
	fullAt  = 80 // new matches are refused
	trimAt  = 90 // running matches lose the start of their history, down to trimTo
	trimTo  = 85
)

// Limits says how long ended matches are kept, and how many bytes may be stored on each replica.
type Limits struct {
	Retention time.Duration
	MaxBytes  int64
}

// Or fills in the limits that are zero.
func (l Limits) Or(other Limits) Limits {
	return Limits{cmp.Or(l.Retention, other.Retention), cmp.Or(l.MaxBytes, other.MaxBytes)}
}

// Check refuses limits that are under the minimum.
func (l Limits) Check() error {
	if l.Retention < MinRetention {
		return fmt.Errorf("a retention of %v is under the minimum of %v", l.Retention, MinRetention)
	}
	if l.MaxBytes < MinBytes {
		return fmt.Errorf("a limit of %d bytes is under the minimum of %d", l.MaxBytes, MinBytes)
	}
	return nil
}

// share is a stream's part of the limits of the whole store. The journal streams on one server get nine tenths.
func (l Limits) share(stream string, parts int) Limits {
	l.MaxBytes /= 10
	if stream != schema.EventStream {
		l.MaxBytes = l.MaxBytes * 9 / int64(parts)
	}
	return l
}

func partsOf(c jetstream.StreamConfig) int {
	parts, _ := strconv.Atoi(c.Metadata[partsKey]) // zero if missing
	return max(parts, schema.Shards)
}

// checkShare refuses a journal stream that is smaller than one of three would be under MinBytes.
func checkShare(share Limits) error {
	if least := int64(MinBytes / 10 * 3); share.MaxBytes < least {
		return fmt.Errorf("each journal stream would get %d bytes, which is under the minimum of %d", share.MaxBytes, least)
	}
	return nil
}

func (l Limits) atLeast(other Limits) Limits {
	return Limits{max(l.Retention, other.Retention), max(l.MaxBytes, other.MaxBytes)}
}

func (l Limits) percent(n int64) int64 { return int64(float64(l.MaxBytes) * float64(n) / 100) }

// limitsOf reads a stream's limits. Version 0.1.0 keeps them in MaxAge and MaxBytes, and sets those at each start.
func limitsOf(c jetstream.StreamConfig) Limits {
	retention, _ := time.ParseDuration(c.Metadata[retentionKey]) // zero if missing
	maxBytes, _ := strconv.ParseInt(c.Metadata[maxBytesKey], 10, 64)
	return Limits{cmp.Or(max(retention, c.MaxAge), DefaultRetention), cmp.Or(max(maxBytes, 0), max(c.MaxBytes, 0), DefaultMaxBytes)}
}

// withLimits never lowers MaxBytes itself, since NATS would at once delete what is over it.
func withLimits(c jetstream.StreamConfig, l Limits) jetstream.StreamConfig {
	c.Metadata = maps.Clone(c.Metadata)
	c.Metadata[retentionKey], c.Metadata[maxBytesKey] = l.Retention.String(), strconv.FormatInt(l.MaxBytes, 10)
	c.MaxAge, c.Discard, c.MaxBytes = 0, jetstream.DiscardNew, max(c.MaxBytes, l.MaxBytes)
	return c
}

// LiftAgeLimit migrates the stored settings of a stream of 0.1.0, from which NATS would delete all that is past the
// age as it opens the stream. It reports whether it has changed them.
func LiftAgeLimit(maxAge *time.Duration, metadata map[string]string) bool {
	if *maxAge == 0 || metadata[formatKey] == "" {
		return false
	}
	metadata[retentionKey] = Retention(*maxAge, metadata).String()
	*maxAge = 0
	return true
}

// Retention reads the retention from a stream's stored settings.
func Retention(maxAge time.Duration, metadata map[string]string) time.Duration {
	return limitsOf(jetstream.StreamConfig{MaxAge: maxAge, Metadata: metadata}).Retention
}

// info asks a stream's leader for its settings and its state.
func (s *Store) info(ctx context.Context, stream string) (*jetstream.StreamInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, maxTimeout)
	defer cancel()
	info := new(jetstream.StreamInfo)
	if err := CallJetStream(ctx, s.js.nc, "STREAM.INFO."+stream, nil, info); err != nil {
		return nil, err
	}
	if info.Cluster != nil && info.Cluster.Leader == "" {
		return nil, streams.ErrNoLeader
	}
	return info, CheckFormat(info.Config)
}

// CheckFormat refuses a stream that this version cannot use.
func CheckFormat(c jetstream.StreamConfig) error {
	if c.Metadata[formatKey] == unfinishedFormat {
		return errors.New("a restore from a backup has not finished; wait for it, or delete the TICKMESH streams and restore again")
	}
	version, err := strconv.Atoi(c.Metadata[formatKey])
	if err != nil {
		return errors.New("it was not made by tickmesh; remove it, or use another NATS account")
	}
	if version > addedFormat {
		return fmt.Errorf("format %d: %w", version, schema.ErrFormat)
	}
	if c.Storage != jetstream.FileStorage || c.PersistMode == jetstream.AsyncPersistMode {
		return errors.New("it acknowledges writes that are not on disk; it needs file storage and the default persist_mode")
	}
	return nil
}

// update changes a stream's settings, if they differ in a limit. It needs the metadata leader.
func (s *Store) update(ctx context.Context, info *jetstream.StreamInfo, want jetstream.StreamConfig) error {
	if have := info.Config; have.MaxAge == want.MaxAge && have.MaxBytes == want.MaxBytes && have.Discard == want.Discard &&
		have.Replicas == want.Replicas && maps.Equal(have.Metadata, want.Metadata) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, maxTimeout)
	defer cancel()
	if err := CallJetStream(ctx, s.js.nc, "STREAM.UPDATE."+want.Name, want, nil); err != nil {
		return err
	}
	info.Config = want
	return nil
}

// Usage is how much of its limit a stream takes.
type Usage struct {
	Stream string `json:"stream"`
	Bytes  int64  `json:"bytes"`
	Limit  int64  `json:"limit"`
}

func usageOf(info *jetstream.StreamInfo) Usage {
	return Usage{info.Config.Name, int64(info.State.Bytes), limitsOf(info.Config).MaxBytes}
}

// Percent is rounded down.
func (u Usage) Percent() int { return int(100 * float64(u.Bytes) / float64(max(u.Limit, 1))) }

// Full reports whether the stream has no room for new matches.
func (u Usage) Full() bool { return u.Percent() >= fullAt }

// eachStream calls a function with the settings and the state of one stream after another, until it fails.
func (s *Store) eachStream(ctx context.Context, do func(stream string, info *jetstream.StreamInfo) error) error {
	count, err := s.discover(ctx)
	if err != nil {
		return err
	}
	for _, stream := range StreamNames(count) {
		info, err := s.info(ctx, stream)
		if err == nil {
			err = do(stream, info)
		}
		if err != nil {
			return fmt.Errorf("stream %s: %w", stream, err)
		}
	}
	return nil
}

// Limits returns the limits that the streams have, and how full each is.
func (s *Store) Limits(ctx context.Context) (l Limits, usage []Usage, err error) {
	err = s.eachStream(ctx, func(stream string, info *jetstream.StreamInfo) error {
		usage = append(usage, usageOf(info))
		if stream == schema.EventStream {
			l = limitsOf(info.Config)
		}
		return nil
	})
	return Limits{l.Retention, 10 * l.MaxBytes}, usage, err
}

// Effect is what other limits would do to a stream. Its Usage is what would be left.
type Effect struct {
	Usage
	// Ended counts the zones of ended matches that would be deleted, or in EventStream the matches whose events would.
	Ended int `json:"ended"`
	// Deleted is their bytes, and those of history that is older than the retention.
	Deleted int64 `json:"deleted"`
}

// Preview says what the cleaner would delete under other limits. It reads that much of the streams, and changes nothing.
func (s *Store) Preview(ctx context.Context, l Limits) (effects []Effect, err error) {
	if err := l.Check(); err != nil {
		return nil, err
	}
	err = s.eachStream(ctx, func(stream string, info *jetstream.StreamInfo) error {
		share := l.share(stream, partsOf(info.Config))
		if err := checkShare(share); err != nil && stream != schema.EventStream {
			return err
		}
		effect, err := s.preview(ctx, info, share)
		effects = append(effects, effect)
		return err
	})
	return effects, err
}

func (s *Store) preview(ctx context.Context, info *jetstream.StreamInfo, share Limits) (Effect, error) {
	c := &cleaner{Store: s, stream: info.Config.Name, preview: true}
	err := c.clean(ctx, info, share, time.Now())
	return Effect{Usage{c.stream, c.bytes, c.limits.MaxBytes}, c.removed, int64(info.State.Bytes) - c.bytes}, err
}

// SetLimits is the only way to lower the limits. The nodes then delete what Preview has named.
func (s *Store) SetLimits(ctx context.Context, l Limits) error {
	if err := l.Check(); err != nil {
		return err
	}
	return s.eachStream(ctx, func(stream string, info *jetstream.StreamInfo) error {
		want := withLimits(info.Config, l.share(stream, partsOf(info.Config)))
		want.Metadata[changedKey] = time.Now().UTC().Format(time.RFC3339Nano)
		return s.update(ctx, info, want)
	})
}
