package master

import (
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

const (
	// connectedFor is how long a player counts as connected after being heard.
	connectedFor = 2 * time.Second
	// A clock that was set during a stall of the link can be well ahead, until the next good
	// sample. Only stamps that are this far ahead for this long cannot be honest.
	futureBy  = 150 * time.Millisecond
	futureFor = 5 * time.Second
	// maxTurnBytes is the data of all players' actions in one turn.
	maxTurnBytes = 512 << 10
	// reportEvery bounds the cheat events of one seat.
	reportEvery = 30 * time.Second
)

// An occupant is the member who has a seat, as of all that was submitted.
type occupant struct {
	member   *pb.Member // nil if the seat is free
	joined   bool       // the game has been, or is about to be, told
	accepted uint32
	session  uint64

	turn      game.Tick
	turnBytes int

	heard        time.Duration // or when it was last given time to connect
	connected    bool
	synchronized bool
	leaving      bool
	oneWay       time.Duration

	ahead      bool // its stamps are in the future,
	aheadSince time.Duration
	reportedAt time.Duration
	reported   bool
}

// Presence is what the match needs to know of a member.
type Presence struct {
	Seat         game.Seat
	Ticket       uint32
	Silent       time.Duration
	Connected    bool
	Synchronized bool
	Leaving      bool
	OneWay       time.Duration
}

// Presence describes every member.
func (m *Master) Presence(now time.Duration) []Presence {
	var all []Presence
	for i := range m.seats {
		if o := &m.seats[i]; o.member != nil {
			all = append(all, Presence{Seat: game.Seat(i), Ticket: o.member.Ticket, Silent: now - o.heard,
				Connected: o.connected && now-o.heard < connectedFor, Synchronized: o.synchronized, Leaving: o.leaving, OneWay: o.oneWay})
		}
	}
	return all
}

// restoreSeats reconciles the game with the roster, which is stored ahead of the ticks.
func (m *Master) restoreSeats(now time.Duration) {
	m.seatMembers(now)
	for _, a := range m.accounts {
		if o := m.occupant(a.Seat, a.Ticket); o != nil && !a.Left {
			o.joined, o.accepted = true, a.Actions
		} else if !a.Left {
			m.unseat(game.Seat(a.Seat), a.Ticket)
		}
	}
	for i := range m.seats {
		if o := &m.seats[i]; o.member.GetFrom() != "" && !o.joined {
			m.join(o)
		}
	}
}

// A departure is a Leave that may not be final yet.
type departure struct {
	ticket uint32
	tick   game.Tick
}

func (m *Master) unseat(seat game.Seat, ticket uint32) {
	m.departures = slices.DeleteFunc(m.departures, func(d departure) bool { return d.tick <= m.Final })
	if tick := m.zone.Leave(seat); m.Started {
		m.departures = append(m.departures, departure{ticket, tick})
	}
}

// gone reports whether a ticket has no seat, and no crash or further tick can change what it did.
func (m *Master) gone(seat, ticket uint32) bool {
	open := func(d departure) bool { return d.ticket == ticket && d.tick > m.Final }
	return m.occupant(seat, ticket) == nil && !slices.ContainsFunc(m.departures, open) &&
		!slices.ContainsFunc(m.finalRoster.GetMembers(), func(n *pb.Member) bool { return n.Ticket == ticket })
}

func (m *Master) seatMembers(now time.Duration) {
	for _, member := range m.Roster.Members {
		for len(m.seats) <= int(member.Seat) {
			m.seats = append(m.seats, occupant{})
		}
		if o := &m.seats[member.Seat]; o.member == nil {
			*o = occupant{member: member, heard: now, accepted: member.Actions}
		}
	}
}

func (m *Master) occupant(seat, ticket uint32) *occupant {
	if int(seat) < len(m.seats) && m.seats[seat].member != nil && m.seats[seat].member.Ticket == ticket {
		return &m.seats[seat]
	}
	return nil
}

// SetRoster takes the match's new roster, which nobody changes afterwards. It reports false if this
// epoch can store no more.
func (m *Master) SetRoster(now time.Duration, roster *pb.Roster) bool {
	if m.halted {
		return false
	}
	if roster != m.Roster {
		m.setRoster(now, roster)
	}
	return true
}

func (m *Master) setRoster(now time.Duration, roster *pb.Roster) {
	m.Roster, m.next.Roster, m.urgent = roster, roster, true
	for i := range m.seats {
		o := &m.seats[i]
		if o.member != nil && !slices.ContainsFunc(roster.Members, func(n *pb.Member) bool { return n.Ticket == o.member.Ticket }) {
			if o.joined {
				m.unseat(game.Seat(i), o.member.Ticket)
			}
			*o = occupant{}
		}
	}
	m.seatMembers(now)
}

// FinalRoster returns the latest roster that the journal has.
func (m *Master) FinalRoster() *pb.Roster { return m.finalRoster }

// Expect holds a member's seat afresh, because a new token for it is on its way.
func (m *Master) Expect(now time.Duration, member *pb.Member) {
	if o := m.occupant(member.Seat, member.Ticket); o != nil && now-o.heard >= connectedFor {
		o.heard, o.connected = now, false
	}
}

// Uplink takes a player's actions, each once however often it is repeated, and does not keep the
// message. It returns a refusal for a peer that should go, and whether the seat's Presence has
// changed in a way that cannot wait.
func (m *Master) Uplink(now time.Duration, u *pb.Uplink) (refusal *pb.Refusal, changed bool) {
	o := m.occupant(u.Seat, u.Ticket)
	if !m.Started && m.gone(u.Seat, u.Ticket) {
		return removed(), false // there is no tick to carry its Leave
	}
	if o == nil || o.session == 0 || !o.joined || m.halted {
		return nil, false
	}
	if o.session != u.Session {
		return replaced(), false
	}
	changed = u.Leave && !o.leaving || !m.Started && u.Synchronized && !o.synchronized
	o.heard, o.connected, o.leaving = now, true, o.leaving || u.Leave
	o.synchronized, o.oneWay = u.Synchronized, protocol.Micros(u.Rtt)/2
	seat := game.Seat(u.Seat)
	if !m.Started {
		m.zone.Observe(seat, o.oneWay)
	}
	if !m.Started || u.Epoch != m.epoch || u.First > o.accepted+1 {
		return nil, changed
	}
	through, arrived := protocol.Micros(u.Through), min(protocol.Micros(u.Arrived), now-m.origin)
	var err error
	if m.actions, err = protocol.ParseActions(m.actions[:0], through, u.Actions); err != nil {
		return nil, changed // no peer admits these
	}
	for i, a := range m.actions {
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
		a.Seat, a.Arrived, a.Data = seat, arrived, m.keep(a.Data)
		e, late := m.zone.Submit(a)
		m.Stats.count(e, late)
		if m.Witness != nil {
			m.Witness.Placed(m.epoch, m.shown, e, late)
		}
	}
	m.zone.Consent(seat, through, arrived)
	m.judge(now, o, u, through-arrived)
	return nil, changed
}

// Witness is told what becomes of each of the players' actions, and which tick had been shown when it came.
type Witness interface {
	Placed(epoch uint32, shown game.Tick, e zones.Entry, late bool)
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

// keep copies an action's data. A few bytes each, they share a block that is freed as a whole.
func (m *Master) keep(data []byte) []byte {
	const block = 512
	if len(data) > cap(m.block)-len(m.block) {
		m.block = make([]byte, 0, max(block, len(data)))
	}
	start := len(m.block)
	m.block = append(m.block, data...)
	return m.block[start:len(m.block):len(m.block)]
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
