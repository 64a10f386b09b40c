package queue

import (
	"cmp"
	"slices"
	"time"

	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Pools describes up to so many of the pools, those with the longest wait first.
func (q *Queue) Pools(now time.Duration, limit int) (all []*pb.ListedPool) {
	for _, p := range q.pools {
		listed := &pb.ListedPool{Pool: &pb.Pool{Id: p.Id, Game: p.Game, Version: p.Version, Teams: p.Teams, TeamSize: p.TeamSize}}
		for _, e := range p.entries {
			if t := e.ticket; t.Status == waiting {
				listed.Tickets++
				listed.Players += uint32(len(t.Players))
				listed.Waited = max(listed.Waited, (now+q.offset).Microseconds()-t.Entered)
			}
		}
		if listed.Tickets > 0 {
			all = append(all, listed)
		}
	}
	slices.SortStableFunc(all, func(a, b *pb.ListedPool) int { return cmp.Compare(b.Waited, a.Waited) })
	return all[:min(len(all), limit)]
}
