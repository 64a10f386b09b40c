package actors

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	"github.com/tickmesh/tickmesh/internal/protocol/rendezvous"
	"github.com/tickmesh/tickmesh/internal/runtime/bus"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// notesWaiting bounds a node's notes that wait for NATS, and one team's that wait for this node. Past it they are lost,
// and players repeat them.
var notesWaiting = bus.Limit{Messages: 4096, Bytes: protocol.MaxMessage}

// MeshPlayers counts the connections whose players have opted in to a mesh.
func (e *Env) MeshPlayers() int { return int(e.teams.members.Load()) }

// meshLeaseDue has a peer check that its player still takes part. One who opts out just falls silent.
type meshLeaseDue struct{}

// A meshAgent is the part of a peer that brings team-mates together, and the rendezvous.Driver of its state machine.
type meshAgent struct {
	env     *Env
	self    *actor.PID
	player  *gateway.PlayerConn
	machine *rendezvous.Agent
	lease   scheduler.Timer // set while there is a team
	team    *team           // nil unless the player has opted in
}

func newMeshAgent(env *Env, self *actor.PID, player *gateway.PlayerConn) *meshAgent {
	a := &meshAgent{env: env, self: self, player: player}
	a.machine = rendezvous.NewAgent(a)
	a.lease = env.Scheduler.NewTimer(func() { env.System.Root.Send(self, meshLeaseDue{}) })
	return a
}

func (a *meshAgent) deliver(now time.Duration, note *pb.MeshNote) {
	if a.team != nil {
		a.machine.Deliver(now, note)
	}
}

func (a *meshAgent) checkLease(now time.Duration) {
	if a.team == nil {
		return
	}
	left := a.machine.Lapse(now)
	if left > 0 {
		a.lease.Set(scheduler.Align(now + left))
	} else {
		a.leave()
	}
}

func (a *meshAgent) leave() {
	if a.team != nil {
		a.lease.Stop()
		a.env.teams.leave(a.team, a.self)
		a.team = nil
	}
}

func (a *meshAgent) Enter(team string, visitor uint32) {
	a.team = a.env.teams.enter(team, teamMember{visitor, a.self})
	a.lease.Set(scheduler.Align(a.env.Scheduler.Now() + rendezvous.SeekEvery))
}

func (a *meshAgent) Mates(self *pb.Mate, seek *pb.Seek) []*pb.Mate {
	return a.env.teams.mates(a.team, self, seek)
}

func (a *meshAgent) Post(note *pb.MeshNote)  { a.env.teams.post(a.team, note) }
func (a *meshAgent) ToPlayer(message []byte) { a.player.SendMesh(a.env.Scheduler.Now(), message) }
func (a *meshAgent) STUN() []string          { return a.env.STUN }
func (a *meshAgent) Discarded(reason string) { a.env.Telemetry.DroppedPackets.Inc(reason) }

// A teamRegistry carries notes between the peers of team-mates, on whichever nodes. It never blocks, and may lose a note.
type teamRegistry struct {
	env     *Env
	lane    *bus.Lane
	members atomic.Int32

	mu        sync.Mutex // also of every team
	bySubject map[string]*team
}

// A team is followed on the bus for as long as it has members on this node.
type team struct {
	subject     string
	board       rendezvous.Board
	members     []teamMember // a visitor has two while it changes its connection
	unsubscribe func()
}

type teamMember struct {
	visitor uint32
	peer    *actor.PID
}

func (r *teamRegistry) enter(name string, m teamMember) *team {
	subject := fmt.Sprintf("tickmesh.mesh.%x", sha256.Sum256([]byte(name))) // a team's name is any text
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.bySubject[subject]
	if t == nil {
		t = &team{subject: subject}
		t.unsubscribe = r.env.bus.Subscribe(subject, notesWaiting, func(data []byte) { r.receive(t, data) })
		r.bySubject[subject] = t
	}
	t.members = append(t.members, m)
	r.members.Add(1)
	return t
}

func (r *teamRegistry) leave(t *team, peer *actor.PID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.members.Add(-1)
	t.members = slices.DeleteFunc(t.members, func(m teamMember) bool { return m.peer == peer })
	if len(t.members) == 0 {
		delete(r.bySubject, t.subject)
		t.unsubscribe()
	}
}

func (r *teamRegistry) mates(t *team, self *pb.Mate, seek *pb.Seek) []*pb.Mate {
	r.mu.Lock()
	defer r.mu.Unlock()
	return t.board.Mates(r.env.Scheduler.Now(), self, seek)
}

func (r *teamRegistry) post(t *team, note *pb.MeshNote) {
	r.lane.Publish(t.subject, note)
	r.deliver(t, note) // the bus has no echo
}

func (r *teamRegistry) receive(t *team, data []byte) {
	note := new(pb.MeshNote)
	err := note.UnmarshalVT(data)
	if err == nil && note.Version == rendezvous.Version && note.From != nil {
		r.deliver(t, note)
	}
}

func (r *teamRegistry) deliver(t *team, note *pb.MeshNote) {
	var peers []*actor.PID
	r.mu.Lock()
	t.board.Note(r.env.Scheduler.Now(), note.From)
	for _, m := range t.members {
		if m.visitor == note.Signal.GetTo() { // visitors count from 1
			peers = append(peers, m.peer)
		}
	}
	r.mu.Unlock()
	for _, peer := range peers {
		r.env.System.Root.Send(peer, note)
		r.env.Scheduler.Flush()
	}
}
