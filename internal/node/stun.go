package node

import (
	"hash/maphash"
	"net/netip"
	"time"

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
