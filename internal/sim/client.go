package sim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/protocol/mates"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

const (
	// patience is how long a client bears silence before it tries another gateway.
	patience = 1500 * time.Millisecond
	// dialPatience is the same for a gateway that has not welcomed it yet.
	dialPatience = 3 * time.Second
	// envelope is what netcode adds to a payload: a prefix, a sequence number and a tag.
	envelope = 1 + 2 + 16
)

// Player describes a client.
type Player struct {
	Link  *link.Link
	Path  *link.Path // in place of Link, for a caller that chooses the seed and the offset
	Clock Clock
	Node  int    // its first gateway
	Name  string // by default a new one; one that has a seat takes it over
	Team  string
	Hooks player.Hooks
	// Game, if set, is what this client runs in place of the match's.
	Game *game.Game

	// Direct, if set, opts the player in to the mesh. It is the link that the player's calls get.
	Direct *link.Link
	// Mates is the mesh's settings, but for Open and Seed.
	Mates mates.Config
	// Forge, if set, changes each message that the client sends to a mate.
	Forge func(*pb.Direct)

	Spectator bool
	Delay     time.Duration // of a spectator

	// Tamper, if set, changes each packet that the client sends. The audit expects nothing of it.
	Tamper func(*pb.Up)
	// Received, if set, is called after the Session has taken a payload.
	Received func()
	// Tap, if set, is lent each payload that reaches the client.
	Tap func(payload []byte)
}

// Client does what package client does with sockets and timers.
type Client struct {
	Session *player.Session
	// Mesh is nil before the first Welcome, and without Player.Direct.
	Mesh *mates.Mesh
	// Bytes and Packets are by link.Direction, as sent.
	Bytes, Packets [2]int
	// Journeys and Discarded count what its gateways have reported.
	Journeys, Discarded int

	match  *Match
	config Player
	name   string
	pass   protocol.Pass
	path   *link.Path
	conns  []*conn // oldest first
	opened int
	peers  []*gateway.PlayerConn
	alarm  alarm
	delays []time.Duration

	heldUntil, cutUntil, directCutUntil time.Duration

	testimony
}

// Join reserves a seat for a player, and connects it once that is final.
func (m *Match) Join(p Player) *Client {
	c := &Client{match: m, config: p, name: cmp.Or(p.Name, fmt.Sprint("player", len(m.Clients))), path: p.Path}
	if c.path == nil {
		c.path = p.Link.Path(m.random.Uint64(), 0)
	}
	games := m.games
	if p.Game != nil {
		games = protocol.Games{*p.Game}
	}
	c.Session = player.NewSession(games, m.random.Uint64()|1, c.hooks())
	c.alarm.init(&m.agenda, c.Flush)
	c.pass = protocol.Pass{Match: m.spec.Match, Nonce: m.spec.Nonce, Seat: game.Nobody, Delay: p.Delay}
	m.Clients = append(m.Clients, c)
	reserve := c.reserve()
	m.withOwner(func(h *host) bool { return p.Spectator || reserve(h) })
	m.Every(10*time.Millisecond, func() bool {
		if !p.Spectator && c.pass.Ticket == 0 && m.Master().Phase() != pb.Phase_PHASE_ENDED {
			return true
		}
		c.connect(m.nodes[p.Node%Nodes])
		return false
	})
	return c
}

// reserve returns what asks a zone for a seat, until the journal has it.
func (c *Client) reserve() func(*host) bool {
	var asked *host
	var member *pb.Member
	var mark master.Mark
	return func(h *host) bool {
		if h != asked {
			var refusal *pb.Refusal
			member, mark, refusal = h.master.Join(h.node.now(), &pb.Member{Player: c.name, Team: c.config.Team})
			if refusal.GetReason() == protocol.Full {
				c.Session.Abandon(c.Now(), refusal)
			}
			if refusal != nil {
				return c.Over()
			}
			asked = h
		}
		if !h.master.Written(mark) {
			return false
		}
		c.pass.Seat, c.pass.Ticket = game.Seat(member.Seat), protocol.Ticket(member.Ticket)
		return true
	}
}

// Now reads the client's own clock.
func (c *Client) Now() time.Duration { return c.config.Clock.read(c.match.now) }

// Seat returns the client's seat, once it has one.
func (c *Client) Seat() game.Seat { return c.pass.Seat }

// Over reports whether the client's session has ended.
func (c *Client) Over() bool { return c.Session.Refusal() != nil }

// Input changes the controls, and reports whether the Session has taken that as an action.
func (c *Client) Input(controls game.Controls) bool {
	return c.Issue(zones.Entry{Buttons: controls.Buttons, Data: controls.Data}, func() { _, _ = c.Session.Input(c.Now(), controls) })
}

// Command issues a single act, and reports whether the Session has taken it.
func (c *Client) Command(data []byte, key bool) bool {
	return c.Issue(zones.Entry{Kind: zones.Command, Data: data, Key: key}, func() { _, _ = c.Session.Command(c.Now(), data, key) })
}

// Issue calls a function that gives the Session one action. If that is taken, the audit expects it.
func (c *Client) Issue(e zones.Entry, give func()) (taken bool) {
	before := c.Session.Info().Pending
	if give(); c.Session.Info().Pending == before {
		return false
	}
	e.Data = slices.Clone(e.Data)
	c.issued = append(c.issued, e)
	c.Flush()
	return true
}

// Entities returns how many entities the client's gateways have sent it.
func (c *Client) Entities() (n uint64) {
	for _, p := range c.peers {
		n += p.EntityStats().Entities
	}
	return n
}

// Reconnects returns how many connections the client has opened after its first.
func (c *Client) Reconnects() int { return max(c.opened-1, 0) }

// Hold keeps the client's packets back in both directions, and then releases them at once.
func (c *Client) Hold(d time.Duration) { c.heldUntil = max(c.heldUntil, c.match.now+d) }

// Cut loses the client's packets for a while.
func (c *Client) Cut(d time.Duration) { c.cutUntil = max(c.cutUntil, c.match.now+d) }

// Move connects to the next gateway, and leaves the old one when that has welcomed it.
func (c *Client) Move() {
	if n := len(c.conns); n > 0 && c.Session.Active() != nil {
		c.connect(c.match.nodeAfter(c.conns[n-1].node))
	}
}

// Inject sends a payload on the newest connection, past the Session.
func (c *Client) Inject(payload []byte) {
	if n := len(c.conns); n > 0 {
		c.carry(c.conns[n-1], link.Up, payload)
	}
}

func (c *Client) connect(n *node) {
	c.close(func(k *conn) bool { return k.link != c.Session.Active() })
	k := &conn{client: c, node: n}
	k.link = c.Session.Open(c.Now(), func(payload []byte) {
		if c.config.Tamper != nil {
			up := new(pb.Up)
			_ = up.UnmarshalVT(payload) // the Session has just made it
			c.config.Tamper(up)
			payload = protocol.Marshal(nil, up)
		}
		c.carry(k, link.Up, payload)
	})
	c.conns, c.opened = append(c.conns, k), c.opened+1
	c.Flush()
}

func (c *Client) close(which func(*conn) bool) {
	c.conns = slices.DeleteFunc(c.conns, func(k *conn) bool {
		if which(k) {
			k.link = nil
		}
		return k.link == nil
	})
}

// Flush sends what is due. Call it after using the Session directly.
func (c *Client) Flush() {
	if c.Over() || len(c.conns) == 0 {
		return
	}
	now, newest := c.Now(), c.conns[len(c.conns)-1]
	wait := patience + c.Session.Info().RTT
	if newest.link != c.Session.Active() {
		wait = dialPatience
	}
	if now-newest.link.HeardAt() > wait {
		if old := c.conns[0]; old == newest || now-old.link.HeardAt() > patience {
			c.connect(c.match.nodeAfter(newest.node))
			return
		}
	}
	next := now + time.Second
	for _, k := range c.conns {
		next = min(next, c.Session.Flush(now, k.link))
	}
	if c.joinMesh(); c.Mesh != nil {
		next = min(next, c.Mesh.Step(now))
	}
	c.alarm.wake(&c.match.agenda, max(c.config.Clock.when(next), c.match.now+time.Microsecond))
}

// carry takes a payload over the client's link.
func (c *Client) carry(k *conn, dir link.Direction, lent []byte) {
	m := c.match
	if (len(lent) == 0 || len(lent) > protocol.MaxPayload) && (dir == link.Down || c.config.Tamper == nil) {
		m.fault("a payload of %s has %d bytes", c.name, len(lent))
	}
	c.Bytes[dir] += len(lent) + envelope
	if c.Packets[dir]++; m.now < c.cutUntil {
		return
	}
	payload := slices.Clone(lent)
	c.delays = c.path.Delays(dir, m.now, c.delays[:0])
	for _, delay := range c.delays {
		if at := max(m.now+delay, c.heldUntil); dir == link.Up {
			m.At(k.node.pulseAt(at), func() { k.fromPlayer(payload) })
		} else {
			m.At(at, func() { c.receive(k, payload) })
		}
	}
}

func (c *Client) receive(k *conn, payload []byte) {
	if k.link == nil || c.Over() {
		return
	}
	if c.config.Tap != nil {
		c.config.Tap(payload)
	}
	if err := c.Session.Receive(c.Now(), k.link, payload); err != nil {
		c.match.fault("%s: %w", c.name, err)
		c.Session.Abandon(c.Now(), protocol.Refuse(protocol.Invalid, err.Error()))
	}
	if c.noteHash(); c.config.Received != nil {
		c.config.Received()
	}
	if newest := c.conns[len(c.conns)-1]; newest.link == c.Session.Active() {
		c.close(func(old *conn) bool { return old != newest })
	}
	c.Flush()
}
