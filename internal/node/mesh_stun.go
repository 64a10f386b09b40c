package node

import (
	"hash/maphash"
	"net/netip"

	"github.com/pion/stun/v4"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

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

// answerSTUN reports whether a packet was a binding request, which no packet of netcode looks like.
// A node on which nobody is in a mesh does not answer.
func (n *Node) answerSTUN(from netip.AddrPort, packet []byte) bool {
	if !stun.IsMessage(packet) || packet[0] != 0 || packet[1] != 1 {
		return false
	}
	s, ip := &n.socket.stun, from.Addr().Unmap()
	allowance := &s.allowances[maphash.Comparable(stunSeed, ip)%stunGroups]
	if n.env.MeshPlayers() == 0 || !allowance.Take(n.env.Scheduler.Now(), stunRate) || stun.Decode(packet, &s.request) != nil ||
		s.reply.Build(&s.request, stun.BindingSuccess, &stun.XORMappedAddress{IP: ip.AsSlice(), Port: int(from.Port())}) != nil {
		n.env.Telemetry.DroppedPackets.Inc("stun")
		return true
	}
	n.socket.QueueFrom(n.socket.Destination(), from, s.reply.Raw)
	return true
}
