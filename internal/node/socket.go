package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/netip"
	"time"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/transport/netcode"
	"github.com/tickmesh/tickmesh/internal/transport/udp"
)

const (
	sweepEvery = 100 * time.Millisecond
	// refusing is how many connections beyond MaxPeers are let in, only to be told that the node is
	// full: netcode's own denial cannot say why.
	refusing = 256
)

// socket is the players' UDP transport. All but its sending runs on the loop's goroutine.
type socket struct {
	*udp.Socket
	public            netip.AddrPort
	server            *netcode.Server
	stun              stunServer
	sweptAt, polledAt time.Duration
}

func (n *Node) listenUDP(context.Context) error {
	s, err := udp.Listen(netip.MustParseAddrPort(n.bind(n.config.UDPPort)))
	if err != nil {
		return fmt.Errorf("udp-port: %w", err)
	}
	n.onClose(func() { _ = s.Close() })
	public, err := resolvePublic(cmp.Or(n.config.PublicAddr, n.advertised(int(s.Addr().Port()))))
	if err != nil {
		return err
	}
	n.socket = &socket{Socket: s, public: public}
	return nil
}

func (n *Node) servePlayers() (err error) {
	s := n.socket
	s.server, err = netcode.NewServer(netcode.ServerConfig{Key: n.secret.TokenKey(), ProtocolID: protocol.ID, Addr: s.public,
		MaxClients: n.config.MaxPeers + refusing, Rand: rand.Reader, Send: s.QueueFrom})
	if err != nil {
		return err
	}
	n.background(func(ctx context.Context) {
		alarm := scheduler.NewAlarm()
		defer alarm.Close()
		n.loop.Run(ctx, scheduler.Work{Poll: n.poll, Wait: s.Wait, Interrupt: s.Interrupt, Sleep: alarm.Sleep, Flush: s.Flush})
		s.server.DisconnectAll(gone)
	})
	return nil
}

func (n *Node) poll(now time.Duration) (busy bool) {
	s, wall := n.socket, time.Now()
	s.Drain(func(from netip.AddrPort, packet []byte) {
		if n.answerSTUN(from, packet) {
			return
		}
		switch e := s.server.Receive(now, wall, from, s.Destination(), packet); e.Kind {
		case netcode.Payload:
			if peer, ok := e.Conn.Owner.(*actors.Receiver); ok {
				peer.ReceiveLate(s.arrival(now, wall), e.Payload)
			}
		case netcode.Connected:
			if pass, err := protocol.ParsePass(e.Conn.UserData); err != nil {
				e.Conn.Close()
			} else {
				e.Conn.Owner = n.gateway.Connect(pass, e.Conn, n.admitPeer(pass))
			}
		case netcode.Disconnected:
			gone(e.Conn)
		case netcode.Dropped:
			n.env.Telemetry.DroppedPackets.Inc(e.Reason.String())
		}
	})
	if s.polledAt = now; now-s.sweptAt >= sweepEvery {
		s.sweptAt = now
		s.server.Sweep(now, wall, gone)
	}
	return s.server.Len() > 0
}

// arrival converts the kernel's stamp on a packet to the node's clock, given one reading of both.
// The stamp is by the wall clock, which may have been set meanwhile, so it is held to the time since
// the socket was last empty.
func (s *socket) arrival(now time.Duration, wall time.Time) time.Duration {
	at := s.Arrived()
	if at.IsZero() {
		return now
	}
	return min(max(now-wall.Sub(at), s.polledAt), now+scheduler.Grid)
}

func gone(c *netcode.Conn) {
	if peer, ok := c.Owner.(*actors.Receiver); ok {
		peer.Gone()
	}
}
