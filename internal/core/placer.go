package core

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/cluster/placement"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// maxNamed is how many full nodes an error names.
const maxNamed = 3

// A placer ranks the nodes for the zones that this node creates or gives away.
type placer struct {
	env     *actors.Env
	cluster *cluster.Cluster

	mu     sync.Mutex
	memory placement.Placer
}

// rank returns the nodes in service that fit, best first, and counts the first as having taken the zone.
func (p *placer) rank(key, region string, seats int, fits func(membership.Member) bool) []membership.Member {
	nodes := p.cluster.Candidates()
	want := placement.For(region, p.env.Journal.Shard(key), nodes)
	nodes = slices.DeleteFunc(nodes, func(m membership.Member) bool { return !fits(m) })
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.memory.Rank(p.env.Scheduler.Now(), key, want, seats, nodes)
}

// takesRunning reports whether a node may be asked to take part of a match that is being played. It may have room for
// that, though it has none for a new match.
func takesRunning(m membership.Member) bool { return !m.Full || m.Limit == protocol.LimitCPU }

func inRegion(m membership.Member, region string) bool { return region == "" || m.Region == region }

// checkRegion returns an error unless some node of a match's region has its game.
func (p *placer) checkRegion(spec *pb.Spec) error {
	if spec.Region == "" {
		return nil
	}
	fits := func(m membership.Member) bool { return m.Region == spec.Region && m.Has(spec.Game, spec.GameVersion) }
	members := p.cluster.Members()
	switch {
	case slices.ContainsFunc(members, fits):
		return nil
	case slices.ContainsFunc(p.cluster.Lost(), fits):
		return api.Errorf(protocol.Unavailable, "every node of region %s that has %s has fallen silent", spec.Region, spec.Game)
	}
	var regions []string
	for _, m := range members {
		if m.Region != "" && m.Has(spec.Game, spec.GameVersion) {
			regions = append(regions, m.Region)
		}
	}
	slices.Sort(regions)
	return api.Errorf(protocol.Invalid, "region: no node of %q has %s; the regions that do are %q", spec.Region, spec.Game, slices.Compact(regions))
}

// noRoom says why no node could be offered a new match.
func (p *placer) noRoom(spec *pb.Spec) error {
	var where string
	if spec.Region != "" {
		where = " of region " + spec.Region
	}
	why := []string{fmt.Sprintf("every node%s that has %s in version %q is full or draining", where, spec.Game, spec.GameVersion)}
	var limit protocol.Limit
	for _, m := range p.cluster.Ready() {
		if len(why) <= maxNamed && m.Full && inRegion(m, spec.Region) && m.Has(spec.Game, spec.GameVersion) {
			why, limit = append(why, whyFull(m)), cmp.Or(limit, m.Limit)
		}
	}
	return api.Fullf(cmp.Or(limit, protocol.LimitNodes), "%s", strings.Join(why, "; "))
}
