package sim

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// A probe watches the actors of one run.
type probe struct{ run *run }

func (p probe) Frame(zone *master.Master, f *pb.Frame) {
	c, spec := p.run.node.cluster, zone.State.Spec
	m := c.match(spec.Match, spec.Nonce)
	if m == nil && c.config.Unaudited != nil {
		c.config.Unaudited(p.run.node, zone, f)
		return
	} else if m == nil {
		c.Fault("%s runs a match %s that has no journal", p.run.node.Name, spec.Match)
		return
	}
	m.zone(spec.Zone).noteFrame(p.run, zone, f)
	if m.config.OnFrame != nil {
		m.config.OnFrame(proto.CloneOf(f))
	}
}

func (p probe) NeedsEntities(spec *pb.Spec) bool {
	m := p.run.node.cluster.match(spec.Match, spec.Nonce)
	return m != nil && m.config.OnFrame != nil
}

// Peer is called while the socket hands over the packet that has made the connection.
func (p probe) Peer(pass protocol.Pass, driver actors.PeerDriver, now time.Duration) *gateway.PlayerConn {
	c := p.run.socket.reading
	w := &watchedPeer{PeerDriver: driver, client: c, run: p.run}
	w.conn = gateway.NewPlayerConn(pass, w, now)
	c.pass, c.peers = pass, append(c.peers, w)
	return w.conn
}

// A watchedPeer is a gateway's end of one of a client's connections.
type watchedPeer struct {
	actors.PeerDriver
	client *Client
	run    *run
	conn   *gateway.PlayerConn
}

func (w *watchedPeer) ToPlayer(payload []byte) {
	w.client.checkSize(payload)
	w.PeerDriver.ToPlayer(payload)
}

func (w *watchedPeer) Uplink(node string, u *protocol.Uplink) {
	if on := w.client.match.config.OnUplink; on != nil {
		on(&u.Uplink)
	}
	w.PeerDriver.Uplink(node, u)
}

func (w *watchedPeer) Confirmed(t *gateway.ActionTrace) {
	w.client.Traces++
	w.PeerDriver.Confirmed(t)
}

func (w *watchedPeer) BeginMove(node string) bool {
	c := w.client
	if !w.PeerDriver.BeginMove(node) {
		return false
	}
	c.Moves++
	c.match.Note(w.run.node.Name, "asks %s of %s to move to %s", c.name, c.match.id, node)
	for _, to := range c.match.Nodes {
		if to.Name == membership.NameOf(node) && c.match.OnMove != nil {
			c.match.OnMove(w.run.node, to)
		}
	}
	return true
}

func (w *watchedPeer) Discarded(reason string) {
	w.client.Discarded++
	w.PeerDriver.Discarded(reason)
}
