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
	if m.mayBeDeposed(a) {
		return nil
	}
	if m.stage == ended || a.Nonce != m.State.Spec.Nonce {
		return m.State.AnswerEnded(a)
	}
	if a.Relay {
		return m.State.relay(a, m.record.finalEvent, m.State.transfers.final)
	}
	if m.State.sim == nil || m.State.Ending != nil || m.ticks.zone == nil || len(m.frame.entries) > 0 {
		return nil
	}
	if a.Visitor != 0 {
		located, member, account := m.State.locate(a)
		a = located
		if m.mayHaveMissedVisit(a, max(member.GetVisit(), account.GetVisit())) {
			return nil
		} else if member == nil && account == nil && m.State.wouldHaveAccount(a) {
			return m.refuseUnsealed(a)
		} else if member == nil && (account == nil || account.To != "") {
			return m.State.redirect(a, account, m.record.finalEvent)
		} else if member.GetTicket() > m.record.finalRoster.GetLastTicket() {
			return nil // a successor might give it another seat
		}
	}
	reply := &pb.Attached{Id: a.Id, Refusal: m.refusal(a)}
	if reply.Refusal != nil {
		if o := m.seats.occupant(a); o != nil && reply.Refusal.Reason == protocol.WrongGame {
			o.refuseSession(a.Hello.GetSession())
			reply.Welcome = m.leftBehind(o, a)
		}
		if reply.Refusal.Reason == protocol.Removed && a.Hello.GetResumed() {
			return m.refuseRemoved(a, reply)
		}
		return reply
	}
	if a.Desync != nil {
		m.Stats.Desyncs++
	}
	reply.Welcome = m.welcome(now, a)
	reply.Relayed = m.State.beforeArrival(a, reply.Welcome)
	if o := m.seats.occupant(a); o != nil { // of a spectator the zone keeps nothing
		w := reply.Welcome
		w.Player, w.Team, w.Visitor, w.Visit = o.member.Player, o.member.Team, cmp.Or(o.member.Visitor, a.Ticket), o.member.Visit
		if !a.Hello.GetResumed() && o.session != a.Hello.GetSession() {
			o.tokens = tokens{}
		}
		o.session, o.heard, o.connected, o.lostAt = a.Hello.GetSession(), now, true, max(o.lostAt, now+lostAfter)
		o.noteGateway(now, a)
		w.AcceptedActions = o.accepted
		if !o.joined && !m.stage.halted() {
			m.seats.joinGame(o)
		}
	}
	return reply
}

// maxDoubts bounds the unknown tickets that a zone waits to answer. Past it, all wait afresh.
const maxDoubts = 1024

// An unknownTicket is one that the zone's final history has not given out.
type unknownTicket struct {
	nonce  uint64
	number protocol.Ticket // in a match of many zones, the visitor's number
	visit  uint32          // if it is only that which is unknown
}

// mayBeDeposed reports whether a player's ticket could be from a successor that this zone has not heard of, or from a
// later match with its id. Such a player is not answered until the journal has taken another record, which shows
// that there is neither.
func (m *Master) mayBeDeposed(a *pb.Attach) bool {
	t, known := unknownTicket{nonce: a.Nonce, number: protocol.Ticket(a.Ticket)}, m.record.finalRoster
	if a.Visitor != 0 {
		t.number, known = protocol.Ticket(a.Visitor), m.State.Players()
	}
	switch {
	case m.stage == ended:
		return false
	case a.Nonce != m.State.Spec.Nonce:
	case spectates(a) && a.Visitor == 0 || protocol.SecondaryZone(m.State.Spec) || t.number <= protocol.Ticket(known.GetLastTicket()):
		return false
	}
	return m.inDoubt(t)
}

// mayHaveMissedVisit is mayBeDeposed for a player who has been welcomed to this zone later than the visit that it knows.
// To send that player on would leave its actions there unsettled.
func (m *Master) mayHaveMissedVisit(a *pb.Attach, known uint32) bool {
	h := a.Hello
	return h.GetResumed() && h.Zone == m.State.Spec.Zone && h.Visit > known && m.inDoubt(unknownTicket{a.Nonce, protocol.Ticket(a.Visitor), h.Visit})
}

// inDoubt holds until the journal has taken a record since the zone was first asked about a ticket.
func (m *Master) inDoubt(t unknownTicket) bool {
	if m.doubts[t] == 0 {
		if m.doubts == nil || len(m.doubts) == maxDoubts {
			m.doubts = map[unknownTicket]Mark{}
		}
		m.doubts[t] = m.Mark()
	}
	return !m.Confirm(m.doubts[t])
}

func (m *Master) welcome(now time.Duration, a *pb.Attach) *pb.Welcome {
	// Key events that became final since the last frame are in the next.
	told := m.record.finalEvent
	if i := slices.IndexFunc(m.frame.events, func(e *pb.Event) bool { return e.Seq != 0 }); i >= 0 {
		told = m.frame.events[i].Seq - 1
	}
	if a.Visitor != 0 { // it may have had those with its departure, and come straight back
		told = max(told, min(a.Hello.GetLastEvent(), m.record.finalEvent))
	}
	w := m.State.accountWelcome(a, told)
	w.Epoch, w.Frame, w.Shown, w.Sealed = uint32(m.epoch), m.frame.seq, uint32(m.ticks.shown), uint32(m.ticks.sealed)
	w.Spec, w.Status, w.Origin, w.Node = m.State.Spec, m.status, m.ticks.origin.Microseconds(), m.node
	w.Setup = m.State.level.setupFor(a)
	w.Spec = proto.CloneOf(w.Spec)
	w.Spec.Labels, w.Spec.Pool, w.Spec.Rating, w.Spec.Region = nil, 0, 0, ""
	if m.State.Spec.Zone == protocol.MainZone {
		w.Spec.Zones = protocol.Map(m.State.Spec)
	}
	unsealed := m.State.sim.Unsealed(nil)
	if _, viewer := m.State.sim.State().(game.Viewer); m.State.Spec.StateReplication || viewer && spectates(a) {
		unsealed = slices.DeleteFunc(unsealed, func(e zones.Entry) bool { return uint32(e.Seat) != a.Seat || spectates(a) })
		// With the seed or the options a client could work out what it is not shown.
		w.Spec.StateReplication, w.Spec.Seed, w.Spec.Options = true, 0, nil
		g := m.State.game
		w.Reckoning = &pb.Reckoning{Threshold: g.Reckoning.Threshold, Turn: uint32(g.Reckoning.Turn),
			Heartbeat: g.Reckoning.Heartbeat.Microseconds(), Horizon: g.Reckoning.Horizon.Microseconds(),
			Near: g.Interest.Near, Far: g.Interest.Far}
		m.frame.keyFrameAt = now
	} else {
		w.Snapshot = slices.Clone(m.State.sim.Snapshot())
		w.History = m.State.history.since(game.Tick(a.Hello.GetHistoryFrom()), m.ticks.sealed, &m.record, maxHistory)
	}
	w.Entries = protocol.AppendEntries(nil, m.ticks.shown, unsealed)
	return w
}

func spectates(a *pb.Attach) bool { return a.Seat == uint32(game.Nobody) }

// refuseRemoved tells a player who has lost its seat what became of its actions, once that is final.
func (m *Master) refuseRemoved(a *pb.Attach, reply *pb.Attached) *pb.Attached {
	if !m.seats.gone(a) {
		return nil
	}
	reply.Welcome = m.State.label(m.State.closingWelcome(a, m.record.finalEvent))
	reply.Relayed = m.State.beforeArrival(a, reply.Welcome)
	return reply
}

// refuseUnsealed is refuseRemoved for a visitor who has lost its first seat before its Join was sealed.
func (m *Master) refuseUnsealed(a *pb.Attach) *pb.Attached {
	same := func(o *pb.Member) bool { return o.Visitor == a.Visitor }
	if slices.ContainsFunc(m.seats.joining, same) || slices.ContainsFunc(m.record.finalRoster.GetMembers(), same) ||
		m.inDoubt(unknownTicket{nonce: a.Nonce, number: protocol.Ticket(a.Visitor)}) {
		return nil
	}
	return &pb.Attached{Id: a.Id, Refusal: m.State.removed(a), Welcome: m.State.label(m.State.closingWelcome(a, m.record.finalEvent))}
}

func (m *Master) refusal(a *pb.Attach) *pb.Refusal {
	o, hello := m.seats.occupant(a), a.Hello
	has := func(g *pb.GameVersion) bool {
		return g.Name == m.State.Spec.Game && g.Version == m.State.Spec.GameVersion
	}
	switch {
	case o == nil && !spectates(a):
		return m.State.removed(a)
	case m.State.Spec.UpgradedFrom != nil && !follows(hello, m.State.Spec):
		return cannotFollow(m.State.Spec)
	case len(hello.GetGames()) > 0 && !slices.ContainsFunc(hello.Games, has):
		return protocol.Refuse(protocol.WrongGame,
			fmt.Sprintf("the match plays %s version %q, which this client does not have", m.State.Spec.Game, m.State.Spec.GameVersion))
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
func (s *State) AnswerEnded(a *pb.Attach) *pb.Attached {
	if a.Rematch && a.Nonce == s.Spec.Previous {
		return &pb.Attached{Id: a.Id, Rematch: s.Spec.Nonce}
	}
	if a.Nonce == s.Spec.Nonce && a.Relay {
		reply := s.relay(a, s.events.last, s.transfers.counts)
		reply.Over = true
		return reply
	}
	reply := &pb.Attached{Id: a.Id, Refusal: protocol.Refuse(protocol.Ended, "the match is over: "+s.Ending.GetDetail())}
	if a.Nonce == s.Spec.Nonce && a.Hello.GetResumed() {
		elsewhere := a.Visitor != 0 && a.Hello.Zone != s.Spec.Zone
		if a.Visitor != 0 {
			a, _, _ = s.locate(a)
		}
		if elsewhere { // one who was on the way here gets the end, if nothing else, as news from a later visit
			a.Hello.LastEvent = min(a.Hello.LastEvent, max(s.events.last, 1)-1)
		}
		reply.Welcome = s.label(s.closingWelcome(a, s.events.last))
		// Only the main zone knows whether one who has left this zone is still in its team.
		if reply.Absent = a.Visitor != 0 && s.visitor(a.Visitor) == nil; !reply.Absent {
			reply.Relayed = s.beforeArrival(a, reply.Welcome)
		}
		if elsewhere {
			reply.Welcome.Visit = a.Hello.Visit + 1
		} else if member := s.visitor(a.Visitor); a.Visitor != 0 && member != nil && member.Visit == a.Hello.Visit {
			reply.Welcome.Accounted = true // if it has arrived too late for a tick, it has done nothing here
		}
		reply.Welcome.Status = s.Ending
	}
	return reply
}

// closingWelcome has no state: only what settles a player's actions and events.
func (s *State) closingWelcome(a *pb.Attach, lastEvent uint64) *pb.Welcome {
	w := s.accountWelcome(a, lastEvent)
	w.Accounted = w.Accounted || s.wouldHaveAccount(a)
	return w
}

// wouldHaveAccount reports whether a player with no account here has no action in the match's history either: no account
// has been forgotten, and this is the only zone that has welcomed the player.
func (s *State) wouldHaveAccount(a *pb.Attach) bool {
	h := a.Hello
	return s.accounts.leavers() < maxDeparted && (a.Visitor == 0 || h.GetResumed() && h.Visit == 0 && h.Zone == s.Spec.Zone)
}

// accountWelcome is the part of a Welcome that says what became of a player's actions, with the key events that it missed.
func (s *State) accountWelcome(a *pb.Attach, lastEvent uint64) *pb.Welcome {
	w := &pb.Welcome{Seat: a.Seat, Ticket: a.Ticket, LastEvent: lastEvent, Final: uint32(s.Final)}
	if a.Hello.GetResumed() {
		w.Events = s.eventsFor(a, lastEvent)
	}
	if account := s.accounts.byTicket(ticketOf(a)); account != nil {
		w.Accounted, w.SealedActions, w.Drops, w.Visit = true, account.Actions, cloneAll(account.Drops), account.Visit
	} else if member := s.visitor(a.Visitor); member != nil && a.Visitor != 0 {
		w.SealedActions, w.Drops, w.Visit = member.Actions, cloneAll(member.Drops), member.Visit
	}
	return w
}
