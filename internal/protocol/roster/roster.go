// Package roster is a match's rules for its seats: who has one, when the match starts, and when it
// has been idle for too long. It is pure; the match actor drives it.
package roster

import (
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/clocksync"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Roster holds a match's members.
type Roster struct {
	spec     *pb.Spec
	state    *pb.Roster // replaced, never changed: the zone holds it too
	activeAt time.Duration
}

// New goes on from a stored roster.
func New(spec *pb.Spec, state *pb.Roster, now time.Duration) *Roster {
	return &Roster{spec: spec, state: state, activeAt: now}
}

// Spec returns the match's settings.
func (r *Roster) Spec() *pb.Spec { return r.spec }

// State returns what is to be stored. Each change gives a new pointer.
func (r *Roster) State() *pb.Roster { return r.state }

// Open reports whether a seat is free.
func (r *Roster) Open() bool { return len(r.state.Members) < int(r.spec.MaxPlayers) }

// Touch notes that a backend is using the match, so that it is not idle.
func (r *Roster) Touch(now time.Duration) { r.activeAt = now }

// Reserve gives a player the lowest free seat, or the one that the player has already.
func (r *Roster) Reserve(want *pb.Member) (*pb.Member, *pb.Refusal) {
	members := r.state.Members
	if i := slices.IndexFunc(members, func(m *pb.Member) bool { return m.Player == want.Player }); i >= 0 {
		return members[i], nil
	}
	if refusal := protocol.RefuseQuickPlay(r.spec, r.state, want); refusal != nil {
		return nil, refusal
	}
	if !r.Open() {
		return nil, protocol.Refuse(protocol.Full, fmt.Sprintf("all %d seats of match %s are taken", len(members), r.spec.Match))
	}
	seat := protocol.FreeSeat(members)
	m := &pb.Member{Seat: uint32(seat), Ticket: r.state.LastTicket + 1, Player: want.Player, Team: want.Team, Data: want.Data}
	r.set(slices.Insert(slices.Clone(members), seat, m), m.Ticket)
	return m, nil
}

// Kick frees a player's seat, and reports whether the player had one. Quick play gives it no other here.
func (r *Roster) Kick(player string) bool {
	seated := r.remove(func(m *pb.Member) bool { return m.Player == player })
	if seated { // the state is new, and nobody else has it yet
		r.state.Kicked = protocol.NoteKick(r.spec, r.state, player)
	}
	return seated
}

func (r *Roster) remove(gone func(*pb.Member) bool) bool {
	if !slices.ContainsFunc(r.state.Members, gone) {
		return false
	}
	r.set(slices.DeleteFunc(slices.Clone(r.state.Members), gone), r.state.LastTicket)
	return true
}

func (r *Roster) set(members []*pb.Member, lastTicket uint32) {
	r.state = &pb.Roster{Members: members, LastTicket: lastTicket, RequestDigest: r.state.RequestDigest, Kicked: r.state.Kicked}
}

// Verdict is what a Review calls for.
type Verdict struct {
	// CanStart is set when enough players are there, with good clocks. Beginning Lead after the
	// announcement, their average one-way lag, the zone and they begin together.
	CanStart bool
	Lead     time.Duration
	// Idle is set when the match has had no member and no use for its idle timeout.
	Idle bool
}

// Lapsed reports whether a member has left, or been silent for too long.
func Lapsed(p master.Presence) bool { return p.Leaving || p.Silent > protocol.SeatHold }

// Review frees the seats of those who have left or been silent for too long.
func (r *Roster) Review(now time.Duration, presence []master.Presence) Verdict {
	var lags []time.Duration
	for _, p := range presence {
		switch {
		case Lapsed(p):
			r.remove(func(m *pb.Member) bool { return m.Ticket == p.Ticket })
		case p.Connected && p.Synchronized:
			lags = append(lags, p.OneWay)
		}
	}
	if len(r.state.Members) > 0 {
		r.activeAt = now
	}
	return Verdict{
		CanStart: len(lags) >= int(r.spec.MinPlayers),
		Lead:     min(clocksync.StartDelay(lags), time.Second), // the lags are the clients' claims
		Idle:     now-r.activeAt > protocol.Micros(r.spec.IdleTimeout),
	}
}
