package master

import (
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

const (
	// A clock that was set during a stall of the link can be well ahead, until the next good
	// sample. Only stamps that are this far ahead for this long cannot be honest.
	futureBy  = 150 * time.Millisecond
	futureFor = 5 * time.Second
	// maxTurnBytes is the data of all players' actions in one turn.
	maxTurnBytes = 512 << 10
	// reportEvery bounds the cheat events of one seat.
	reportEvery = 30 * time.Second
)

// Uplink is LocalUplink for a message from another node, whose actions are still packed.
func (m *Master) Uplink(now time.Duration, u *pb.Uplink) (refusal *pb.Attached, changed bool) {
	var err error
	m.parsed, err = protocol.ParseActions(m.parsed[:0], protocol.Micros(u.Through), u.Actions)
	if err != nil {
		return nil, false // no gateway admits these
	}
	return m.uplink(now, u, m.parsed)
}

// LocalUplink takes a player's actions, each once however often it is repeated, and does not keep the
// message. It returns a refusal for a peer that should go, and whether the seat has
// changed so that Review cannot wait.
func (m *Master) LocalUplink(now time.Duration, u *protocol.Uplink) (refusal *pb.Attached, changed bool) {
	return m.uplink(now, &u.Uplink, u.Parsed)
}

func (m *Master) uplink(now time.Duration, u *pb.Uplink, actions []zones.Action) (refusal *pb.Attached, changed bool) {
	o := m.seats.occupant(u)
	if !m.State.Started && m.seats.gone(u) {
		return &pb.Attached{Refusal: m.State.removed(&pb.Attach{Ticket: u.Ticket})}, false // there is no tick to carry its Leave
	}
	if o == nil || o.session == 0 || !o.joined || m.stage.halted() {
		return nil, false
	}
	switch {
	case o.session != u.Session && u.Leave: // it has what it asked for, but learns nothing of its last actions
		return &pb.Attached{Refusal: removed(), Welcome: &pb.Welcome{}}, false
	case o.session != u.Session:
		return &pb.Attached{Refusal: replaced()}, false
	case u.Leave && !o.leaving && now < o.tokens.promisedUntil:
		return m.leaveForNewSession(o, u), false
	}
	changed = u.Leave && !o.leaving || !m.State.Started && u.Synchronized && !o.synchronized
	o.heard, o.connected, o.leaving, o.lostAt = now, true, o.leaving || u.Leave, now+lostAfter
	o.synchronized, o.oneWay = u.Synchronized, protocol.Micros(u.Rtt)/2
	seat := game.Seat(u.Seat)
	if !m.State.Started {
		m.ticks.zone.Observe(seat, o.oneWay)
	}
	if !m.State.Started || protocol.Epoch(u.Epoch) != m.epoch || u.First > o.accepted+1 {
		return nil, changed
	}
	through, arrived := protocol.Micros(u.Through), min(protocol.Micros(u.Arrived), now-m.ticks.origin)
	m.checkClaims(now, o, through-arrived, u.Flooding)
	fresh, all := m.admitActions(o, u.First, actions)
	m.submit(o, fresh, arrived)
	if all {
		m.ticks.zone.Consent(seat, through, arrived)
	}
	return nil, changed
}

// submit hands a player's admitted actions to the zone, which decides their ticks.
func (m *Master) submit(o *occupant, actions []zones.Action, arrived time.Duration) {
	for _, a := range actions {
		a.Seat, a.Arrived = game.Seat(o.member.Seat), arrived
		e, late := m.ticks.zone.Submit(a)
		o.actedIn = max(o.actedIn, e.Tick)
		if m.Observer != nil {
			m.Observer.Placed(o.member.Player, m.ticks.shown, e, late)
		}
	}
	m.Stats.Counts = m.ticks.zone.Counts()
}

// admitActions lends the actions that the zone has not had, with data of their own, and reports whether those are all:
// no honest client has more than MaxPending under way.
func (m *Master) admitActions(o *occupant, first uint32, actions []zones.Action) (fresh []zones.Action, all bool) {
	m.admitted = m.admitted[:0]
	for i, a := range actions {
		if first+uint32(i) <= o.accepted {
			continue
		}
		if o.accepted-max(m.State.accounts.byTicket(ticketOf(o.member)).GetActions(), o.member.Actions) >= protocol.MaxPending {
			return m.admitted, false
		}
		o.accepted++
		if m.ticks.config.Turns && !o.turn.spend(m.ticks.shown, len(a.Data), m.State.Spec.MaxPlayers) {
			a.Entry = zones.Entry{Kind: zones.Dropped, Reason: zones.Late}
		}
		a.Data = m.data.Copy(a.Data)
		m.admitted = append(m.admitted, a)
	}
	return m.admitted, true
}

// checkClaims reports a player who floods, or whose stamps stay ahead of their arrival.
func (m *Master) checkClaims(now time.Duration, o *occupant, ahead time.Duration, flooding bool) {
	if m.ticks.config.Turns { // a stamp names a turn there, and not a time
		ahead = 0
	}
	reason, detail := o.cheats.check(now, ahead, flooding)
	if reason != "" {
		m.Stats.Cheats++
		m.emit(&pb.Event{Kind: protocol.EventCheat, Seat: o.member.Seat, Player: o.member.Player, Reason: reason, Detail: detail})
	}
}

// Observer is told what becomes of each of the players' actions, and which tick had been shown when it came.
type Observer interface {
	Placed(player string, shown game.Tick, e zones.Entry, late bool)
}

// A turnBudget is what a player has sent in the open turn. A turn may last an hour, so rates do not bound
// it, and all of it must fit in one record.
type turnBudget struct {
	turn  game.Tick
	bytes int
}

// spend reports whether an action is within the player's share.
func (b *turnBudget) spend(turn game.Tick, size int, players uint32) bool {
	if b.turn != turn {
		*b = turnBudget{turn: turn}
	}
	b.bytes += size
	return b.bytes <= maxTurnBytes/max(int(players), 1)
}

// A cheatDetector finds a player's claims that cannot be true. An old stamp is never one: faked lag looks like lag.
type cheatDetector struct {
	ahead, reported        bool // its stamps are in the future; it has been reported
	aheadSince, reportedAt time.Duration
}

// check returns what to report, if anything, given how far a stamp is ahead of its arrival.
func (d *cheatDetector) check(now, ahead time.Duration, flooding bool) (reason, detail string) {
	if !d.ahead {
		d.aheadSince = now
	}
	d.ahead = ahead >= futureBy
	switch {
	case d.reported && now-d.reportedAt < reportEvery:
		return "", ""
	case flooding:
		reason, detail = "flood", "the player keeps sending more than the limits allow"
	case d.ahead && now-d.aheadSince > futureFor:
		reason, detail = "future_stamp", fmt.Sprintf("the player's stamps are %v ahead of their arrival", ahead.Round(time.Millisecond))
	default:
		return "", ""
	}
	d.reported, d.reportedAt = true, now
	return reason, detail
}
