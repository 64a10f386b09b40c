package actors

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/runtime/mailbox"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// maxConnections is how many one pass may have on a node; past it, the oldest is closed. Every
// connection brings spare tokens, so without this one player could fill the node.
const maxConnections = 4

// Conn is a player's connection, over any transport. Both methods are safe from any goroutine, and
// neither blocks.
type Conn interface {
	// Send does not keep the payload.
	Send(payload []byte)
	Close()
}

// SpareTokens mints the tokens that a player keeps for when this node fails, and says where a browser can use them.
// Owner is the node that runs the player's zone, if that is known.
type SpareTokens func(pass protocol.Pass, owner string) (tokens [][]byte, websockets []string)

// Gateway is where the transports meet the actors: it gives each of a node's connections a peer actor.
type Gateway struct {
	env    *Env
	life   context.Context
	spares SpareTokens

	mu        sync.Mutex
	receivers map[protocol.Pass][]*Receiver // oldest first; replaced, never changed
	count     int
}

// NewGateway makes a gateway. Its reads of the journal end with ctx.
func NewGateway(ctx context.Context, env *Env, spares SpareTokens) *Gateway {
	return &Gateway{env: env, life: ctx, spares: spares, receivers: map[protocol.Pass][]*Receiver{}}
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
	props, inbox := newPeer(g.life, g.env, g.spares, pass, conn, refusal)
	peer := g.env.supervisedBy(supervisor{log: g.env.Log}).SpawnPrefix(props, "peer")
	r := &Receiver{inbox: inbox, peer: peer, gateway: g, pass: pass, conn: conn}
	g.mu.Lock()
	same := append(slices.Clone(g.receivers[pass]), r)
	g.receivers[pass] = same
	g.count++
	g.mu.Unlock()
	for _, old := range same[:max(len(same)-maxConnections, 0)] {
		old.conn.Close()
	}
	return r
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
	g.count--
	g.receivers[r.pass] = slices.DeleteFunc(slices.Clone(g.receivers[r.pass]), func(other *Receiver) bool { return other == r })
	if len(g.receivers[r.pass]) == 0 {
		delete(g.receivers, r.pass)
	}
}

// Len counts the connections.
func (g *Gateway) Len() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.count
}

// Feeds counts the zones whose frames the connections need.
func (g *Gateway) Feeds() int { return g.env.feeds.len() }

// Resupply gives every player new spare tokens. With move set, they leave for another node.
func (g *Gateway) Resupply(move bool) { g.tellAll(resupply{move}) }

// Shed turns the spectators away, and has players sent only their most urgent entities; or ends that.
func (g *Gateway) Shed(on bool) { g.tellAll(shed{on}) }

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
