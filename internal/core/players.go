package core

import (
	"net/netip"
	"time"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/transport/netcode"
)

const (
	sweepEvery = 100 * time.Millisecond
	// MaxRefused is how many connections beyond MaxPeers are let in, to come back to their seats or to be told that
	// the node is full: netcode's own denial cannot say why.
	MaxRefused = 256
)

// Players checks the tokens of those who connect, and hands their packets to their peers. All its methods but Redeem
// are for the one goroutine that reads the socket.
type Players struct {
	env     *actors.Env
	gateway *actors.Gateway
	load    *Load
	server  *netcode.Server
	sweptAt time.Duration
}

// Receive takes a UDP packet, which has waited in the socket since it arrived.
func (p *Players) Receive(now, arrived time.Duration, wall time.Time, from netip.AddrPort, to netip.Addr, packet []byte) {
	switch e := p.server.Receive(now, wall, from, to, packet); e.Kind {
	case netcode.Payload:
		if peer, ok := e.Conn.Owner.(*actors.Receiver); ok {
			peer.ReceiveLate(arrived, e.Payload)
		}
	case netcode.Connected:
		if pass, err := protocol.ParsePass(e.Conn.UserData); err != nil {
			e.Conn.Close()
		} else {
			e.Conn.Owner = p.gateway.Connect(pass, e.Conn, p.load.admitPeer(pass, protocol.IsSpare(e.Conn.UserData)))
		}
	case netcode.Disconnected:
		gone(e.Conn)
	case netcode.Dropped:
		p.env.Telemetry.DroppedPackets.Inc(e.Reason.String())
	}
}

// Sweep times silent UDP connections out, if that is due. It reports whether any are left.
func (p *Players) Sweep(now time.Duration, wall time.Time) (connected bool) {
	if now-p.sweptAt >= sweepEvery {
		p.sweptAt = now
		p.server.Sweep(now, wall, gone)
	}
	return p.server.Len() > 0
}

// DisconnectAll ends every UDP connection.
func (p *Players) DisconnectAll() { p.server.DisconnectAll(gone) }

func gone(c *netcode.Conn) {
	if peer, ok := c.Owner.(*actors.Receiver); ok {
		peer.Gone()
	}
}

// Redeem starts the peer of a connection over another transport. If it returns none, it says why.
func (p *Players) Redeem(wall time.Time, token []byte, conn actors.Conn) (*actors.Receiver, netcode.DropReason) {
	if p.gateway.Len() >= p.load.maxPeers+MaxRefused {
		return nil, netcode.Full
	}
	data, why, ok := p.server.Redeem(wall, token)
	if !ok {
		return nil, why
	}
	pass, err := protocol.ParsePass(data)
	if err != nil {
		return nil, netcode.Foreign
	}
	return p.gateway.Connect(pass, conn, p.load.admitPeer(pass, protocol.IsSpare(data))), why
}
