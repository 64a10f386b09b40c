package actors

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/mailbox"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// maxConnections is how many one pass may have on a node; past it, the oldest is closed. Every
// connection brings spare tokens, so without this one player could fill the node.
const maxConnections = 4

const (
	// movesPerSecond spreads the Welcomes out that follow when many zones change nodes at once.
	movesPerSecond = 200
	// askAgainAfter is how long a node that does not take players is not asked about.
	askAgainAfter = time.Second
)

// Conn is a player's connection, over any transport. Both methods are safe from any goroutine, and
// neither blocks.
type Conn interface {
	// Send does not keep the payload.
	Send(payload []byte)
	Close()
}

// Tokens is what lets a player change nodes.
type Tokens interface {
	// Spares mints the tokens that a player keeps for that, and says where a browser can use them. Owner is the node
	// that runs the player's zone, if that is known. Those of a player who is returning lead back to this node.
	Spares(pass protocol.Pass, owner string, returning bool) (tokens [][]byte, websockets []string)
	// Accepts reports whether another node takes players, at an address of its own.
	Accepts(node string, websocket bool) bool
}

// Gateway is where the transports meet the actors: it gives each of a node's connections a peer actor.
type Gateway struct {
	env    *Env
	life   context.Context
	tokens Tokens
	via    uint32 // this node, as in a Pass

	shedding atomic.Bool
	supplied atomic.Int64 // peers whose players need no spare token

	mu        sync.Mutex
	receivers map[protocol.Pass][]*Receiver // oldest first; replaced, never changed
	moves     protocol.RateLimiter
	closed    map[destination]bool // since closedAt
	closedAt  time.Duration
}

type destination struct {
	node      string
	websocket bool
}

// NewGateway makes a gateway. Its reads of the journal end with ctx.
func NewGateway(ctx context.Context, env *Env, tokens Tokens) *Gateway {
	return &Gateway{env: env, life: ctx, tokens: tokens, via: protocol.Via(membership.NameOf(env.Self)),
		receivers: map[protocol.Pass][]*Receiver{}, closed: map[destination]bool{}}
}

// Receiver takes what a transport receives on one connection to its peer actor.
type Receiver struct {
	inbox   mailbox.Address
	peer    *actor.PID
	gateway *Gateway
	pass    protocol.Pass
	conn    Conn
}

// Connect starts the peer of a connection that has shown a token. If refusal is set, that is all
// that the player is told.
func (g *Gateway) Connect(pass protocol.Pass, conn Conn, refusal *pb.Refusal) *Receiver {
	props, inbox := newPeer(g, pass, conn, refusal)
	pass = bearer(pass)
	peer := g.env.supervisedBy(supervisor{log: g.env.Log}).SpawnPrefix(props, "peer")
	r := &Receiver{inbox: inbox, peer: peer, gateway: g, pass: pass, conn: conn}
	g.mu.Lock()
	same := append(slices.Clone(g.receivers[pass]), r)
	g.receivers[pass] = same
	g.env.backlogs.connections.Add(1)
	g.mu.Unlock()
	if g.shedding.Load() { // Shed finds it from now on
		inbox.Send(shedChanged{})
	}
	for _, old := range same[:max(len(same)-maxConnections, 0)] {
		old.conn.Close()
	}
	return r
}

// bearer leaves out what differs between one player's passes.
func bearer(pass protocol.Pass) protocol.Pass {
	pass.Via, pass.Moving, pass.Misses = 0, false, 0
	return pass
}

// Receive hands over a payload, which is not kept.
func (r *Receiver) Receive(payload []byte) { r.ReceiveLate(r.gateway.env.Scheduler.Now(), payload) }

// ReceiveLate is Receive for a payload that arrived earlier, by the node's clock.
func (r *Receiver) ReceiveLate(arrived time.Duration, payload []byte) {
	r.inbox.SendPacket(arrived, payload)
}

// Gone says that the connection has ended. Call it once.
func (r *Receiver) Gone() {
	g := r.gateway
	g.env.System.Root.Stop(r.peer)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.env.backlogs.connections.Add(-1)
	g.receivers[r.pass] = slices.DeleteFunc(slices.Clone(g.receivers[r.pass]), func(other *Receiver) bool { return other == r })
	if len(g.receivers[r.pass]) == 0 {
		delete(g.receivers, r.pass)
	}
}

// Len counts the connections.
func (g *Gateway) Len() int { return int(g.env.backlogs.connections.Load()) }

// Unsupplied counts the connections whose players have yet to report a spare token.
func (g *Gateway) Unsupplied() int { return max(g.Len()-int(g.supplied.Load()), 0) }

// Has reports whether a pass has a connection.
func (g *Gateway) Has(pass protocol.Pass) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.receivers[bearer(pass)]) > 0
}

// Feeds counts the zones whose frames the connections need.
func (g *Gateway) Feeds() int { return g.env.feeds.len() }

// Resupply gives every player new spare tokens. With move set, they leave for another node.
func (g *Gateway) Resupply(move bool) { g.tellAll(resupply{move}) }

// beginMove reports whether one more player may go to a node now.
func (g *Gateway) beginMove(node string, websocket bool) bool {
	now, to := g.env.Scheduler.Now(), destination{node, websocket}
	g.mu.Lock()
	if now-g.closedAt >= askAgainAfter {
		clear(g.closed)
		g.closedAt = now
	}
	due := !g.closed[to] && g.moves.Take(now, protocol.Rate{PerSecond: movesPerSecond, Burst: movesPerSecond / 4})
	g.mu.Unlock()
	if !due {
		return false
	}
	if !g.tokens.Accepts(node, websocket) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.closed[to] = true
		return false
	}
	g.env.Telemetry.Moves.Add(1)
	return true
}

// Shed turns the spectators away, and has players sent only their most urgent entities; or ends that.
// It holds for later connections too.
func (g *Gateway) Shed(on bool) {
	g.shedding.Store(on)
	g.tellAll(shedChanged{})
}

// tellAll goes by the peers' names, so that a simulation repeats.
func (g *Gateway) tellAll(message any) {
	g.mu.Lock()
	all := slices.Concat(slices.Collect(maps.Values(g.receivers))...)
	g.mu.Unlock()
	slices.SortFunc(all, func(a, b *Receiver) int { return strings.Compare(a.peer.Id, b.peer.Id) })
	for _, r := range all {
		r.inbox.Send(message)
	}
}

// Changed takes the news that the directory has another entry for a match.
func (g *Gateway) Changed(key string) { g.env.feeds.tell(key, zoneMoved{}) }
