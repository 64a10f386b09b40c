// Package rendezvous is the node's part in the mesh: it tells a player of its team-mates, and passes
// their signals on. It is pure: the peer actor and the lab do its I/O.
//
// A player says only whom a signal is for. Who it is from, and in which team, comes from the zone.
package rendezvous

import (
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Version is that of the messages of mesh.proto.
const Version = 1

// Limits. docs/reference/limits.md explains them.
const (
	MaxLinks  = 8  // of a player
	Preferred = 12 // mates who are listed besides the linked ones
	MaxNear   = 32 // seats in a Seek
	MaxSTUN   = 4  // servers

	// SeekEvery is how often a client renews its wish to take part, and lease for how long that holds.
	SeekEvery = time.Second
	lease     = 5 * time.Second
	// announceEvery lets one announcement of two be lost within the lease.
	announceEvery = 1900 * time.Millisecond

	// seekAtLeast spaces the answers, each of which goes through the whole team.
	seekAtLeast = 200 * time.Millisecond
)

var (
	// messageRate holds from a player, and to it. Eight calls at once take 17.
	messageRate = protocol.Rate{PerSecond: 30, Burst: 60}
	// senderRate is for the signals to a player from one mate, who repeats an offer twice a second.
	senderRate = protocol.Rate{PerSecond: 4, Burst: 8}
)

// Driver is an Agent's I/O.
type Driver interface {
	// ToPlayer is lent a message for Down.mesh.
	ToPlayer(message []byte)
	// Enter has the signals for a member of a team brought to Deliver from now on.
	Enter(team string, visitor uint32)
	// Post gives a note, which nobody changes afterwards, to every node that has members of the team.
	Post(*pb.MeshNote)
	// Mates is Board.Mates, of the team's board on this node.
	Mates(self *pb.Mate, seek *pb.Seek) []*pb.Mate
	STUN() []string
	// Discarded tells of a message that changed nothing: "malformed" or "flood".
	Discarded(reason string)
}

// Agent acts for one connection. It has no timer: the player's Seeks drive it, and Lapse ends it.
type Agent struct {
	out  Driver
	team string
	self *pb.Mate // replaced, never changed

	entered               bool
	soughtAt, announcedAt time.Duration
	announced             *pb.Mate
	up, down              protocol.RateLimiter
	// senders are the mates who have signalled of late. Only a signal that passes adds one.
	senders []sender
}

type sender struct {
	visitor uint32
	protocol.RateLimiter
}

// NewAgent makes an agent, which does nothing before a Welcome that names a team.
func NewAgent(out Driver) *Agent { return &Agent{out: out} }

// Welcomed learns from the zone who the player is.
func (a *Agent) Welcomed(now time.Duration, w *pb.Welcome) {
	if w.Team == "" || !w.Spec.GetMesh() {
		return
	}
	a.team = fmt.Sprintf("%s %d %s", w.Spec.Match, w.Spec.Nonce, w.Team) // an id has no space
	if self := (&pb.Mate{Visitor: w.Visitor, Visit: w.Visit, Seat: w.Seat, Player: w.Player, Zone: w.Spec.Zone}); !self.EqualVT(a.self) {
		a.self = self
		if a.optedIn(now) {
			a.announce(now)
		}
	}
}

func (a *Agent) optedIn(now time.Duration) bool { return a.entered && now-a.soughtAt < lease }

// Lapse returns how long the player's wish to take part still holds. At zero the caller gives up the
// place in the team, and a later Seek enters anew.
func (a *Agent) Lapse(now time.Duration) time.Duration {
	if a.optedIn(now) {
		return a.soughtAt + lease - now
	}
	a.entered, a.senders = false, nil
	return 0
}

func (a *Agent) announce(now time.Duration) {
	a.announced, a.announcedAt = a.self, now
	a.out.Post(&pb.MeshNote{Version: Version, From: a.self})
}

// FromPlayer is lent an Up.mesh.
func (a *Agent) FromPlayer(now time.Duration, message []byte) {
	if !a.up.Take(now, messageRate) {
		a.out.Discarded("flood")
		return
	}
	up := new(pb.MeshUp)
	if err := up.UnmarshalVT(message); err != nil || up.Version != Version || !wellFormed(up) {
		a.out.Discarded("malformed")
		return
	}
	switch {
	case a.self == nil:
	case up.Seek != nil:
		a.seek(now, up.Seek)
	case a.optedIn(now) && up.Signal.To != a.self.Visitor:
		a.out.Post(&pb.MeshNote{Version: Version, From: a.self, Signal: clean(up.Signal)})
	}
}

func wellFormed(up *pb.MeshUp) bool {
	if s := up.Signal; s != nil {
		return up.Seek == nil && (s.Offer == nil || s.Answer == nil && ValidEndpoint(s.Offer)) && (s.Answer == nil || ValidEndpoint(s.Answer))
	}
	return up.Seek != nil && len(up.Seek.Near) <= MaxNear && len(up.Seek.Linked) <= MaxLinks
}

func (a *Agent) seek(now time.Duration, seek *pb.Seek) {
	if !a.entered {
		a.entered = true
		a.out.Enter(a.team, a.self.Visitor)
	} else if now-a.soughtAt < seekAtLeast {
		return
	}
	a.soughtAt = now
	if a.announced != a.self || now-a.announcedAt >= announceEvery {
		a.announce(now)
	}
	down := a.message()
	for i, mate := range a.out.Mates(a.self, seek) {
		entry := a.describe(mate, i+1)
		if down.SizeVT()+entry.SizeVT()+3 > protocol.MaxMesh {
			a.out.ToPlayer(protocol.Marshal(nil, down))
			down = a.message()
		}
		down.Mates = append(down.Mates, entry)
	}
	a.out.ToPlayer(protocol.Marshal(nil, down))
}

func (a *Agent) message() *pb.MeshDown {
	return &pb.MeshDown{Version: Version, Visit: a.self.Visit, Stun: a.out.STUN()}
}

func (a *Agent) describe(m *pb.Mate, rank int) *pb.Mate {
	return &pb.Mate{Visitor: m.Visitor, Visit: m.Visit, Seat: m.Seat, Player: m.Player, Here: m.Zone == a.self.Zone, Rank: uint32(rank)}
}

// Deliver takes a team-mate's note with a signal for this player.
func (a *Agent) Deliver(now time.Duration, note *pb.MeshNote) {
	if a.optedIn(now) && a.admit(now, note.From.Visitor) {
		a.out.ToPlayer(protocol.Marshal(nil, &pb.MeshDown{Version: Version, Visit: a.self.Visit,
			Mates: []*pb.Mate{a.describe(note.From, 0)}, Signal: note.Signal}))
	}
}

// admit charges the sender first, so that its excess takes nothing from the other mates.
func (a *Agent) admit(now time.Duration, visitor uint32) bool {
	a.senders = slices.DeleteFunc(a.senders, func(s sender) bool { return s.Full(now, senderRate) })
	if i := slices.IndexFunc(a.senders, func(s sender) bool { return s.visitor == visitor }); i >= 0 {
		return a.senders[i].Take(now, senderRate) && a.down.Take(now, messageRate)
	}
	if !a.down.Take(now, messageRate) {
		return false
	}
	a.senders = append(a.senders, sender{visitor: visitor})
	return a.senders[len(a.senders)-1].Take(now, senderRate)
}
