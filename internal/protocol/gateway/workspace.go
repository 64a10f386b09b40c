package gateway

import (
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/interest"
	"github.com/tickmesh/tickmesh/internal/protocol/replicate"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// A Workspace is the buffers that a PlayerConn needs during one call, so that neither a payload nor a frame allocates.
// Connections that take turns with one find it in the CPU's cache, and encode each change of an entity only once.
type Workspace struct {
	up     pb.Up
	ping   pb.Ping
	lists  [5][]uint32
	parsed []zones.Action
	toZone protocol.Uplink

	update         pb.Update
	hash, unfinal  uint32
	down           pb.Down
	buffer, packed []byte

	view     interest.View
	amended  amended
	extras   []game.Extras
	senders  *replicate.Workspace
	entities []byte
}

// NewWorkspace returns a Workspace for many connections.
func NewWorkspace() *Workspace { return &Workspace{senders: replicate.NewWorkspace()} }

// Use has the calls from now on work in w, and not in the connection's own. Nobody else may use w during one of them.
func (p *PlayerConn) Use(w *Workspace) {
	p.work, p.down.work, p.interest.work = w, w, w
	if p.entities.sender != nil {
		p.entities.sender.Use(w.senders)
	}
}

// WorkingSet lists what every tick uses, for a driver that prefetches it and its slices.
func (p *PlayerConn) WorkingSet(add func(pointer any)) {
	add(p)
	add(p.hello)
	add(p.client.spec)
	add(p.entities.sender)
}
