// Package rtc runs a client's mesh on WebRTC data channels. Package mesh is its public face, and bots
// use it as it is.
package rtc

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/mates"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
)

// Config is what a Mesh needs besides its connection.
type Config struct {
	// Mates has its functions called with the connection locked. Its Open and Seed are not used.
	Mates mates.Config
	// Addresses says which of the machine's addresses to use. The default is loopback's for a player
	// whose gateway is there, and all others for any other.
	Addresses func(netip.Addr) bool
	// Wrap, if set, is given each socket, and returns what to use in its place.
	Wrap func(net.PacketConn) net.PacketConn
}

// Mesh is one player's. It is safe from any goroutine, and ends with its connection.
type Mesh struct {
	conn     connection.Runner
	config   Config
	channels sync.WaitGroup

	// These belong to the connection's lock.
	machine *mates.Mesh
	closed  bool
}

// Start opts a player in, who has been welcomed. Its error is a *connection.Error.
func Start(conn connection.Runner, config Config) (_ *Mesh, err error) {
	m := &Mesh{conn: conn, config: config}
	conn.Do(func(c *connection.Machine, now time.Duration) {
		if err = checkCanJoin(c); err != nil {
			return
		}
		config.Mates.Seed = rand.Uint32()
		config.Mates.Open = func(l *mates.MateConn, stun []string, caller bool) mates.Channel {
			return m.open(l, stun, caller, c.Gateway().Addr())
		}
		m.machine = mates.New(now, c.Session, config.Mates)
		c.StepMesh = m.machine.Step
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

func checkCanJoin(c *connection.Machine) error {
	switch r, info := c.Session.Refusal(), c.Session.Info(); {
	case r != nil:
		return &connection.Error{Reason: r.Reason, Detail: r.Detail}
	case !info.Spec.GetMesh():
		return &connection.Error{Reason: protocol.Invalid, Detail: `the match was not created with the topology "mesh"`}
	case info.Team == "":
		return &connection.Error{Reason: protocol.Invalid, Detail: "the player is in no team"}
	case c.StepMesh != nil:
		return &connection.Error{Reason: protocol.Invalid, Detail: "the client is in the mesh already"}
	}
	return nil
}

// Info returns the mates, and the counts so far.
func (m *Mesh) Info() (list []mates.Mate, stats mates.Stats) {
	m.conn.Do(func(_ *connection.Machine, now time.Duration) { list, stats = m.machine.Mates(now), m.machine.Stats })
	return list, stats
}

// Close opts the player out, and returns once every socket is closed.
func (m *Mesh) Close() {
	m.conn.Do(func(c *connection.Machine, now time.Duration) {
		if !m.closed {
			m.machine.Close(now)
			m.closed, c.StepMesh = true, nil
		}
	})
	m.channels.Wait()
}
