// Package mesh links a player directly with its team-mates, over WebRTC, so that they see each other
// sooner than a trip through the cluster allows. A program that does not import it has no WebRTC.
//
// The match must have the topology "mesh", and the player a team. Nothing else changes for the game:
// [client.Client.View] and [client.Client.State] are fresher while a link works, and as before when it
// does not.
//
// Team-mates who have both called [Join] learn each other's IP addresses. Ask the player first.
package mesh

import (
	"errors"
	"net"
	"net/netip"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/mates"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
	"github.com/tickmesh/tickmesh/internal/transport/rtc"
)

// Options configures a mesh. The zero value is valid.
type Options struct {
	// Accept says whether a team-mate, by the "player" of match.join, may learn this player's
	// addresses. The default accepts the whole team. It must be quick, and not call the client.
	Accept func(player string) bool
	// Speed is an avatar's top speed per second, in the game's unit of length. A position that it could
	// not have reached is ignored. The default is 1.5 times the highest game.Entity.Vel that the zone
	// has shown for any avatar.
	Speed float64
	// Addresses selects the local addresses to use, which team-mates then learn. The default is
	// loopback if the gateway is on loopback, and otherwise all except loopback and link-local
	// addresses.
	Addresses func(netip.Addr) bool
	// Wrap is given each socket, and returns what to use in its place, such as a simulated link.
	Wrap func(net.PacketConn) net.PacketConn
}

// Mesh is one player's links. It is safe for concurrent use, and closes when its client ends.
type Mesh struct{ inner *rtc.Mesh }

// Join opts a player in, and returns at once: links come and go in the background. It gives a
// [*client.Error] if the match has no mesh, the player has no team, or the client has ended.
func Join(c *client.Client, o Options) (*Mesh, error) {
	if !(o.Speed >= 0) {
		return nil, &client.Error{Reason: client.Invalid, Detail: "the speed must be a number, and not negative"}
	}
	inner, err := rtc.Start(connection.Of(c), rtc.Config{Mates: mates.Config{Accept: o.Accept, Speed: o.Speed}, Addresses: o.Addresses, Wrap: o.Wrap})
	if e, refused := errors.AsType[*connection.Error](err); refused {
		return nil, &client.Error{Reason: client.Reason(e.Reason), Detail: e.Detail}
	}
	return &Mesh{inner}, nil
}

// Mate is a team-mate who has opted in.
type Mate struct {
	Player  string
	Visitor uint32    // as in client.Info
	Seat    game.Seat // or game.Nobody, for one in another zone
	Direct  bool      // a message has come over its link within the last second
}

// Info is a snapshot of a mesh's status.
type Info struct {
	// Mates holds the linked team-mates and the best candidates for a link, sorted by Visitor.
	Mates []Mate
	// Sent and Received are bytes of messages, without what WebRTC adds.
	Sent, Received uint64
	// Positions and Inputs count the messages that supplied a usable position or input. Implausible
	// counts the positions that contradicted the zone's state, as they briefly do after a teleport.
	Positions, Inputs, Implausible int
}

// Info returns the mesh's current status.
func (m *Mesh) Info() Info {
	list, s := m.inner.Info()
	info := Info{Sent: s.Sent, Received: s.Received, Positions: s.Positions, Inputs: s.Inputs, Implausible: s.Implausible}
	for _, mate := range list {
		info.Mates = append(info.Mates, Mate(mate))
	}
	return info
}

// Close opts the player out, and returns once its sockets are closed. The client plays on, and may
// Join again. It always returns nil.
func (m *Mesh) Close() error {
	m.inner.Close()
	return nil
}
