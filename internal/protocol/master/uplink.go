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
	m.actions, err = protocol.ParseActions(m.actions[:0], protocol.Micros(u.Through), u.Actions)
	if err != nil {
		return nil, false // no gateway admits these
	}
	return m.uplink(now, u, m.actions)
}

// LocalUplink takes a player's actions, each once however often it is repeated, and does not keep the
// message. It returns a refusal for a peer that should go, and whether the seat's Presence has
// changed in a way that cannot wait.
func (m *Master) LocalUplink(now time.Duration, u *protocol.Uplink) (refusal *pb.Attached, changed bool) {
	return m.uplink(now, &u.Uplink, u.Parsed)
}

func (m *Master) uplink(now time.Duration, u *pb.Uplink, actions []zones.Action) (refusal *pb.Attached, changed bool) {
	o := m.occupant(u.Seat, u.Ticket)
	if !m.Started && m.gone(u.Seat, u.Ticket) {
		return &pb.Attached{Refusal: removed()}, false // there is no tick to carry its Leave
	}
	if o == nil || o.session == 0 || !o.joined || m.halted {
		return nil, false
	}
	switch {
	case o.session != u.Session && u.Leave: // it has what it asked for, but no word on its last actions
		return &pb.Attached{Refusal: removed(), Welcome: &pb.Welcome{}}, false
	case o.session != u.Session:
		return &pb.Attached{Refusal: replaced()}, false
	case u.Leave && !o.leaving && now < o.promisedUntil:
		return m.stepAside(o, u), false
	}
	changed = u.Leave && !o.leaving || !m.Started && u.Synchronized && !o.synchronized
	o.heard, o.connected, o.leaving = now, true, o.leaving || u.Leave
	o.synchronized, o.oneWay = u.Synchronized, protocol.Micros(u.Rtt)/2
	seat := game.Seat(u.Seat)
	if !m.Started {
		m.zone.Observe(seat, o.oneWay)
	}
	if !m.Started || protocol.Epoch(u.Epoch) != m.epoch || u.First > o.accepted+1 {
		return nil, changed
	}
	through, arrived := protocol.Micros(u.Through), min(protocol.Micros(u.Arrived), now-m.origin)
	for i, a := range actions {
		if u.First+uint32(i) <= o.accepted {
			continue
		}
		if o.accepted-max(m.accountOf(u.Ticket).GetActions(), o.member.Actions) >= protocol.MaxPending {
			return nil, changed // no honest client has so many under way
		}
		o.accepted++
		if m.config.Turns && !m.fitsTurn(o, len(a.Data)) {
			a.Entry = zones.Entry{Kind: zones.Dropped, Reason: zones.Late}
		}
		a.Seat, a.Arrived, a.Data = seat, arrived, m.data.Copy(a.Data)
		e, late := m.zone.Submit(a)
		o.actedIn = max(o.actedIn, e.Tick)
		m.Stats.count(e, late)
		if m.Observer != nil {
			m.Observer.Placed(m.epoch, m.shown, e, late)
		}
	}
	m.zone.Consent(seat, through, arrived)
	m.judge(now, o, u, through-arrived)
	return nil, changed
}

// Observer is told what becomes of each of the players' actions, and which tick had been shown when it came.
type Observer interface {
	Placed(epoch protocol.Epoch, shown game.Tick, e zones.Entry, late bool)
}

// fitsTurn charges an action to its player's share of the open turn. A turn may last an hour, so
// rates do not bound it, and all of it must fit in one record.
func (m *Master) fitsTurn(o *occupant, size int) bool {
	if o.turn != m.shown {
		o.turn, o.turnBytes = m.shown, 0
	}
	o.turnBytes += size
	return o.turnBytes <= maxTurnBytes/max(int(m.Spec.MaxPlayers), 1)
}

func (s *Stats) count(e zones.Entry, late bool) {
	s.Actions++
	if late {
		s.Late++
	}
	if e.Kind == zones.Dropped {
		s.Dropped++
	}
}

// judge reports claims that cannot be true. An old stamp is never one: faked lag looks like lag.
func (m *Master) judge(now time.Duration, o *occupant, u *pb.Uplink, ahead time.Duration) {
	if !o.ahead {
		o.aheadSince = now
	}
	o.ahead = ahead >= futureBy && !m.config.Turns
	var reason, detail string
	switch {
	case o.reported && now-o.reportedAt < reportEvery:
		return
	case u.Flooding:
		reason, detail = "flood", "the player keeps sending more than the limits allow"
	case o.ahead && now-o.aheadSince > futureFor:
		reason, detail = "future_stamp", fmt.Sprintf("the player's stamps are %v ahead of their arrival", ahead.Round(time.Millisecond))
	default:
		return
	}
	o.reported, o.reportedAt = true, now
	m.Stats.Cheats++
	m.emit(&pb.Event{Kind: protocol.EventCheat, Seat: u.Seat, Player: o.member.Player, Reason: reason, Detail: detail})
}
