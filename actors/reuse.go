package actors

import (
	"context"
	"errors"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// OtherMatch refuses a call that is for an earlier match with the same id. It does not reach backends.
const OtherMatch = "other_match"

// startJournal writes a new zone's first record, after the journal of the match whose id it takes, if there is one.
func (h *Host) startJournal(ctx context.Context, m *pb.Create, record []byte) (*journalwriter.Writer, error) {
	id, outlying := ZoneID(protocol.KeyOf(m.Spec)), protocol.SecondaryZone(m.Spec)
	if m.Succeeds == nil && !outlying {
		return journalwriter.Create(ctx, h.Journal, id, h.Self, record)
	}
	tail, err := h.Journal.Tail(ctx, id)
	if errors.Is(err, journal.ErrNotFound) {
		return journalwriter.Create(ctx, h.Journal, id, h.Self, record)
	}
	if err != nil {
		return nil, err
	}
	if !ofEarlierMatch(tail, m.Spec) {
		return nil, journal.ErrExists
	}
	past, err := master.ReadState(nil, tail.Records)
	if err != nil || !outlying && past.Spec.Nonce != m.GetSucceeds() {
		return nil, journal.ErrExists
	}
	return journalwriter.Recreate(ctx, h.Journal, tail, journal.Earlier{Nonce: past.Spec.Nonce, Request: past.Roster.RequestDigest}, h.Self, record)
}

// ofEarlierMatch reports whether a journal was closed by another match with the same id as spec's.
// One that lost its settings has no nonce, and counts as another's: a zone of this match closes only once the main
// one knows of it, and is then not made again.
func ofEarlierMatch(tail *journal.History, spec *pb.Spec) bool {
	if !tail.Closed {
		return false
	}
	past, err := master.ReadState(nil, tail.Records)
	return err == nil && past.Spec.Nonce != spec.Nonce
}

// A parting is a peer's one look for the end of its own match, in case a later one has the id and has answered.
type parting struct {
	asked           *pb.Attach // the latest
	looking, looked bool
}

// parted is the refusal to pass on after that look.
type parted struct{ reply *pb.Attached }

// holdsBack reports whether an answer has to wait for the look. A player who missed the end is owed its last
// key events and the fate of its actions, which only its own match's journal has.
func (p *peer) holdsBack(c actor.Context, reply *pb.Attached) bool {
	if reply.Refusal.GetReason() != protocol.Ended || reply.Welcome != nil || p.asked == nil || p.looked {
		return false
	}
	if !p.looking {
		p.looking = true
		self, id, asked := c.Self(), ZoneID(p.uses[0].key), proto.CloneOf(p.asked)
		go func() {
			ctx, cancel := context.WithTimeout(p.life, time.Second)
			defer cancel()
			if tail, err := p.Journal.EarlierTail(ctx, id, asked.Nonce); err == nil {
				if past, err := master.ReadState(nil, tail.Records); err == nil {
					reply = past.AnswerEnded(asked)
				}
			}
			p.System.Root.Send(self, parted{reply})
		}()
	}
	return true
}
