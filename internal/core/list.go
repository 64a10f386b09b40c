package core

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/observe/listing"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	defaultPage = 100
	maxPage     = 500
	// listWithin is how long a listing waits for a node that is silent, and has not been found dead.
	listWithin = 3 * time.Second
	// listRevision is the first membership.Revision whose nodes list their own matches.
	listRevision = 2
)

// A source is a node that is asked for its matches.
type source struct {
	membership.Member
	query  *pb.ListQuery
	answer *pb.Listed // the latest, or nil
}

// List answers match.list. Each node filters its own matches, and sends its best few. Only one that may have more
// for the page is asked again.
func (m *Matches) List(ctx context.Context, _ string, r api.List) (api.Page, error) {
	page := api.Page{Matches: []api.Match{}}
	q, err := listQuery(r)
	if err != nil {
		return page, err
	}
	ctx, cancel := m.env.Scheduler.WithTimeout(ctx, listWithin)
	defer cancel()
	limit, onNode := int(q.Limit)-1, func(name string) bool { return r.Node == "" || r.Node == name }
	sources := slices.DeleteFunc(m.calls.sources(), func(s *source) bool { return !onNode(s.Name) })
	for _, s := range sources {
		s.query = proto.CloneOf(q)
		s.query.Limit = min(q.Limit, 2*q.Limit/uint32(len(sources))+2)
	}
	found := merger{query: q, byID: map[string]*pb.ListedMatch{}}
	for asking := sources; len(asking) > 0; asking = found.unfinished(asking) {
		m.calls.askAll(ctx, asking)
		for _, s := range asking {
			found.add(s.answer)
		}
	}
	for _, s := range sources {
		page.Total += int(s.answer.GetPassed())
		if s.answer == nil && m.cluster.Alive(s.Address()) {
			page.Unanswered = append(page.Unanswered, s.Name)
		}
	}
	others := slices.DeleteFunc(m.calls.hearsay(sources), func(d *pb.Description) bool { return !onNode(membership.NameOf(d.Node)) })
	unmeasured := listing.Hearsay(q, others, m.cluster.Alive, math.MaxInt)
	found.add(unmeasured)
	page.Total += int(unmeasured.Passed)
	page.Unanswered = append(page.Unanswered, unclaimed(others, m.cluster.Alive)...)

	best := found.sorted()
	for _, l := range best[:min(len(best), limit)] {
		page.Matches = append(page.Matches, api.ListedOf(l, membership.NameOf(l.Node)))
	}
	if len(best) > limit {
		last := found.rank(best[limit-1])
		if page.Next = last.ID; q.ByTrouble {
			page.Next = fmt.Sprintf("%d.%s", last.Score, last.ID)
		}
	}
	return page, nil
}

// unclaimed names the dead nodes that still have zones in this node's part of the directory. Other parts may have more.
func unclaimed(zones []*pb.Description, alive func(address string) bool) []string {
	dead := map[string]bool{}
	for _, d := range zones {
		if d.Status.GetPhase() != pb.Phase_PHASE_ENDED && !alive(d.Node) {
			dead[membership.NameOf(d.Node)] = true
		}
	}
	return slices.Sorted(maps.Keys(dead))
}

// listQuery asks for one more than the page holds, which tells whether another page follows.
func listQuery(r api.List) (*pb.ListQuery, error) {
	if r.Limit < 0 || r.Limit > maxPage {
		return nil, api.Errorf(protocol.Invalid, "limit: %d is not from 1 to %d", r.Limit, maxPage)
	}
	if !slices.Contains([]string{"", "waiting", "running", "paused", "ended"}, r.Status) {
		return nil, api.Errorf(protocol.Invalid, "status: %.40q is none of waiting, running, paused and ended", r.Status)
	}
	if !slices.Contains([]string{"", "id", "trouble"}, r.Sort) {
		return nil, api.Errorf(protocol.Invalid, "sort: %.40q is neither id nor trouble", r.Sort)
	}
	if len(r.Search) > 2*protocol.MaxName {
		return nil, api.Errorf(protocol.Invalid, "search: %d bytes, and the limit is %d", len(r.Search), 2*protocol.MaxName)
	}
	if err := cmp.Or(checkName("player", cmp.Or(r.Player, "-")), r.Labels.Check()); err != nil {
		return nil, err
	}
	q := &pb.ListQuery{Match: r.ID, Game: r.Game, Mode: r.Mode, Phase: pb.Phase(pb.Phase_value["PHASE_"+strings.ToUpper(r.Status)]), Player: r.Player,
		Labels: r.Labels.Sorted(), Open: r.Open, Search: r.Search, ByTrouble: r.Sort == "trouble", After: r.After, Limit: uint32(cmp.Or(r.Limit, defaultPage)) + 1}
	if q.ByTrouble && r.After != "" {
		digits, id, _ := strings.Cut(r.After, ".")
		score, err := strconv.ParseUint(digits, 10, 32)
		if err != nil || id == "" {
			return nil, api.Errorf(protocol.Invalid, "after: %.80q is not the `next` of a page that was sorted by trouble", r.After)
		}
		q.After, q.AfterScore = id, uint32(score)
	}
	return q, nil
}

// A merger makes one list of the nodes' pages.
type merger struct {
	query *pb.ListQuery
	byID  map[string]*pb.ListedMatch
}

// add keeps the later epoch of a match that two nodes list.
func (g merger) add(answer *pb.Listed) {
	for _, l := range answer.GetPage() {
		if other := g.byID[l.Spec.GetMatch()]; l.Spec != nil && (other == nil || l.Epoch > other.Epoch) {
			g.byID[l.Spec.Match] = l
		}
	}
}

func (g merger) rank(l *pb.ListedMatch) listing.Rank {
	return listing.RankOf(g.query, l.Spec.GetMatch(), l.Trouble)
}

func (g merger) sorted() []*pb.ListedMatch {
	return slices.SortedFunc(maps.Values(g.byID), func(a, b *pb.ListedMatch) int { return g.rank(a).Compare(g.rank(b)) })
}

// unfinished returns the sources whose next matches may belong on the page, with the queries for those.
func (g merger) unfinished(asked []*source) (again []*source) {
	best := g.sorted()
	for _, s := range asked {
		theirs := s.answer.GetPage()
		if !s.answer.GetMore() || len(theirs) == 0 {
			continue
		}
		last := g.rank(theirs[len(theirs)-1])
		ahead, _ := slices.BinarySearchFunc(best, last, func(l *pb.ListedMatch, r listing.Rank) int { return g.rank(l).Compare(r) })
		if room := int(g.query.Limit) - ahead - 1; room > 0 {
			s.query = proto.CloneOf(s.query)
			s.query.After, s.query.AfterScore, s.query.Limit = last.ID, last.Score, uint32(room)
			again = append(again, s)
		}
	}
	return again
}

// sources returns this node, and the others that may have matches. One from before listRevision, as of version 0.1.0, cannot be asked.
func (c *caller) sources() (all []*source) {
	for _, m := range c.cluster.Members() {
		if older := m.UDP != "" && m.Revision < listRevision; m.Address() == c.env.Self || m.Status != membership.Starting && !older {
			all = append(all, &source{Member: m})
		}
	}
	return all
}

// askAll puts each source's query to it, all at once, until it answers, is found dead, or ctx ends.
func (c *caller) askAll(ctx context.Context, sources []*source) {
	var asking scheduler.Group
	for _, s := range sources {
		asking.Go(c.env.Scheduler, func() {
			if s.Address() == c.env.Self {
				s.answer = c.host.List(s.query)
				return
			}
			ctx, giveUp := c.env.Scheduler.WithTimeout(ctx, listWithin)
			defer giveUp()
			defer c.cluster.OnDeath(s.Address(), giveUp)()
			for s.answer = nil; s.answer == nil && ctx.Err() == nil; {
				answer, err := c.ask(ctx, actors.ListerPID(s.Address()), s.query)
				if s.answer = answer.GetListed(); err != nil {
					c.env.Scheduler.Sleep(ctx, askAgain)
				}
			}
		})
	}
	asking.Wait(c.env.Scheduler)
}

// hearsay returns this node's part of the directory for the zones of the nodes that have not answered: those that are dead,
// silent, or too old to be asked.
func (c *caller) hearsay(sources []*source) (zones []*pb.Description) {
	answered := map[string]bool{}
	for _, s := range sources {
		answered[s.Address()] = s.answer != nil
	}
	for _, l := range c.cluster.Held() {
		if !answered[l.Owner] && l.Match != protocol.QueueKey {
			d := listed(l)
			d.Node = l.Owner
			zones = append(zones, d)
		}
	}
	return zones
}

func listed(l cluster.Listing) *pb.Description {
	d := new(pb.Description)
	if err := d.UnmarshalVT(l.Info); err != nil || d.Spec == nil {
		match, zone := protocol.SplitKey(l.Match)
		return &pb.Description{Spec: &pb.Spec{Match: match, Zone: zone, Game: l.Game, GameVersion: l.Version}, Epoch: uint32(l.Epoch)}
	}
	return d
}
