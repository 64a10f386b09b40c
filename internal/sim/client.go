package sim

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/mates"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/sim/clock"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// uptime is added to every client's clock, since a monotonic one is never negative.
const uptime = 24 * time.Hour

// Player describes a client.
type Player struct {
	Link  *link.Link
	Path  *link.Path // in place of Link, for a caller that chooses the seed and the offset
	Clock Clock
	Node  int // its first gateway
	// Follows has the backend name no gateway, so that the player begins on its zone's node, and follows the zone.
	Follows bool
	Zone    string // to begin in, in a match of many
	Name    string // by default a new one; one that has a seat takes it over
	Team    string
	Data    []byte // of its join
	Hooks   player.Hooks
	// RematchWait is as in Session.AwaitRematch.
	RematchWait time.Duration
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

// Client is a player's program: the production connection, on simulated sockets.
type Client struct {
	Session *player.Session
	// Mesh is nil before the first Welcome, and without Player.Direct.
	Mesh *mates.Mesh
	// Bytes and Packets are by link.Direction, as sent.
	Bytes, Packets [2]int
	// Traces and Discarded count what its gateways have reported.
	Traces, Discarded int
	// Moves counts how often they have asked it to go to its zone's node.
	Moves int

	match           *Match
	config          Player
	name            string
	pass            protocol.Pass
	process         *clock.Process
	timer           scheduler.Timer
	machine         *connection.Machine  // nil until it has a token
	send            func(payload []byte) // on its newest connection
	path            *link.Path
	delays          []time.Duration
	peers           []*watchedPeer
	dismissed, left bool
	kicked, leaving bool
	earlierActions  uint64 // in the matches that this one is a rematch of

	heldUntil, cutUntil, directCutUntil time.Duration

	observations
}

// Join has a backend get a player a token, and connects the player with it.
func (m *Match) Join(p Player) *Client {
	p.Clock.Offset += uptime
	c := &Client{match: m, config: p, name: cmp.Or(p.Name, fmt.Sprint("player", len(m.Clients))), path: p.Path, process: m.NewProcess(p.Clock)}
	if c.path == nil {
		c.path = p.Link.Path(m.Rand().Uint64(), 0)
	}
	games := m.versions()
	if p.Game != nil {
		games = protocol.Games{*p.Game}
	}
	c.Session = player.NewSession(games, m.Rand().Uint64()|1, c.hooks())
	c.Session.AwaitRematch(p.RematchWait)
	c.timer, c.pass.Seat = c.process.NewTimer(c.Flush), game.Nobody
	m.Clients = append(m.Clients, c)
	first := m.Nodes[p.Node%len(m.Nodes)]
	admit := func(ctx context.Context, node *core.Core, via string) (api.Seat, error) {
		if p.Spectator {
			return node.Seats.Watch(ctx, "", api.Watch{ID: m.id, Zone: p.Zone, Delay: p.Delay.String(), Via: via})
		}
		return node.Seats.Join(ctx, "", api.Join{ID: m.id, Player: c.name, Team: p.Team, Data: p.Data, Zone: p.Zone, Via: via})
	}
	Call(m.Cluster, func(ctx context.Context, node *core.Core) (api.Seat, error) {
		if p.Follows {
			return admit(ctx, node, "")
		}
		seat, err := admit(ctx, node, first.Name)
		if api.Code(err) == protocol.NotFound { // that node may be down
			return admit(ctx, node, "")
		}
		return seat, err
	}, c.connect)
	return c
}

func (c *Client) connect(seat api.Seat, err error) {
	if c.machine != nil || c.Over() {
		return
	}
	if err == nil {
		c.machine, err = connection.NewMachine(c.Now(), c.process.Wall(), seat.Token, c.Session, c.openSocket)
	}
	c.match.Note("backend", "has admitted %s to %s: %s", c.name, c.match.id, outcome(err))
	if err != nil {
		c.Session.Abandon(c.Now(), protocol.Refuse(api.Code(err), err.Error()))
		return
	}
	c.pass.Seat, c.machine.Tap, c.machine.StepMesh = seat.Seat, tap{c}, c.stepMesh
	c.Flush()
}

// Name returns the player's name.
func (c *Client) Name() string { return c.name }

// Leave has the player give its seat up.
func (c *Client) Leave() {
	c.dismissed, c.leaving = true, true
	c.Session.Leave()
	c.Flush()
}

// Dismissed reports whether Leave or Kick has been called for the player.
func (c *Client) Dismissed() bool { return c.dismissed }

// Now reads the client's own clock.
func (c *Client) Now() time.Duration { return c.process.Now() }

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
	give()
	if c.Session.Info().Pending == before {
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
		n += p.conn.EntityStats().Entities
	}
	return n
}

// Reconnects returns how often the client has changed its connection.
func (c *Client) Reconnects() int {
	if c.machine == nil {
		return 0
	}
	return c.machine.Stats.Reconnects
}

// Gateway returns the node of the client's latest connection, or nil.
func (c *Client) Gateway() *Node {
	for _, n := range c.match.Nodes {
		if c.machine != nil && n.addr == c.machine.Gateway() {
			return n
		}
	}
	return nil
}

// Hold keeps the client's packets back in both directions, and then releases them at once.
func (c *Client) Hold(d time.Duration) { c.heldUntil = max(c.heldUntil, c.match.Now()+d) }

// Cut loses the client's packets for a while.
func (c *Client) Cut(d time.Duration) { c.cutUntil = max(c.cutUntil, c.match.Now()+d) }

// Move has the client's gateway send it to another, as in a drain.
func (c *Client) Move() {
	if n := len(c.peers); n > 0 {
		p := c.peers[n-1]
		p.run.At(c.match.Now(), func() { p.conn.Resupply(p.run.Now(), true) })
	}
}

// Inject sends a payload on the newest connection, past the Session.
func (c *Client) Inject(payload []byte) {
	if c.send != nil {
		c.send(payload)
	}
}

// Flush sends what is due. Call it after using the Session directly.
func (c *Client) Flush() {
	if c.machine == nil {
		return
	}
	next := c.machine.Step(c.Now())
	if !c.Over() {
		c.timer.Set(next)
	} else if !c.left {
		c.left = true
		c.match.Note(c.name, "is out of %s: %s", c.match.id, c.Session.Refusal().Detail)
		if m := c.match; c.Session.Refusal().Reason == protocol.Ended && m.Ending() == nil && !m.ManyZones() {
			m.Fault("%s is told that %s is over, and the journal has no ending", c.name, m.id)
		}
	}
}

func (c *Client) receive(l *connection.Line, from netip.AddrPort, packet []byte) {
	before := c.machine.Stats.Reconnects
	c.machine.Receive(c.Now(), l, from, packet)
	c.Flush()
	if c.machine.Stats.Reconnects != before {
		c.match.Note(c.name, "has reconnected to %s through %v", c.match.id, c.machine.Gateway())
	}
}

// inStep returns an error if the client lags behind its zone, or has actions that are not final.
func (c *Client) inStep() error {
	if c.Over() {
		return nil
	}
	i := c.Session.Info()
	zone := c.match.zone(i.Spec.GetZone())
	if i.Spec == nil || zone.latest == nil {
		return fmt.Errorf("%s has not been welcomed to %s", c.name, c.match.id)
	}
	f := zone.latest.frame
	behind := c.match.Zone().End(game.Tick(f.Shown-min(uint32(i.Shown), f.Shown))) - c.config.Delay
	stuck := i.Pending > 0 && f.Status.GetPhase() != pb.Phase_PHASE_WAITING
	if i.Epoch != protocol.Epoch(f.Epoch) || behind > time.Second || stuck {
		return fmt.Errorf("%s is at tick %d of epoch %d with %d actions pending, and %s at tick %d of epoch %d",
			c.name, i.Shown, i.Epoch, i.Pending, zone.name, f.Shown, f.Epoch)
	}
	return nil
}

func (c *Client) checkSize(payload []byte) {
	if len(payload) == 0 || len(payload) > protocol.MaxPayload {
		c.match.Fault("a payload of %s has %d bytes", c.name, len(payload))
	}
}

// A tap sees a client's payloads, which are encrypted on the way.
type tap struct{ *Client }

func (t tap) Sender(send func([]byte)) func([]byte) {
	t.send = send
	return func(payload []byte) {
		t.checkSize(payload)
		if t.config.Tamper != nil {
			up := new(pb.Up)
			_ = up.UnmarshalVT(payload) // the Session has just made it
			t.config.Tamper(up)
			payload = protocol.Marshal(nil, up)
		}
		send(payload)
	}
}

func (t tap) Arrived(payload []byte) {
	if t.config.Tap != nil {
		t.config.Tap(payload)
	}
}

func (t tap) Taken(err error) {
	if err != nil {
		t.match.Fault("%s: %w", t.name, err)
	}
	t.noteHash()
	t.checkPrivate()
	t.noteWelcome()
	if t.config.Received != nil {
		t.config.Received()
	}
}
