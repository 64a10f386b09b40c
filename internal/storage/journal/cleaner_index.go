package journal

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// A span is what a stream holds of one zone, under all its subjects, or of one match's key events.
// An id that is used again begins a new span.
type span struct {
	id          schema.ZoneID // of the main zone, for key events
	first, last uint64
	at          time.Time // of the last message
	bytes       int64
	closed      bool // by a closing record, or the event "ended"
	pointer     bool // it ends with one, which also closes it
	indivisible bool // it has other subjects, which must not go before its last record

	records int64   // the bytes that trimming can reach: the zone's records, or the events
	starts  []start // in order
	markers int
	marker  uint64 // the last one

	checkedAt time.Time
	reader    string // a consumer that had not acknowledged the event unread
	unread    uint64
}

// A start is a place where a span may begin after trimming: a checkpoint, or any key event.
type start struct {
	seq    uint64
	at     time.Time
	before int64 // of the span's records
}

// A streamIndex is what has been read of a stream, from its oldest message on. The cleaner reads only as far as it
// must, and each message once, so its cost does not grow with the number of matches that are kept.
type streamIndex struct {
	cursor  uint64    // every message before it is in a span, or deleted
	reached time.Time // of the last one read
	open    map[schema.ZoneID]*span
	closed  []*span // in the order of their ends
}

// startsPerStream bounds the memory for starts, beyond two for each span.
const startsPerStream = 4096

// read takes the next messages into the index, and reports whether there were any.
func (c *cleaner) read(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, maxTimeout)
	defer cancel()
	from := max(c.cursor, 1)
	batch, err := hedge(ctx, c.js, hedgeLeader, func(ctx context.Context) ([]streams.Message, error) { return c.js.batch(ctx, c.stream, ">", from) })
	for _, m := range batch {
		c.note(m)
	}
	return len(batch) > 0, err
}

func (c *cleaner) note(m streams.Message) {
	subject, at := m.Subject, cmp.Or(m.Time, c.now)
	c.cursor, c.reached = m.Seq+1, at
	id, kind := parseSubject(subject)
	sp := c.open[id]
	if sp == nil {
		sp = &span{id: id, first: m.Seq}
		c.open[id] = sp
	}
	size := storedSize(m)
	sp.last, sp.at, sp.bytes = m.Seq, at, sp.bytes+size
	standsAlone := true
	switch {
	case c.stream == schema.EventStream:
		sp.closed = kind == protocol.EventEnded
	case kind == schema.Records && schema.PointsTo(m) != 0:
		standsAlone, sp.closed, sp.pointer = false, true, true
	case kind == schema.Records:
		r, err := schema.Decode(m)
		standsAlone, sp.closed = err == nil && r.Kind != schema.Ticks, err == nil && r.Kind == schema.Closing
		if id == schema.Queue { // its owner deletes what comes before
			sp.first = max(sp.first, r.Base)
		}
	case kind == schema.Markers:
		sp.markers, sp.marker = sp.markers+1, m.Seq
		return
	default:
		sp.indivisible = sp.indivisible || kind != schema.Reuses
		return
	}
	if n := len(sp.starts); standsAlone {
		if n >= 2 && sp.starts[n-1].before-sp.starts[n-2].before < c.limits.MaxBytes/startsPerStream {
			sp.starts = sp.starts[:n-1]
		}
		sp.starts = append(sp.starts, start{m.Seq, at, sp.records})
	}
	sp.records += size
	if sp.closed {
		delete(c.open, id)
		c.closed = append(c.closed, sp)
	}
}

// parseSubject reads tickmesh.journal.<shard>.<kind>.<match>.<zone> or tickmesh.event.<match>.<kind>.
// Any other subject has the zero id, whose span is never deleted.
func parseSubject(subject string) (id schema.ZoneID, kind string) {
	switch tokens := strings.Split(subject, "."); {
	case len(tokens) == 4 && strings.HasPrefix(subject, schema.EventPrefix):
		id, kind = schema.ZoneID{Match: tokens[2], Zone: protocol.MainZone}, tokens[3]
	case len(tokens) == 6:
		shard, _ := strconv.Atoi(tokens[2]) // a stream takes only its own number
		id, kind = schema.ZoneID{Match: tokens[4], Zone: tokens[5]}.In(shard), tokens[3]
	}
	if id.Check() != nil {
		return schema.ZoneID{}, ""
	}
	return id, kind
}

// storedSize is what a message counts toward MaxBytes in NATS's file store, near enough to plan with.
func storedSize(m streams.Message) int64 {
	headers := 0
	for name, values := range m.Header {
		if !strings.HasPrefix(name, "Nats-") { // a direct get adds those
			headers += len(name) + len(values[0]) + len(": \r\n")
		}
	}
	if headers > 0 {
		headers += 4 + len("NATS/1.0\r\n\r\n")
	}
	return int64(30 + len(m.Subject) + headers + len(m.Data))
}
