package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/mates"
	"github.com/tickmesh/tickmesh/internal/protocol/rendezvous"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// WebRTC takes about this long to gather, and then to shake hands.
const gathering, handshake = 100 * time.Millisecond, 200 * time.Millisecond

// signalling is the part of a conn that brings team-mates together.
type signalling struct {
	agent   *rendezvous.Agent
	team    string
	visitor uint32
}

func (c *conn) Welcomed(now time.Duration, w *pb.Welcome) {
	if c.agent == nil {
		c.agent = rendezvous.NewAgent(agentOutlet{c})
	}
	c.agent.Welcomed(now, w)
}

func (c *conn) FromPlayer(now time.Duration, message []byte) {
	if c.agent != nil {
		c.agent.FromPlayer(now, message)
	}
}

type agentOutlet struct{ *conn }

func (o agentOutlet) ToPlayer(message []byte) { o.peer.SendMesh(o.node.now(), message) }
func (o agentOutlet) STUN() []string          { return []string{o.node.name + ":7450"} }

func (o agentOutlet) Enter(team string, visitor uint32) {
	if o.team, o.visitor = team, visitor; o.node.teams == nil {
		o.node.teams = map[string]*rendezvous.Board{}
	}
	if o.node.teams[team] == nil {
		o.node.teams[team] = new(rendezvous.Board)
	}
}

func (o agentOutlet) Mates(self *pb.Mate, seek *pb.Seek) []*pb.Mate {
	return o.node.teams[o.team].Mates(o.node.now(), self, seek)
}

func (o agentOutlet) Post(note *pb.MeshNote) {
	for _, n := range o.node.match.nodes {
		o.node.send(n, func() {
			if board := n.teams[o.team]; board != nil {
				board.Note(n.now(), note.From)
			}
			for _, c := range n.conns {
				if note.Signal != nil && c.peer != nil && c.team == o.team && c.visitor == note.Signal.To {
					c.agent.Deliver(n.now(), note)
				}
			}
		})
	}
}

// CutDirect loses all that goes between the client and its mates for a while.
func (c *Client) CutDirect(d time.Duration) { c.directCutUntil = c.match.now + d }

// Links returns how many connections to mates the client has open, or is making.
func (c *Client) Links() (n int) {
	for _, e := range c.match.ends {
		if e.client == c {
			n++
		}
	}
	return n
}

func (c *Client) joinMesh() {
	if c.Mesh == nil && c.config.Direct != nil && c.Session.Info().Spec.GetMesh() {
		config := c.config.Mates
		config.Open, config.Seed = c.openEnd, c.match.random.Uint32()
		c.Mesh = mates.New(c.Now(), c.Session, config)
	}
}

// An end is one side of a direct connection.
type end struct {
	client  *Client
	link    *mates.MateConn
	name    string
	caller  bool
	path    *link.Path
	other   *end
	readyAt time.Duration
}

func (c *Client) openEnd(l *mates.MateConn, _ []string, caller bool) mates.Channel {
	m := c.match
	e := &end{client: c, link: l, caller: caller, name: fmt.Sprintf("%016x", m.random.Uint64()), path: c.config.Direct.Path(m.random.Uint64(), 0)}
	m.ends = append(m.ends, e)
	m.After(gathering, func() {
		c.Mesh.Gathered(c.Now(), l, &pb.Endpoint{Ufrag: e.name, Password: strings.Repeat("p", 24), Fingerprint: make([]byte, 32)})
		c.Flush()
	})
	return e
}

func (e *end) Connect(remote *pb.Endpoint) {
	m := e.client.match
	if i := slices.IndexFunc(m.ends, func(o *end) bool { return o.name == remote.Ufrag }); i >= 0 {
		e.other, e.readyAt = m.ends[i], m.now+handshake
	}
}

func (e *end) Close() {
	m := e.client.match
	e.other, m.ends = nil, slices.DeleteFunc(m.ends, func(o *end) bool { return o == e })
}

func (e *end) Send(message []byte) {
	m, to := e.client.match, e.other
	if len(message) > protocol.MaxMesh {
		m.fault("a message of %s to a mate has %d bytes", e.client.name, len(message))
	}
	if to == nil || to.other != e || m.now < max(e.readyAt, to.readyAt, e.client.directCutUntil, to.client.directCutUntil) {
		return
	}
	if forge := e.client.config.Forge; forge != nil {
		d := new(pb.Direct)
		_ = d.UnmarshalVT(message) // the Mesh has just made it
		forge(d)
		message = protocol.Marshal(nil, d)
	}
	path, dir := e.path, link.Up
	if !e.caller {
		path, dir = to.path, link.Down
	}
	for _, delay := range path.Delays(dir, m.now, nil) {
		m.After(delay, func() {
			if to.link.Admit(to.client.Now()) {
				to.client.Mesh.Receive(to.client.Now(), to.link, message)
				to.client.Flush()
			}
		})
	}
}
