package actors

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Gateway gives each of a node's connections a peer actor, and each zone that they need a feed.
type Gateway struct {
	*Env
	life   context.Context
	root   *actor.RootContext
	spares func(pass protocol.Pass, owner string) (tokens [][]byte, websockets []string)

	mu    sync.RWMutex
	feeds map[string]*feedUse
	peers map[protocol.Pass][]*Peer // oldest first; replaced, never changed
	count int
}

// maxConnections is how many one pass may have on a node; past it, the oldest is closed. Every
// connection brings spare tokens, so without this one player could fill the node.
const maxConnections = 4

// NewGateway makes a gateway. Spares mints the tokens that a player keeps for when this node fails.
func NewGateway(ctx context.Context, env *Env, spares func(protocol.Pass, string) ([][]byte, []string)) *Gateway {
	return &Gateway{Env: env, life: ctx, root: env.System.Root.Copy().WithGuardian(env.stopAndLog()), spares: spares,
		feeds: map[string]*feedUse{}, peers: map[protocol.Pass][]*Peer{}}
}

// Peer is a transport's handle on a peer actor.
type Peer struct {
	gateway *Gateway
	actor   *peer
	inbox   atomic.Pointer[inbox] // that of the player's zone
	pid     *actor.PID
}

// Connect starts the peer of a connection that has shown a token. If refusal is set, that is all
// that the player is told.
func (g *Gateway) Connect(pass protocol.Pass, conn Conn, refusal *pb.Refusal) *Peer {
	p := &peer{Gateway: g, pass: pass, conn: conn, refusal: refusal}
	handle := &p.handle
	handle.gateway, handle.actor = g, p
	// It starts inline, and so has set the handle's PID when this returns.
	g.root.SpawnPrefix(actor.PropsFromProducer(func() actor.Actor { return p }, g.inline("peer", &p.mailbox)), "peer")
	g.mu.Lock()
	same := append(slices.Clone(g.peers[pass]), handle)
	g.peers[pass] = same
	g.count++
	g.mu.Unlock()
	for _, old := range same[:max(len(same)-maxConnections, 0)] {
		old.actor.conn.Close()
	}
	return handle
}

// Receive hands over a payload, which is not kept.
func (p *Peer) Receive(payload []byte) { p.ReceiveLate(p.gateway.Scheduler.Now(), payload) }

// ReceiveLate is Receive for a payload that arrived earlier, by the node's clock.
func (p *Peer) ReceiveLate(arrived time.Duration, payload []byte) {
	if in := p.inbox.Load(); in == nil {
		p.send(arrived, payload, false)
	} else if !in.hold(p, arrived, payload) {
		in.empty()
		p.send(arrived, payload, false)
	}
}

func (p *Peer) send(arrived time.Duration, payload []byte, held bool) {
	if p.actor.tryPacket(arrived, payload, held) {
		return
	}
	m := packets.Get().(*packet)
	m.at, m.held, m.payload = arrived, held, append(m.payload[:0], payload...)
	p.gateway.root.Send(p.pid, m)
}

// Gone says that the connection has ended. Call it once.
func (p *Peer) Gone() {
	g := p.gateway
	g.root.Stop(p.pid)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.count--
	pass := p.actor.pass
	if g.peers[pass] = slices.DeleteFunc(slices.Clone(g.peers[pass]), func(o *Peer) bool { return o == p }); len(g.peers[pass]) == 0 {
		delete(g.peers, pass)
	}
}

// Len counts the connections.
func (g *Gateway) Len() int {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.count
}

// Feeds counts the zones whose frames the connections need.
func (g *Gateway) Feeds() int {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return len(g.feeds)
}

// Resupply gives every player new spare tokens. With move set, they leave for another node.
func (g *Gateway) Resupply(move bool) { g.tellAll(resupply{move}) }

// Shed turns the spectators away, and has players sent only their most urgent entities; or ends that.
func (g *Gateway) Shed(on bool) { g.tellAll(shed{on}) }

func (g *Gateway) tellAll(message any) {
	g.mu.RLock()
	peers := slices.Concat(slices.Collect(maps.Values(g.peers))...)
	g.mu.RUnlock()
	for _, p := range peers {
		g.root.Send(p.pid, message)
	}
}

// Changed takes the news that the directory has another entry for a match.
func (g *Gateway) Changed(key string) {
	if use := g.use(key); use != nil {
		g.root.Send(use.pid, moved{})
	}
}

// beforeTick passes on what a match's players have sent since its last tick on this node.
func (g *Gateway) beforeTick(key string) {
	if use := g.use(key); use != nil {
		use.inbox.empty()
	}
}
