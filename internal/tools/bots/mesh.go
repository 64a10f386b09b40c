package bots

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol/mates"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
	"github.com/tickmesh/tickmesh/internal/transport/rtc"
)

func (p *plan) meshed() bool { return p.Settings.Topology == "mesh" }

func (p *plan) planMesh() (err error) {
	switch {
	case p.meshed():
		p.Teams = cmp.Or(p.Teams, 1)
	case p.MateLink != "":
		return errors.New("mate-link: it is for the topology mesh")
	}
	if p.MateLink != "" {
		p.mateLink, err = link.Parse(p.MateLink)
	}
	return err
}

// joinMesh opts a bot in that runs the game. The others have no picture to improve.
func (b *bot) joinMesh() (err error) {
	if m := b.match; !m.run.meshed() || !m.run.simulates(b.n) {
		return nil
	}
	var machine *connection.Machine
	b.conn.Do(func(m *connection.Machine, _ time.Duration) { machine = m })
	config := rtc.Config{Mates: mates.Config{Heard: func(now time.Duration, visitor uint32, acted uint64, actions, position bool) {
		b.meter.Heard(visitor, acted, actions, position)
		if actions {
			b.render(machine, now)
		}
	}}}
	if b.match.run.mateLink != nil {
		config.Wrap = b.delayToMates
	}
	if b.mesh, err = rtc.Start(b.conn, config); err != nil {
		return fmt.Errorf("mesh: %w", err)
	}
	return nil
}

// delayToMates gives what a socket sends the link's way up. The mate's socket adds the way back.
func (b *bot) delayToMates(conn net.PacketConn) net.PacketConn {
	path := b.match.run.mateLink.Path(b.match.run.Seed+uint64(b.n)<<32+b.sockets.Add(1), 0)
	return link.Wrap(conn, func(dir link.Direction, dst []time.Duration) []time.Duration {
		if dir == link.Down {
			return append(dst, 0)
		}
		return path.Delays(dir, b.match.run.now(), dst)
	})
}
