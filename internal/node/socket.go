package node

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"net/netip"
	"time"

	"github.com/pion/stun/v4"

	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/transport/udp"
)

// socket is the players' UDP port. All but its sending runs on the loop's goroutine.
type socket struct {
	*udp.Socket
	public   netip.AddrPort
	stun     stunServer
	polledAt time.Duration
}

func listenUDP(c Config, life *lifecycle) (*socket, error) {
	s, err := udp.Listen(netip.MustParseAddrPort(c.bound(c.UDPPort)))
	if err != nil {
		return nil, fmt.Errorf("udp-port: %w", err)
	}
	life.onClose(func() { _ = s.Close() })
	public, err := resolvePublic(cmp.Or(c.PublicAddr, c.advertised(int(s.Addr().Port()))))
	return &socket{Socket: s, public: public}, err
}

// serve runs the node's loop until ctx ends.
func (s *socket) serve(ctx context.Context, loop *scheduler.Loop, node *core.Core) {
	alarm := scheduler.NewAlarm()
	defer alarm.Close()
	poll := func(now time.Duration) bool { return s.poll(now, node) }
	loop.Run(ctx, scheduler.Work{Poll: poll, Wait: s.Wait, Interrupt: s.Interrupt, Sleep: alarm.Sleep, Flush: s.Flush})
	node.Players.DisconnectAll()
}

func (s *socket) poll(now time.Duration, node *core.Core) (busy bool) {
	wall := time.Now()
	s.Drain(func(from netip.AddrPort, packet []byte) {
		if !isSTUN(packet) {
			node.Players.Receive(now, s.arrival(now, wall), wall, from, s.Destination(), packet)
			return
		}
		reply := s.stun.answer(now, node.Env.MeshPlayers(), from, packet)
		if reply != nil {
			s.QueueFrom(s.Destination(), from, reply)
		} else {
			node.Env.Telemetry.DroppedPackets.Inc("stun")
		}
	})
	s.polledAt = now
	return node.Players.Sweep(now, wall)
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

const stunGroups = 256

// stunRate is of answers, for each of the groups into which sources are hashed. An answer is up to 24 bytes
// longer than its request, so this bounds what a forged source can be sent.
var stunRate = protocol.Rate{PerSecond: 50, Burst: 200}

// stunServer tells players the addresses that their NATs give them. It shares the players' port, so
// it is reachable wherever the node is. It runs on the loop's goroutine.
type stunServer struct {
	allowances     [stunGroups]protocol.RateLimiter
	request, reply stun.Message
}

var stunSeed = maphash.MakeSeed()

// isSTUN reports whether a packet is a binding request, which no packet of netcode looks like.
func isSTUN(packet []byte) bool { return stun.IsMessage(packet) && packet[0] == 0 && packet[1] == 1 }

// answer returns the reply to a binding request, if it gets one. A node on which nobody is in a mesh does not answer.
func (s *stunServer) answer(now time.Duration, meshPlayers int, from netip.AddrPort, packet []byte) []byte {
	if meshPlayers == 0 {
		return nil
	}
	ip := from.Addr().Unmap()
	allowed := s.allowances[maphash.Comparable(stunSeed, ip)%stunGroups].Take(now, stunRate)
	if !allowed {
		return nil
	}
	err := stun.Decode(packet, &s.request)
	if err == nil {
		err = s.reply.Build(&s.request, stun.BindingSuccess, &stun.XORMappedAddress{IP: ip.AsSlice(), Port: int(from.Port())})
	}
	if err != nil {
		return nil
	}
	return s.reply.Raw
}
