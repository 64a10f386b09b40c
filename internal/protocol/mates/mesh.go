// Package mates is a client's part in the mesh: whom it links with, what it tells them, and what it
// makes of what they say. It is pure: internal/transport/rtc gives it WebRTC, and the lab a simulated network.
//
// Nothing depends on a link. All that it carries also comes through the cluster, only later.
package mates

import (
	"cmp"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/protocol/render"
	"github.com/tickmesh/tickmesh/internal/protocol/rendezvous"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// forgetAfter is how long the node may leave a mate out of its answers. A node that the player has
	// just moved to takes up to two seconds to hear of everybody.
	forgetAfter = 4 * time.Second
	// maxKnown bounds the mates that are kept: those of a few answers, and callers.
	maxKnown = 128
	unranked = 1 << 16
)

// Config is what a Mesh needs besides its session.
type Config struct {
	// Open begins a link's connection, and must not call the Mesh. The connection then tells
	// Mesh.Gathered of its endpoint, and gives Mesh.Receive what MateConn.Admit lets in.
	Open func(l *MateConn, stun []string, caller bool) Channel
	// Accept, if set, says which players may learn this one's addresses.
	Accept func(player string) bool
	// Speed is the most that an avatar moves in a second. Zero goes by what the zone has shown.
	Speed float64
	// Heard, if set, is told that a mate's actions up to an id have arrived: themselves, or as its position, or both.
	Heard func(now time.Duration, visitor uint32, acted uint64, actions, position bool)
	// Seed numbers the calls. It must be random.
	Seed uint32
}

// Channel is one connection to a mate, unreliable and unordered. No method blocks.
type Channel interface {
	// Connect is called at most once. A callee's is called before it has gathered.
	Connect(remote *pb.Endpoint)
	// Send may keep the message.
	Send(message []byte)
	Close()
}

// Stats counts over a mesh's life.
type Stats struct {
	Sent, Received uint64 // bytes of messages
	// Positions and Inputs count the messages whose parts were used, and Implausible the positions
	// that the zone's state ruled out.
	Positions, Inputs, Implausible int
}

// Mesh is one player's links. Call Step after anything else, the session's Flush included.
type Mesh struct {
	Stats Stats

	session *player.Session
	config  Config
	mates   []*mate
	stun    []string
	calls   uint32
	closed  bool
	outbox  []*pb.Signal

	rematches          int
	visit              uint32
	soughtAt, listedAt time.Duration
	news               player.News
	sentAt, dueAt      time.Duration
	fastest            float64 // a second, of any avatar that the zone has shown
}

type mate struct {
	*pb.Mate
	ownVisit uint32 // for which Here holds
	rank     int
	listedAt time.Duration
	refused  bool
	link     *MateConn
	calls    protocol.RateLimiter
	failures int
	retryAt  time.Duration
	avatar   remoteAvatar
}

// New gives a session that has been welcomed a mesh.
func New(now time.Duration, s *player.Session, c Config) *Mesh {
	m := &Mesh{session: s, config: c, calls: c.Seed, soughtAt: now - time.Hour, sentAt: now - time.Hour, dueAt: now}
	s.Attach(m)
	return m
}

// Close ends every link, and tells the mates. The session goes on without a mesh.
func (m *Mesh) Close(now time.Duration) {
	if m.closed {
		return
	}
	for _, o := range m.mates {
		m.hangUp(now, o)
	}
	m.flushSignals()
	m.closed, m.mates = true, nil
	m.session.Attach(nil)
}

// Step sends what is due, and returns when to call it again.
func (m *Mesh) Step(now time.Duration) (next time.Duration) {
	if m.session.Refusal() != nil {
		m.Close(now)
	}
	if m.closed {
		return now + time.Hour
	}
	info := m.session.Info()
	if n := m.session.Stats.Rematches; n != m.rematches { // visits count from zero again
		m.rematches = n
		for _, o := range m.mates {
			o.Mate, o.ownVisit = &pb.Mate{Visitor: o.Visitor, Player: o.Player}, 0
		}
	}
	if info.Visit != m.visit { // seats are others now
		m.visit, m.soughtAt = info.Visit, min(m.soughtAt, now-rendezvous.SeekEvery*3/4)
	}
	if now-m.soughtAt >= rendezvous.SeekEvery {
		m.seek(now, info.Seat)
	}
	m.maintainLinks(now)
	m.flushSignals()
	return m.sendUpdates(now, info)
}

func (m *Mesh) send(up *pb.MeshUp) {
	up.Version = rendezvous.Version
	m.session.SendMesh(protocol.Marshal(nil, up))
}

func (m *Mesh) flushSignals() {
	for _, s := range m.outbox {
		m.send(&pb.MeshUp{Signal: s})
	}
	m.outbox = nil
}

func (m *Mesh) seek(now time.Duration, seat game.Seat) {
	seek := new(pb.Seek)
	for _, o := range m.mates {
		if o.link != nil {
			seek.Linked = append(seek.Linked, o.Visitor)
		}
	}
	truth, _ := m.session.Truth(now)
	if i := slices.IndexFunc(truth, func(e game.Entity) bool { return e.AvatarOf(seat) }); i >= 0 {
		here := render.VecOf(truth[i].Pos)
		var others []*game.Entity
		for i := range truth {
			if e := &truth[i]; e.Avatar && e.Owner != game.Nobody && e.Owner != seat {
				others = append(others, e)
			}
		}
		slices.SortStableFunc(others, func(a, b *game.Entity) int {
			return cmp.Compare(here.Distance(render.VecOf(a.Pos)), here.Distance(render.VecOf(b.Pos)))
		})
		for _, e := range others[:min(len(others), rendezvous.MaxNear)] {
			seek.Near = append(seek.Near, uint32(e.Owner))
		}
	}
	m.soughtAt = now
	m.send(&pb.MeshUp{Seek: seek})
}

// Signal takes a Down.mesh, for the session.
func (m *Mesh) Signal(now time.Duration, message []byte) {
	down := new(pb.MeshDown)
	if down.UnmarshalVT(message) != nil || down.Version != rendezvous.Version {
		return
	}
	if down.Signal == nil {
		if now-m.listedAt > forgetAfter/2 { // nobody is missed for the time in which the node was not heard
			for _, o := range m.mates {
				o.listedAt = max(o.listedAt, now-forgetAfter/4)
			}
		}
		m.stun, m.listedAt = down.Stun, now
	}
	for _, entry := range down.Mates {
		if o := m.remember(now, entry, down.Visit); o != nil && down.Signal != nil {
			m.receiveSignal(now, o, down.Signal)
		}
	}
}

func (m *Mesh) remember(now time.Duration, entry *pb.Mate, visit uint32) *mate {
	i := slices.IndexFunc(m.mates, func(o *mate) bool { return o.Visitor == entry.Visitor })
	if i < 0 {
		if len(m.mates) == maxKnown {
			return nil
		}
		refused := m.config.Accept != nil && !m.config.Accept(entry.Player)
		i, m.mates = len(m.mates), append(m.mates, &mate{Mate: entry, rank: unranked, listedAt: now, retryAt: now, refused: refused})
	}
	o := m.mates[i]
	if entry.Visit >= o.Visit && visit >= o.ownVisit {
		o.Mate, o.ownVisit = entry, visit
	}
	if entry.Rank > 0 {
		o.rank, o.listedAt = int(min(entry.Rank, unranked)), now
	}
	return o
}

// Mate is a team-mate who has opted in.
type Mate struct {
	Player  string
	Visitor uint32
	// Seat is game.Nobody for one in another zone.
	Seat game.Seat
	// Direct says that the mate is being heard over a link.
	Direct bool
}

// Mates returns the mates that the node has named lately, by visitor.
func (m *Mesh) Mates(now time.Duration) (mates []Mate) {
	for _, o := range m.mates {
		mates = append(mates, Mate{o.Player, o.Visitor, m.seatOf(o), o.link.live(now)})
	}
	slices.SortFunc(mates, func(a, b Mate) int { return cmp.Compare(a.Visitor, b.Visitor) })
	return mates
}

func (m *Mesh) seatOf(o *mate) game.Seat {
	if !o.Here || o.ownVisit != m.visit || o.Seat >= game.MaxSeats {
		return game.Nobody
	}
	return game.Seat(o.Seat)
}
