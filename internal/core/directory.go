package core

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/cluster/view"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/protocol/queue"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// directory is the cluster as the actors see it.
type directory struct {
	*cluster.Cluster
	placer *placer
}

// Own lists a match, without what match.list leaves out: options and players' data may be large.
func (d directory) Own(m *pb.Description) {
	brief := &pb.Description{Spec: proto.CloneOf(m.Spec), Status: m.Status, Node: m.Node, Epoch: m.Epoch, Admission: m.Admission,
		Roster: &pb.Roster{LastTicket: m.Roster.GetLastTicket()}}
	brief.Spec.Options, brief.Spec.Zones, brief.Spec.Seed = nil, nil, protocol.MatchSeed(m.Spec)
	members, room := m.Roster.GetMembers(), view.MaxInfo/2
	for _, p := range members {
		member := &pb.Member{Seat: p.Seat, Player: p.Player, Team: p.Team}
		room -= member.SizeVT() + 4
		if room < 0 {
			brief.Unlisted = append(brief.Unlisted, protocol.PlayerHash(p.Player))
		} else {
			brief.Roster.Members = append(brief.Roster.Members, member)
		}
	}
	open := len(members) < int(m.Spec.MaxPlayers) && m.Status.Phase != pb.Phase_PHASE_ENDED && !protocol.SecondaryZone(m.Spec) &&
		m.Admission != pb.Admission_ADMISSION_CLOSED
	d.Cluster.Own(cluster.Listing{Match: protocol.KeyOf(m.Spec), Game: m.Spec.Game, Version: m.Spec.GameVersion, Epoch: protocol.Epoch(m.Epoch),
		Region: m.Spec.Region, Open: open, Queued: queue.Concerns(m.Spec) && !protocol.SecondaryZone(m.Spec), Info: protocol.Marshal(nil, brief)})
}

func (d directory) Place(spec *pb.Spec) (string, bool) {
	fit := d.placer.rank(protocol.KeyOf(spec), cmp.Or(spec.Region, d.Self().Region), 1, func(m membership.Member) bool { return takesRunning(m) && canRun(m, spec) })
	if len(fit) > 0 {
		return fit[0].Address(), true
	}
	return "", false
}

func (d directory) Matches() (ids []string) {
	for _, l := range d.Held() {
		if _, zone := protocol.SplitKey(l.Match); zone == protocol.MainZone {
			ids = append(ids, l.Match)
		}
	}
	return ids
}

func (d directory) Describe(match string) *pb.Description {
	if l, ok := d.Local(match); ok {
		return listed(l)
	}
	return nil
}

func (d directory) Orphans() []*pb.Description { return zonesOf(d.Unclaimed()) }

func (d directory) Owner(key string) (string, protocol.Epoch, bool) {
	l, ok := d.Find(key)
	return l.Owner, l.Epoch, ok
}

func inService(m membership.Member) bool { return m.Status == membership.Ready }

// starting is also true of a node that only gossip knows so far.
func starting(m membership.Member) bool { return m.Status == membership.Starting || m.UDP == "" }

func named(name string) func(membership.Member) bool {
	return func(m membership.Member) bool { return m.Name == name }
}
