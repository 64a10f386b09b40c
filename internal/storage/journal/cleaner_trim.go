package journal

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

// maxMarkers is how many of a zone's markers are not worth a purge of their own.
const maxMarkers = 100

// PurgedInARow is the most messages that a purge of a subject takes from one run of deleted ones, or 0 for any number.
// A zone's markers lie between its records, unless those have been trimmed.
func PurgedInARow(subject string) int {
	if _, kind := parseSubject(subject); kind == schema.Markers {
		return maxMarkers
	}
	return 0
}

// trim shortens the spans that cannot go as a whole, oldest history first, until the stream is down to a percentage.
// A zone keeps its newest checkpoint and all after it. A match keeps its last key event, which is its outbox's
// fence, and those that a consumer has not acknowledged.
func (c *cleaner) trim(ctx context.Context, percent int64, may func(*span, start) bool) error {
	type step struct {
		*span
		to int // in starts
	}
	var steps []step
	for _, sp := range slices.AppendSeq(slices.Clone(c.closed), maps.Values(c.open)) {
		for i := 1; i < len(sp.starts) && sp.id != (schema.ZoneID{}) && may(sp, sp.starts[i]); i++ {
			steps = append(steps, step{sp, i})
		}
	}
	slices.SortFunc(steps, func(a, b step) int { return cmp.Compare(a.starts[a.to].seq, b.starts[b.to].seq) })
	excess, plan, unread := c.bytes-c.limits.percent(percent), map[*span]int{}, map[*span]uint64{}
	for _, s := range steps {
		if excess <= 0 {
			break
		}
		if _, asked := unread[s.span]; !asked && c.stream == schema.EventStream {
			waiting, err := c.stillUnread(s.span)
			if err == nil && !waiting {
				s.checkedAt = c.now
				_, err = c.firstUnread(ctx, s.span, s.last)
			}
			if err != nil {
				return err
			}
			unread[s.span] = s.unread
		}
		if first := unread[s.span]; first == 0 || s.starts[s.to].seq <= first {
			plan[s.span], excess = s.to, excess-(s.starts[s.to].before-s.starts[s.to-1].before)
		}
	}
	for sp, to := range plan {
		if err := c.shorten(ctx, sp, to); err != nil {
			return err
		}
	}
	return nil
}

func (c *cleaner) shorten(ctx context.Context, sp *span, to int) error {
	subject, from := sp.id.Subject(schema.Records), sp.starts[to]
	if c.stream == schema.EventStream {
		subject = schema.Events(sp.id.Match)
	} else if sp.markers > maxMarkers {
		if err := c.purge(ctx, c.stream, sp.id.Subject(schema.Markers), sp.marker); err != nil {
			return err
		}
		sp.markers = 1
	}
	bytes := from.before - sp.starts[0].before
	if err := c.purgeOwn(ctx, subject, from.seq, bytes); err != nil {
		return err
	}
	sp.starts, sp.bytes = sp.starts[to:], sp.bytes-bytes
	if sp.closed || c.expired(from.at) || c.preview {
		return nil
	}
	c.trimmed.Add(bytes)
	if c.now.Sub(c.warnedAt) > time.Minute {
		c.warnedAt = c.now
		c.logger.Warn("the store is nearly out of room, so running matches lose the start of their history; raise --max-store",
			"stream", c.stream, "match", sp.id.Match, "before", from.at)
	}
	return nil
}
