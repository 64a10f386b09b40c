package journal

import (
	"context"
	"time"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// The tests write as a zone's owner does.

type Outbox = journalwriter.Outbox

type Writer struct {
	*journalwriter.Writer
	id schema.ZoneID
}

func (s *Store) Create(ctx context.Context, id schema.ZoneID, owner string, checkpoint []byte) (*Writer, error) {
	w, err := journalwriter.Create(ctx, s, id, owner, checkpoint)
	return &Writer{w, id}, err
}

func (s *Store) Recreate(ctx context.Context, h *schema.History, earlier schema.Earlier, owner string, checkpoint []byte) (*Writer, error) {
	w, err := journalwriter.Recreate(ctx, s, h, earlier, owner, checkpoint)
	return &Writer{w, h.ID}, err
}

func (s *Store) Claim(ctx context.Context, h *schema.History, owner string, record []byte) (*Writer, error) {
	w, err := journalwriter.Claim(ctx, s, h, owner, record)
	return &Writer{w, h.ID}, err
}

func (s *Store) Outbox(match string, nonce uint64) *Outbox {
	return journalwriter.NewOutbox(s, match, nonce)
}

func marked(ctx context.Context, s *Store, id schema.ZoneID) bool {
	return must(s.log.Read(ctx, id.Last(schema.Markers, true))).Seq != 0
}

// A faultyLog makes messages look older, and loses the answer to the next append if it has a function to call then.
type faultyLog struct {
	streams.Log
	older      time.Duration
	loseAnswer func()
}

func (l *faultyLog) Append(ctx context.Context, w streams.Write) (uint64, error) {
	seq, err := l.Log.Append(ctx, w)
	if err != nil || l.loseAnswer == nil {
		return seq, err
	}
	l.loseAnswer()
	l.loseAnswer = nil
	return 0, streams.ErrTimeout
}

func (l *faultyLog) Read(ctx context.Context, q streams.Query) (streams.Message, error) {
	m, err := l.Log.Read(ctx, q)
	m.Age += l.older
	return m, err
}

// A hastyClock reads a thousand times too fast.
type hastyClock struct{ scheduler.Clock }

func (c hastyClock) Now() time.Duration { return 1000 * c.Clock.Now() }
