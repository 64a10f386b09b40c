package node

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/rendezvous"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// maxQueuedNotes wait for NATS, and as many of one team's for this node. Past that they are lost,
// and players repeat them.
const maxQueuedNotes = 4096

// serveMesh runs once NATS is up, and before the actors start.
func (n *Node) serveMesh(context.Context) error {
	x := n.newExchange()
	n.env.Mesh = x
	n.background(x.run)
	n.env.Telemetry.Gauge("mesh.players", "Connections on this node whose players have opted in to a mesh.", func() int { return int(x.members.Load()) })
	return nil
}

func (n *Node) newExchange() *exchange {
	x := &exchange{conn: n.store.Conn(), env: &n.env, stun: n.config.STUN, teams: map[string]*team{}, queue: make(chan posted, maxQueuedNotes)}
	if len(x.stun) == 0 {
		x.stun = []string{n.socket.public.String()}
	}
	return x
}

// An exchange is the node's actors.Mesh. Whatever touches NATS is done on other goroutines than the
// callers', which start every tick.
type exchange struct {
	conn    *nats.Conn
	env     *actors.Env
	stun    []string
	server  stunServer
	queue   chan posted
	members atomic.Int32

	mu    sync.Mutex // also of every team
	teams map[string]*team
}

type team struct {
	subject string
	board   rendezvous.Board
	members map[uint32][]*teamSeat // a visitor has two while it changes its connection
	empty   chan struct{}
}

type posted struct {
	team *team
	note *pb.MeshNote
}

type teamSeat struct {
	exchange *exchange
	team     *team
	visitor  uint32
	deliver  func(*pb.MeshNote)
}

func (x *exchange) STUN() []string { return x.stun }

func (x *exchange) Enter(name string, visitor uint32, deliver func(*pb.MeshNote)) actors.Membership {
	subject := fmt.Sprintf("tickmesh.mesh.%x", sha256.Sum256([]byte(name))) // a team's name is any text
	x.mu.Lock()
	defer x.mu.Unlock()
	t := x.teams[subject]
	if t == nil {
		t = &team{subject: subject, members: map[uint32][]*teamSeat{}, empty: make(chan struct{})}
		x.teams[subject] = t
		go x.follow(t)
	}
	m := &teamSeat{x, t, visitor, deliver}
	t.members[visitor] = append(t.members[visitor], m)
	x.members.Add(1)
	return m
}

// follow takes other nodes' notes for as long as a team has members here.
func (x *exchange) follow(t *team) {
	sub, err := x.conn.Subscribe(t.subject, func(m *nats.Msg) {
		if note := new(pb.MeshNote); note.UnmarshalVT(m.Data) == nil && note.Version == rendezvous.Version && note.From != nil {
			x.take(t, note)
		}
	})
	if err != nil { // the connection is closed, and so is the node
		return
	}
	_ = sub.SetPendingLimits(maxQueuedNotes, protocol.MaxMessage)
	sub.SetClosedHandler(func(string) { x.release(t) })
	<-t.empty
	_ = sub.Unsubscribe()
}

// release ends follow, for a team that has no members or a node that has closed.
func (x *exchange) release(t *team) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.forget(t)
}

func (x *exchange) forget(t *team) {
	if x.teams[t.subject] == t {
		delete(x.teams, t.subject)
		close(t.empty)
	}
}

func (x *exchange) run(ctx context.Context) {
	for {
		select {
		case p := <-x.queue:
			x.take(p.team, p.note) // the connection has no echo
			if err := x.conn.Publish(p.team.subject, protocol.Marshal(nil, p.note)); err != nil {
				x.env.Telemetry.Shed.Inc("mesh")
			}
		case <-ctx.Done():
			return
		}
	}
}

func (x *exchange) take(t *team, note *pb.MeshNote) {
	x.mu.Lock()
	t.board.Note(x.env.Scheduler.Now(), note.From)
	to := slices.Clone(t.members[note.Signal.GetTo()]) // visitors count from 1
	x.mu.Unlock()
	for _, m := range to {
		m.deliver(note)
		x.env.Scheduler.Flush()
	}
}

func (m *teamSeat) Post(note *pb.MeshNote) {
	select {
	case m.exchange.queue <- posted{m.team, note}:
	default:
		m.exchange.env.Telemetry.Shed.Inc("mesh")
	}
}

func (m *teamSeat) Mates(self *pb.Mate, seek *pb.Seek) []*pb.Mate {
	m.exchange.mu.Lock()
	defer m.exchange.mu.Unlock()
	return m.team.board.Mates(m.exchange.env.Scheduler.Now(), self, seek)
}

func (m *teamSeat) Leave() {
	x, t := m.exchange, m.team
	x.mu.Lock()
	defer x.mu.Unlock()
	x.members.Add(-1)
	if t.members[m.visitor] = slices.DeleteFunc(t.members[m.visitor], func(o *teamSeat) bool { return o == m }); len(t.members[m.visitor]) == 0 {
		delete(t.members, m.visitor)
	}
	if len(t.members) == 0 {
		x.forget(t)
	}
}
