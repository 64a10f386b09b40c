package journal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// The number of journal streams is stored as the streams themselves: they are made in order, and never removed. So a
// raise that is cut short at any point leaves a valid count.

// known is the number of journal streams that this node has seen.
func (s *Store) known() int { return schema.Shards + int(s.added.Load()) }

func (s *Store) sawShard(shard int) {
	for added := s.added.Load(); shard >= schema.Shards+int(added); added = s.added.Load() {
		s.added.CompareAndSwap(added, int32(shard+1-schema.Shards))
	}
}

// probe looks for streams beyond those that are known. Only a leader's denial is certain, and needs the metadata leader.
func (s *Store) probe(ctx context.Context, fromLeader bool) (int, error) {
	for next := s.known(); next < schema.MaxShards; next = s.known() {
		_, err := s.log.Read(ctx, streams.Query{Stream: schema.StreamName(next), LastFor: schema.Prefix(next) + "none", Leader: fromLeader})
		if errors.Is(err, streams.ErrNoStream) || !fromLeader && errors.Is(err, streams.ErrNoLeader) {
			break
		} else if err != nil {
			return next, fmt.Errorf("looking for stream %s: %w", schema.StreamName(next), err)
		}
		s.sawShard(next)
	}
	return s.known(), nil
}

// discover is a quick probe of any replica.
func (s *Store) discover(ctx context.Context) (int, error) {
	ctx, cancel := s.clock.WithTimeout(ctx, liveTimeout)
	defer cancel()
	return s.probe(ctx, false)
}

// Count returns the number of journal streams. It waits for the store's leaders.
func (s *Store) Count(ctx context.Context) (int, error) {
	return retry(ctx, s.clock, liveTimeout, func(ctx context.Context) (int, error) { return s.probe(ctx, true) })
}

// StreamNames returns so many journal streams in order, and then EventStream.
func StreamNames(count int) (names []string) {
	for shard := range count {
		names = append(names, schema.StreamName(shard))
	}
	return append(names, schema.EventStream)
}

// ShardOf returns the shard of a journal stream, or false for any other stream.
func ShardOf(stream string) (shard int, ok bool) {
	shard, err := strconv.Atoi(stream[strings.LastIndexByte(stream, '_')+1:])
	return shard, err == nil && shard >= 0 && shard < schema.MaxShards && stream == schema.StreamName(shard)
}

// listAdded returns the added streams that exist, even beyond one that is missing.
func (s *Store) listAdded(ctx context.Context) (map[int]bool, error) {
	ctx, cancel := context.WithTimeout(ctx, liveTimeout)
	defer cancel()
	var page struct{ Streams []string } // of up to 1,024
	err := CallJetStream(ctx, s.js.nc, "STREAM.NAMES", map[string]string{"subject": "tickmesh.journal.>"}, &page)
	found := map[int]bool{}
	for _, name := range page.Streams {
		if shard, ok := ShardOf(name); ok {
			found[shard] = true
			s.sawShard(shard)
		}
	}
	return found, err
}

// create makes an added stream with the settings of the first, unless it exists.
func (s *Store) create(ctx context.Context, shard int) error {
	_, err := retry(ctx, s.clock, maxTimeout, func(ctx context.Context) (none struct{}, err error) {
		first, err := s.info(ctx, schema.StreamName(0))
		if err != nil {
			return none, err
		}
		want := streamConfig(schema.StreamName(shard))
		want.Replicas, want.Metadata[partsKey] = first.Config.Replicas, strconv.Itoa(partsOf(first.Config))
		err = CallJetStream(ctx, s.js.nc, "STREAM.CREATE."+want.Name, withLimits(withNewFormat(want), limitsOf(first.Config)), nil)
		if Code(err) == jetstream.JSErrCodeStreamNameInUse {
			return none, nil
		}
		return none, refusal(err, shard+1)
	})
	if err != nil {
		return fmt.Errorf("stream %s: %w", schema.StreamName(shard), err)
	}
	s.sawShard(shard)
	return nil
}

// withNewFormat keeps nodes of 0.1.0 from starting. They would not find the journals in added streams, and their age
// limit would delete pointers.
func withNewFormat(c jetstream.StreamConfig) jetstream.StreamConfig {
	c.Metadata = maps.Clone(c.Metadata)
	c.Metadata[formatKey] = strconv.Itoa(addedFormat)
	return c
}

// A Shape is how the journal is divided.
type Shape struct {
	// Streams is the number of journal streams.
	Streams int
	// Parts is the most of them that one server holds, and at least three. Each gets that part of the journal's room.
	Parts int
}

// ErrNoRoom refuses a shape whose streams would be too small for what they hold.
var ErrNoRoom = errors.New("raise --max-store first, with `tickmesh retention`")

// CheckShape refuses a shape under which running matches would not fit, or ended ones would be deleted before their
// time, unless that is allowed.
func (s *Store) CheckShape(ctx context.Context, shape Shape, deleteEnded bool) error {
	limits, usage, err := s.Limits(ctx)
	if err != nil {
		return err
	}
	share := limits.share(schema.StreamName(0), shape.Parts)
	if err := checkShare(share); err != nil {
		return fmt.Errorf("%w; %w", err, ErrNoRoom)
	}
	for _, u := range usage {
		if u.Stream == schema.EventStream || share.MaxBytes >= u.Limit || u.Bytes <= share.percent(cleanAt) {
			continue
		}
		if !deleteEnded {
			return fmt.Errorf("%s holds %d MiB, and its limit would fall to %d MiB, so ended matches would be deleted early; allow that, or %w",
				u.Stream, u.Bytes>>20, share.MaxBytes>>20, ErrNoRoom)
		}
		info, err := s.info(ctx, u.Stream)
		if err != nil {
			return err
		}
		effect, err := s.preview(ctx, info, share)
		if err != nil {
			return err
		} else if effect.Full() {
			return fmt.Errorf("running matches would fill %d%% of %s; %w", effect.Percent(), u.Stream, ErrNoRoom)
		}
	}
	return nil
}

// SetShape divides the limits anew, and adds the streams that are missing. It removes none. No node of 0.1.0 starts
// afterwards. It may be repeated, and run on several nodes at once.
func (s *Store) SetShape(ctx context.Context, shape Shape) error {
	limits, _, err := s.Limits(ctx)
	if err != nil {
		return err
	}
	err = s.eachStream(ctx, func(stream string, info *jetstream.StreamInfo) error {
		want := withNewFormat(info.Config)
		if stream != schema.EventStream {
			want.Metadata[partsKey] = strconv.Itoa(shape.Parts)
			want = withLimits(want, limits.share(stream, shape.Parts))
		}
		return s.update(ctx, info, want)
	})
	for err == nil && s.known() < min(shape.Streams, schema.MaxShards) {
		err = s.create(ctx, s.known())
	}
	return err
}
