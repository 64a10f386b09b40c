package protocol

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/game"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// A Listener is a player, as far as that decides which events it gets. The zero value is a spectator.
type Listener struct {
	Visitor uint32 // its number in the match, which no other player ever has

	// The rest is for a match of many zones.
	Player, Team string
	LeftAt       game.Tick // if not zero, its team's later events in this zone are not for it
}

// Hears reports whether the listener gets an event of its own zone.
func (l *Listener) Hears(e *pb.Event) bool {
	return e.To == nil || slices.Contains(e.To.Visitors, l.Visitor) ||
		l.Team != "" && l.Team == e.To.Team && (l.LeftAt == 0 || game.Tick(e.Tick) <= l.LeftAt)
}

// HearsAnywhere reports whether the listener gets a key event of a zone that it was not in. It is then one that is
// addressed to the listener, or is public and concerns the listener or no player at all.
func (l *Listener) HearsAnywhere(e *pb.Event) bool {
	if e.To != nil {
		return l.Hears(e)
	}
	return e.Kind != EventEnded && (e.Seat == uint32(game.Nobody) || l.Player != "" && l.Player == e.Player)
}

// OwnEvent reports whether an event in a zone's frames or journal is that zone's, and not one that it numbers for another.
func OwnEvent(zone string, e *pb.Event) bool { return e.Zone == "" || e.Zone == cmp.Or(zone, MainZone) }

// Origin returns the zone of an event that a zone has, and its number there.
func Origin(zone string, e *pb.Event) (string, uint64) {
	if OwnEvent(zone, e) {
		return cmp.Or(zone, MainZone), e.Seq
	}
	return e.Zone, e.ZoneSeq
}

// ForPlayer returns an event as a player is sent it, which does not say who else gets it.
func ForPlayer(e *pb.Event) *pb.Event {
	if e.To == nil {
		return e
	}
	return &pb.Event{Seq: e.Seq, Tick: e.Tick, Kind: e.Kind, Seat: e.Seat, Player: e.Player, Data: e.Data,
		AfterPrivate: e.AfterPrivate, To: &pb.Audience{Team: e.To.Team}}
}

// ForPlayerElsewhere is ForPlayer for one who was not in the event's zone, and so does not know its seats.
func ForPlayerElsewhere(zone string, e *pb.Event) *pb.Event {
	sent := proto.CloneOf(ForPlayer(e))
	sent.Zone, sent.Seq = Origin(zone, e)
	sent.ZoneSeq, sent.Seat = sent.Seq, uint32(game.Nobody)
	return sent
}

// AudienceOf returns an event's audience as its game gave it.
func AudienceOf(e *pb.Event) (to game.Audience) {
	if e.To != nil {
		to = game.ToTeam(e.To.Team)
		for _, seat := range e.To.Seats {
			to.Seats.Add(game.Seat(seat))
		}
	}
	return to
}

// SameAudience reports whether two audiences mean the same.
func SameAudience(a, b game.Audience) bool {
	return a.Everybody() == b.Everybody() && a.Seats == b.Seats && a.Team == b.Team
}
