package actors

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// endCheckEvery spaces a feed's reads of the journal of a match that no node lists.
const endCheckEvery = 250 * time.Millisecond

type (
	// askJournal is an Attach that a zone has refused as ended, and no more. That zone may be another match's with the
	// same id. A player who missed the end is owed its last key events and the fate of its actions.
	askJournal struct{ attach *pb.Attach }
	// journalAnswer is a feed's answer to an Attach, which a peer need not doubt.
	journalAnswer struct{ reply *pb.Attached }
	// endChecked is what has become of the match with a nonce.
	endChecked struct {
		nonce uint64
		final *master.State // if it is over
		gone  bool
	}
)

// An endCheck is the part of a feed that finds out whether a peer's match is over, or only between owners.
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

// ask reads the journal for an Attach that no zone has been sent, or that one has refused.
func (e *endCheck) ask(c actor.Context, a *pb.Attach, refused bool) {
	clock, nonce := e.env.Scheduler, nonceToRead(a)
	e.forget(c.Sender())
	e.waiting = append(e.waiting, pendingAttach{attach: a, from: c.Sender()})
	if e.reading || clock.Now() < e.nextAt {
		return
	}
	e.reading, e.nextAt = true, clock.Now()+endCheckEvery
	e.env.background(e.life, c.Self(), func() any {
		final, err := e.env.Concluded(e.life, e.key)
		if refused || final != nil || errors.Is(err, schema.ErrNotFound) { // and so not during a failover
			final, err = e.env.Confirmed(e.life, e.key, nonce)
		}
		return endChecked{nonce, final, errors.Is(err, schema.ErrNotFound) || refused && errors.Is(err, schema.ErrDamaged)}
	})
}

// nonceToRead returns 0, for the latest match, if an Attach asks for a rematch.
func nonceToRead(a *pb.Attach) uint64 {
	if a.Rematch {
		return 0
	}
	return a.Nonce
}

// answer leaves the peers of other matches to ask again.
func (e *endCheck) answer(c actor.Context, m endChecked) {
	for _, p := range e.waiting {
		switch a := p.attach; {
		case nonceToRead(a) != m.nonce:
		case m.final != nil:
			c.Send(p.from, journalAnswer{m.final.AnswerEnded(a)})
		case m.gone && a.Visitor != 0 && ZoneID(e.key).Zone != protocol.MainZone: // it may be yet to be made
			c.Send(p.from, journalAnswer{&pb.Attached{Id: a.Id, Redirect: protocol.MainZone}})
		case m.gone:
			c.Send(p.from, journalAnswer{&pb.Attached{Id: a.Id, Refusal: protocol.Refuse(protocol.Ended, "the cluster no longer has the match")}})
		}
	}
	e.waiting, e.reading = nil, false
	if m.final != nil || m.gone {
		e.nextAt = 0
	}
}

// Concluded reads the latest match under a key from its journal, if it is over, and otherwise returns nil. It writes
// nothing, and so believes a leader of the store that has been deposed.
func (e *Env) Concluded(ctx context.Context, key string) (*master.State, error) {
	ctx, cancel := e.Scheduler.WithTimeout(ctx, time.Second)
	defer cancel()
	tail, err := e.Journal.Tail(ctx, ZoneID(key))
	if err != nil || !tail.Closed {
		return nil, err
	}
	if latest, err := e.Journal.Latest(ctx, tail); !latest {
		return nil, err
	}
	return finalState(tail, nil)
}

// Confirmed is Concluded for whoever acts on the answer, and for the match with a nonce unless that is 0.
func (e *Env) Confirmed(ctx context.Context, key string, nonce uint64) (*master.State, error) {
	ctx, cancel := e.Scheduler.WithTimeout(ctx, time.Second)
	defer cancel()
	return finalState(e.Journal.Confirmed(ctx, ZoneID(key), nonce))
}

// finalState returns nil for a journal that is not closed.
func finalState(tail *schema.History, err error) (*master.State, error) {
	if err != nil || !tail.Closed {
		return nil, err
	}
	final, err := master.ReadState(nil, tail.Records)
	if err != nil {
		return nil, err
	}
	return final, nil
}
