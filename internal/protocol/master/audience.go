package master

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// A private event, even a cosmetic one, leaves the zone only when its tick is sealed, since a rollback could give it
// another audience. Its seats are then turned into the numbers of their players, so no later occupant gets it.

// changeOfGateway is how long a client may still take frames from its last gateway, once the next has attached.
const changeOfGateway = 5 * time.Second

// sealEvents takes the events of a sealed tick.
func (m *Master) sealEvents(t zones.Sealed) {
	// A game may answer each command with an event, so a burst of commands must not end the match.
	if limit := protocol.MaxEvents + len(t.Entries); len(t.Events) > limit {
		m.fault = fmt.Errorf("the game emitted %d key events in tick %d, and the limit is %d", len(t.Events), t.Tick, limit)
	}
	for _, e := range t.Events {
		if err := cmp.Or(checkEvent(e), m.checkAudience(e)); err != nil {
			m.fault = fmt.Errorf("in tick %d, %w", t.Tick, err)
		}
		if m.fault == nil {
			m.emit(m.State.address(&pb.Event{Kind: e.Kind, Seat: uint32(e.Seat), Data: e.Data}, e.To))
		}
	}
	for _, e := range t.Private {
		if err := m.checkAudience(e); err != nil {
			m.fault = fmt.Errorf("in tick %d, %w", t.Tick, err)
		}
		if m.fault == nil && !m.Unwatched && m.frame.takes(e) {
			m.frame.events = append(m.frame.events, m.State.address(protocol.CosmeticEvent(t.Tick, e), e.To))
		}
	}
}

func (m *Master) checkAudience(e game.Event) error {
	switch team := e.To.Team; {
	case !e.To.Everybody() && !m.State.Spec.StateReplication:
		return fmt.Errorf(`the game addressed the event %.80q to some players, but under input replication every client could compute it: `+
			`it needs an entity view and "replication": "state"`, e.Kind)
	case len(team) > protocol.MaxName || strings.ToValidUTF8(team, "") != team:
		return fmt.Errorf("the game addressed the event %.80q to the team %.40q, which is not text of up to %d bytes", e.Kind, team, protocol.MaxName)
	}
	return nil
}

// address gives an event of the sealed tick its audience.
func (s *State) address(e *pb.Event, to game.Audience) *pb.Event {
	if to.Everybody() {
		return e
	}
	e.To, e.Zone = &pb.Audience{Team: to.Team}, cmp.Or(s.Spec.Zone, protocol.MainZone)
	for seat := range game.Seat(game.MaxSeats) {
		if to.Seats.Has(seat) {
			e.To.Seats = append(e.To.Seats, uint32(seat))
		}
	}
	for _, a := range s.accounts {
		switch {
		case a.Left:
		case to.Seats.Has(game.Seat(a.Seat)):
			e.To.Visitors, e.To.Players = append(e.To.Visitors, cmp.Or(a.Visitor, a.Ticket)), append(e.To.Players, a.Player)
		case to.Team != "" && s.Spec.Zone == "" && s.teamOf(a) == to.Team: // with many zones, each player's team is compared instead
			e.To.Visitors = append(e.To.Visitors, a.Ticket)
		}
	}
	return e
}

// teamOf returns no team for a player who has lost its seat.
func (s *State) teamOf(a *pb.Account) string {
	members := s.Roster.Members
	i, found := slices.BinarySearchFunc(members, a.Seat, func(m *pb.Member, seat uint32) int { return cmp.Compare(m.Seat, seat) })
	if !found || members[i].Ticket != a.Ticket {
		return ""
	}
	return members[i].Team
}

// listener returns who has sent an Attach.
func (s *State) listener(a *pb.Attach) protocol.Listener {
	if a.Visitor == 0 && (spectates(a) || s.Spec.Zone != "") {
		return protocol.Listener{}
	} else if a.Visitor == 0 {
		return protocol.Listener{Visitor: a.Ticket}
	}
	if member := s.visitor(a.Visitor); member != nil {
		return protocol.Listener{Visitor: a.Visitor, Player: member.Player, Team: member.Team}
	}
	account := s.accounts.latest(func(o *pb.Account) bool { return o.Visitor == a.Visitor })
	return protocol.Listener{Visitor: a.Visitor, Player: account.GetPlayer(), Team: account.GetTeam(), LeftAt: game.Tick(account.GetLeftAt())}
}

// eventsFor returns the key events that a resumed client has missed in this zone, up to a number.
func (s *State) eventsFor(a *pb.Attach, upTo uint64) (missed []*pb.Event) {
	l := s.listener(a)
	for _, e := range s.events.between(a.Hello.LastEvent, upTo) {
		if protocol.OwnEvent(s.Spec.Zone, e) && l.Hears(e) {
			missed = append(missed, protocol.ForPlayer(e))
		}
	}
	return missed
}

// label names the zone in a Welcome's events, for a client that may think itself in another.
func (s *State) label(w *pb.Welcome) *pb.Welcome {
	for i, e := range w.Events {
		w.Events[i] = proto.CloneOf(e)
		w.Events[i].Zone = s.Spec.Zone
	}
	return w
}

// noteGateway takes an Attach of the seat's player.
func (o *occupant) noteGateway(now time.Duration, a *pb.Attach) {
	if a.FiltersEvents {
		o.olderGatewayUntil = min(o.olderGatewayUntil, now+changeOfGateway)
	} else {
		o.olderGatewayUntil = math.MaxInt64
	}
}

// needsWelcome reports whether the next frame has a private key event for a player on a gateway of 0.1.0. That gateway
// leaves such events out of frames, but passes a Welcome on as it is, and asks for one when a frame seems to be lost.
func (m *Master) needsWelcome(now time.Duration) bool {
	return slices.ContainsFunc(m.frame.events, func(e *pb.Event) bool {
		if e.To == nil || e.Seq == 0 || !protocol.OwnEvent(m.State.Spec.Zone, e) {
			return false
		}
		return slices.ContainsFunc(m.seats.occupants, func(o occupant) bool {
			l := protocol.Listener{Visitor: cmp.Or(o.member.GetVisitor(), o.member.GetTicket()), Team: o.member.GetTeam()}
			return now < o.olderGatewayUntil && l.Hears(e)
		})
	})
}
