package actors

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// endCheckEvery spaces a feed's reads of the journal of a match that no node lists.
const endCheckEvery = 250 * time.Millisecond

type (
	endChecked struct {
		final *master.State // if the match is over
		gone  bool
	}
	// reuseChecked has the answer that a peer is to pass on, or none if it is to ask again.
	reuseChecked struct{ reply *pb.Attached }
)

// An endCheck is the part of a feed that finds out whether a match that has no owner is over, or only between owners.
type endCheck struct {
	env  *Env
	life context.Context
	key  string

	waiting []pendingAttach
	nextAt  time.Duration
	reading bool
}

func (e *endCheck) forget(peer *actor.PID) {
	e.waiting = slices.DeleteFunc(e.waiting, func(p pendingAttach) bool { return p.from == peer })
}

func (e *endCheck) ask(c actor.Context, a *pb.Attach) {
	clock, store := e.env.Scheduler, e.env.Journal
	e.forget(c.Sender())
	e.waiting = append(e.waiting, pendingAttach{attach: a, from: c.Sender()})
	if e.reading || clock.Now() < e.nextAt {
		return
	}
	e.reading, e.nextAt = true, clock.Now()+endCheckEvery
	e.env.background(e.life, c.Self(), func() any {
		final, err := Concluded(e.life, clock, store, e.key)
		ctx, cancel := clock.WithTimeout(e.life, time.Second)
		defer cancel()
		// A player of another zone is sent to the main one, so only that one's absence is final.
		id := ZoneID(e.key)
		return endChecked{final: final, gone: errors.Is(err, schema.ErrNotFound) && (id.Zone != protocol.MainZone || store.Absent(ctx, id))}
	})
}

func (e *endCheck) answer(c actor.Context, m endChecked) {
	secondary := ZoneID(e.key).Zone != protocol.MainZone
	for _, p := range e.waiting {
		a := p.attach
		earlier := m.final != nil && protocol.SecondaryZone(m.final.Spec) && m.final.Spec.Nonce != a.Nonce
		switch {
		case (m.gone || earlier) && secondary && a.Visitor != 0: // it may be yet to be made
			c.Send(p.from, &pb.Attached{Id: a.Id, Redirect: protocol.MainZone})
		case m.final != nil:
			c.Send(p.from, m.final.AnswerEnded(a))
		case m.gone:
			c.Send(p.from, &pb.Attached{Id: a.Id, Refusal: protocol.Refuse(protocol.Ended, "the cluster no longer has the match")})
		}
	}
	e.waiting, e.reading = nil, false
	if m.final != nil || m.gone {
		e.nextAt = 0
	}
}

// Concluded reads a match that is over from its journal. It returns nil for one that is not.
func Concluded(ctx context.Context, clock scheduler.Clock, store *journal.Store, key string) (*master.State, error) {
	ctx, cancel := clock.WithTimeout(ctx, time.Second)
	defer cancel()
	tail, err := store.Tail(ctx, ZoneID(key))
	if err != nil || !tail.Closed {
		return nil, err
	}
	if latest, err := store.Latest(ctx, tail); !latest {
		return nil, err
	}
	final, err := master.ReadState(nil, tail.Records)
	if err != nil {
		return nil, err
	}
	return final, nil
}

// lastState reads the last match under a key, whether or not it is over. A damaged one may have no Spec.
func (e *Env) lastState(ctx context.Context, key string) (*master.State, error) {
	history, err := e.Journal.Load(ctx, ZoneID(key))
	if history == nil {
		return nil, err
	}
	return master.ReadState(nil, history.Records)
}

// Forgotten confirms that no journal under a key has a nonce. Whoever said so may have been deposed.
func (e *Env) Forgotten(ctx context.Context, key string, nonce uint64) bool {
	ctx, cancel := e.Scheduler.WithTimeout(ctx, time.Second)
	defer cancel()
	last, err := e.lastState(ctx, key)
	if last == nil {
		return errors.Is(err, schema.ErrDamaged) || errors.Is(err, schema.ErrNotFound) && e.Journal.Absent(ctx, ZoneID(key))
	}
	return e.Journal.Forgotten(ctx, ZoneID(key), nonce, last.Spec.GetNonce())
}

// A reuseCheck is the part of a peer that looks, once, for the end of its own match, in case a later one has the id and
// has answered. A player who missed the end is owed its last key events and the fate of its actions, which only its own
// match's journal has.
type reuseCheck struct {
	env  *Env
	life context.Context

	asked         *pb.Attach // the latest
	reading, done bool
}

// remember keeps a copy, since whoever answers may change the Attach.
func (r *reuseCheck) remember(a *pb.Attach) { r.asked = proto.CloneOf(a) }

func (r *reuseCheck) needed(reply *pb.Attached) bool {
	return reply.Refusal.GetReason() == protocol.Ended && reply.Welcome == nil && r.asked != nil && !r.done
}

func (r *reuseCheck) start(c actor.Context, key string, reply *pb.Attached) {
	if r.reading {
		return
	}
	r.reading = true
	asked := r.asked
	r.env.background(r.life, c.Self(), func() any {
		ctx, cancel := r.env.Scheduler.WithTimeout(r.life, time.Second)
		defer cancel()
		final, err := EarlierState(ctx, r.env.Journal, key, asked.Nonce)
		if err == nil {
			return reuseChecked{final.AnswerEnded(asked)}
		}
		last, _ := r.env.lastState(ctx, key)
		if last != nil && last.Spec.GetNonce() == asked.Nonce && last.Ending != nil || r.env.Forgotten(ctx, key, asked.Nonce) {
			return reuseChecked{reply}
		}
		return reuseChecked{} // an earlier match may have answered, from a replica that is behind
	})
}
