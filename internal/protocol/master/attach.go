package master

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// Attach answers a peer. It returns nil while the zone is moving or ending: the peer asks again.
func (m *Master) Attach(now time.Duration, a *pb.Attach) *pb.Attached {
	if m.status.Phase == pb.Phase_PHASE_ENDED || a.Nonce != m.Spec.Nonce {
		return m.AnswerEnded(a)
	}
	if m.sim == nil || m.Ending != nil || len(m.unsent) > 0 {
		return nil
	}
	if a.Visitor != 0 {
		located, member, account := m.locate(a)
		if a = located; member == nil && (account == nil || account.To != "") {
			return m.redirect(a, account)
		} else if member.GetTicket() > m.finalRoster.GetLastTicket() {
			return nil // a successor might give it another seat
		}
	}
	reply := &pb.Attached{Id: a.Id, Refusal: m.refusal(a)}
	if reply.Refusal != nil {
		if o := m.occupant(a.Seat, a.Ticket); o != nil && reply.Refusal.Reason == protocol.WrongGame {
			o.refuseSession(a.Hello.GetSession())
		}
		if reply.Refusal.Reason == protocol.Removed && a.Hello.GetResumed() {
			return m.dismiss(a, reply)
		}
		return reply
	}
	if a.Desync != nil {
		m.Stats.Desyncs++
	}
	reply.Welcome = m.welcome(now, a)
	if o := m.occupant(a.Seat, a.Ticket); o != nil { // of a spectator the zone keeps nothing
		w := reply.Welcome
		w.Player, w.Team, w.Visitor, w.Visit = o.member.Player, o.member.Team, cmp.Or(o.member.Visitor, a.Ticket), o.member.Visit
		if !a.Hello.GetResumed() && o.session != a.Hello.GetSession() {
			o.tokens = tokens{}
		}
		o.session, o.heard, o.connected = a.Hello.GetSession(), now, true
		if reply.Welcome.AcceptedActions = o.accepted; !o.joined && !m.halted {
			m.join(o)
		}
	}
	return reply
}

func (m *Master) welcome(now time.Duration, a *pb.Attach) *pb.Welcome {
	// Key events that became final since the last frame are in the next.
	told := m.finalEvent
	if i := slices.IndexFunc(m.events, func(e *pb.Event) bool { return e.Seq != 0 }); i >= 0 {
		told = m.events[i].Seq - 1
	}
	if a.Visitor != 0 { // it may have had those with its departure, and come straight back
		told = max(told, min(a.Hello.GetLastEvent(), m.finalEvent))
	}
	w := m.statement(a, told)
	w.Epoch, w.Frame, w.Shown, w.Sealed = uint32(m.epoch), m.frames, uint32(m.shown), uint32(m.sealed)
	w.Spec, w.Status, w.Origin, w.Node = m.Spec, m.status, m.origin.Microseconds(), m.node
	if m.Spec.Zone == protocol.MainZone {
		w.Spec = proto.CloneOf(m.Spec)
		w.Spec.Zones = protocol.Map(m.Spec)
	}
	unsealed := m.sim.Unsealed(nil)
	if _, viewer := m.sim.State().(game.Viewer); m.Spec.StateReplication || viewer && spectates(a) {
		unsealed = slices.DeleteFunc(unsealed, func(e zones.Entry) bool { return uint32(e.Seat) != a.Seat || spectates(a) })
		// With the seed or the options a client could work out what it is not shown.
		w.Spec = proto.CloneOf(w.Spec)
		w.Spec.StateReplication, w.Spec.Seed, w.Spec.Options = true, 0, nil
		g, _ := m.games.Find(m.Spec.Game, m.Spec.GameVersion)
		w.Reckoning = &pb.Reckoning{Threshold: g.Reckoning.Threshold, Turn: uint32(g.Reckoning.Turn),
			Heartbeat: g.Reckoning.Heartbeat.Microseconds(), Horizon: g.Reckoning.Horizon.Microseconds(),
			Near: g.Interest.Near, Far: g.Interest.Far}
		m.keyFrameAt = now
	} else {
		w.Snapshot = slices.Clone(m.sim.Snapshot())
		w.History = m.historyFrom(game.Tick(a.Hello.GetHistoryFrom()), maxHistory)
	}
	w.Entries = protocol.AppendEntries(nil, m.shown, unsealed)
	return w
}

func spectates(a *pb.Attach) bool { return a.Seat == uint32(game.Nobody) }

// dismiss tells a player who has lost its seat what became of its actions, once that is final.
func (m *Master) dismiss(a *pb.Attach, reply *pb.Attached) *pb.Attached {
	if !m.gone(a.Seat, a.Ticket) {
		return nil
	}
	reply.Welcome = m.closingWelcome(a, m.finalEvent)
	return reply
}

func (m *Master) refusal(a *pb.Attach) *pb.Refusal {
	o, hello := m.occupant(a.Seat, a.Ticket), a.Hello
	has := func(g *pb.GameVersion) bool { return g.Name == m.Spec.Game && g.Version == m.Spec.GameVersion }
	switch {
	case o == nil && !spectates(a):
		return removed()
	case len(hello.GetGames()) > 0 && !slices.ContainsFunc(hello.Games, has):
		return protocol.Refuse(protocol.WrongGame,
			fmt.Sprintf("the match plays %s version %q, which this client does not have", m.Spec.Game, m.Spec.GameVersion))
	case o != nil && hello.GetResumed() && o.session != 0 && o.session != hello.Session:
		return replaced()
	}
	return nil
}

func removed() *pb.Refusal {
	return protocol.Refuse(protocol.Removed, "the seat was given up, taken away, or silent for too long")
}

func replaced() *pb.Refusal {
	return protocol.Refuse(protocol.Replaced, "the same player has connected from elsewhere")
}

// AnswerEnded answers a peer of a match that is over. A player who missed the end still learns what
// became of each action, and the last key events.
func (p *State) AnswerEnded(a *pb.Attach) *pb.Attached {
	reply := &pb.Attached{Id: a.Id, Refusal: protocol.Refuse(protocol.Ended, "the match is over: "+p.Ending.GetDetail())}
	if a.Nonce == p.Spec.Nonce && a.Hello.GetResumed() {
		elsewhere := a.Visitor != 0 && a.Hello.Zone != p.Spec.Zone
		if a.Visitor != 0 {
			a, _, _ = p.locate(a)
		}
		if elsewhere { // one who was on the way here gets the end, if nothing else, as news from a later visit
			a.Hello.LastEvent = min(a.Hello.LastEvent, max(p.lastEvent, 1)-1)
		}
		if reply.Welcome = p.closingWelcome(a, p.lastEvent); elsewhere {
			reply.Welcome.Visit = a.Hello.Visit + 1
		}
		reply.Welcome.Status = p.Ending
	}
	return reply
}

// closingWelcome has no state: only what settles a player's actions and events.
func (p *State) closingWelcome(a *pb.Attach, lastEvent uint64) *pb.Welcome {
	w := p.statement(a, lastEvent)
	// A ticket that the ledger has never known has no action in the history.
	w.Accounted = w.Accounted || a.Visitor == 0 && p.leavers() < maxDeparted
	return w
}

// statement is the ledger's part of a Welcome.
func (p *State) statement(a *pb.Attach, lastEvent uint64) *pb.Welcome {
	w := &pb.Welcome{Seat: a.Seat, Ticket: a.Ticket, LastEvent: lastEvent, Final: uint32(p.Final)}
	if a.Hello.GetResumed() {
		w.Events = p.eventsIn(a.Hello.LastEvent, lastEvent)
	}
	if account := p.accountOf(a.Ticket); account != nil {
		w.Accounted, w.SealedActions, w.Drops, w.Visit = true, account.Actions, cloneDrops(account.Drops), account.Visit
	} else if member := p.visitor(a.Visitor); member != nil && a.Visitor != 0 {
		w.SealedActions, w.Drops, w.Visit = member.Actions, cloneDrops(member.Drops), member.Visit
	}
	// The other zones' key events are for backends.
	w.Events = slices.DeleteFunc(w.Events, func(e *pb.Event) bool { return e.Zone != "" })
	return w
}
