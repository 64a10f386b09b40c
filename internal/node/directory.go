package node

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// directory is the cluster as the actors see it.
type directory struct{ *cluster.Cluster }

// Own lists a match, without what match.list leaves out: options and players' data may be large.
func (d directory) Own(m *pb.Description) {
	brief := &pb.Description{Spec: proto.CloneOf(m.Spec), Status: m.Status, Node: m.Node, Epoch: m.Epoch,
		Roster: &pb.Roster{LastTicket: m.Roster.GetLastTicket()}}
	brief.Spec.Options, brief.Spec.Zones, brief.Spec.Seed = nil, nil, protocol.MatchSeed(m.Spec)
	members, room := m.Roster.GetMembers(), cluster.MaxInfo/2
	for _, p := range members {
		member := &pb.Member{Seat: p.Seat, Player: p.Player, Team: p.Team}
		if room -= member.SizeVT() + 4; room < 0 {
			break
		}
		brief.Roster.Members = append(brief.Roster.Members, member)
	}
	open := len(members) < int(m.Spec.MaxPlayers) && m.Status.Phase != pb.Phase_PHASE_ENDED && !protocol.SecondaryZone(m.Spec)
	d.Cluster.Own(cluster.Listing{Match: protocol.KeyOf(m.Spec), Game: m.Spec.Game, Version: m.Spec.GameVersion, Epoch: protocol.Epoch(m.Epoch),
		Open: open, Info: protocol.Marshal(nil, brief)})
}

func (d directory) Place(spec *pb.Spec) (string, bool) {
	if fit := d.Cluster.Place(spec.Game, spec.GameVersion, journal.Shard(protocol.KeyOf(spec))); len(fit) > 0 {
		return fit[0].Address(), true
	}
	return "", false
}

// matches returns the listings of the main zones.
func (n *Node) matches() []cluster.Listing {
	return slices.DeleteFunc(n.cluster.Listings(), func(l cluster.Listing) bool {
		_, zone := protocol.SplitKey(l.Match)
		return zone != protocol.MainZone
	})
}

func (d directory) Owner(key string) (string, protocol.Epoch, bool) {
	listing, owner, ok := d.Find(key)
	return owner, listing.Epoch, ok
}

// readyMembers returns the nodes that this one has heard to be in service.
func (n *Node) readyMembers() []membership.Member {
	return slices.DeleteFunc(n.cluster.Members(), func(m membership.Member) bool { return m.Status != membership.Ready || m.UDP == "" })
}

// ReadyNodes counts the nodes that this one would give a match or a player to, if they had room.
func (n *Node) ReadyNodes() int { return len(n.readyMembers()) }

// silent reports whether any node that passes a test has fallen silent. That may be a false alarm.
func (n *Node) silent(test func(membership.Member) bool) bool {
	return slices.ContainsFunc(n.cluster.Lost(), test)
}

func named(name string) func(membership.Member) bool {
	return func(m membership.Member) bool { return m.Name == name }
}
