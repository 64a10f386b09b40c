package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/mates"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// WebRTC takes about this long to gather, and then to shake hands.
const gathering, handshake = 100 * time.Millisecond, 200 * time.Millisecond

// CutDirect loses all that goes between the client and its mates for a while.
func (c *Client) CutDirect(d time.Duration) { c.directCutUntil = c.match.Now() + d }

// Links returns how many connections to mates the client has open, or is making.
func (c *Client) Links() (n int) {
	for _, e := range c.match.ends {
		if e.client == c {
			n++
		}
	}
	return n
}

func (c *Client) stepMesh(now time.Duration) (next time.Duration) {
	if c.Mesh == nil && c.config.Direct != nil && c.Session.Info().Spec.GetMesh() {
		config := c.config.Mates
		config.Open, config.Seed = c.openEnd, c.match.Rand().Uint32()
		c.Mesh = mates.New(now, c.Session, config)
	}
	if c.Mesh == nil {
		return now + time.Second
	}
	return c.Mesh.Step(now)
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
	e := &end{client: c, link: l, caller: caller, name: fmt.Sprintf("%016x", m.Rand().Uint64()), path: c.config.Direct.Path(m.Rand().Uint64(), 0)}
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
		e.other, e.readyAt = m.ends[i], m.Now()+handshake
	}
}

func (e *end) Close() {
	m := e.client.match
	e.other, m.ends = nil, slices.DeleteFunc(m.ends, func(o *end) bool { return o == e })
}

func (e *end) Send(message []byte) {
	m, to := e.client.match, e.other
	if len(message) > protocol.MaxMesh {
		m.Fault("a message of %s to a mate has %d bytes", e.client.name, len(message))
	}
	if to == nil || to.other != e || m.Now() < max(e.readyAt, to.readyAt, e.client.directCutUntil, to.client.directCutUntil) {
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
	for _, delay := range path.Delays(dir, m.Now(), nil) {
		m.After(delay, func() {
			if to.link.Admit(to.client.Now()) {
				to.client.Mesh.Receive(to.client.Now(), to.link, message)
				to.client.Flush()
			}
		})
	}
}
