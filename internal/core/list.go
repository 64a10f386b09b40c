package core

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sort"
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

// List answers match.list. Each node filters its own matches and those that it holds for dead nodes, and sends its best
// few. Only one that may have more for the page is asked again.
func (m *Matches) List(ctx context.Context, _ string, r api.List) (api.Page, error) {
	page := api.Page{Matches: []api.Match{}}
	q, err := listQuery(r)
	if err != nil {
		return page, err
	}
	ctx, cancel := m.env.Scheduler.WithTimeout(ctx, listWithin)
	defer cancel()
	limit, sources := int(q.Limit)-1, m.calls.sources()
	for _, s := range sources {
		if s.query = proto.CloneOf(q); s.Name != r.Node {
			s.query.Limit = min(q.Limit, 2*q.Limit/uint32(len(sources))+2)
		}
	}
	found := merger{query: q, byID: map[string]*pb.ListedMatch{}}
	for asking := sources; len(asking) > 0; asking = found.unfinished(asking) {
		m.calls.askAll(ctx, asking)
		answered := answeredBy(sources)
		for _, s := range asking {
			found.add(s.answer, answered)
		}
	}
	hearsay := m.calls.searchHearsay(q, sources)
	found.add(hearsay, nil)
	for _, s := range sources {
		page.Total += int(s.answer.GetPassed())
		if s.answer == nil && m.cluster.Alive(s.Address()) && cmp.Or(r.Node, s.Name) == s.Name {
			page.Unanswered = append(page.Unanswered, s.Name)
		}
	}
	for _, g := range heldOnce(sources, hearsay.Held) {
		if page.Total += len(g.Matches); g.Lost {
			page.Unanswered = append(page.Unanswered, membership.NameOf(g.Node))
		}
	}
	slices.Sort(page.Unanswered)
	page.Unanswered = slices.Compact(page.Unanswered)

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

// answeredBy returns the addresses of the sources that have answered. What others hold for those is out of date.
func answeredBy(sources []*source) map[string]bool {
	answered := map[string]bool{}
	for _, s := range sources {
		answered[s.Address()] = s.answer != nil
	}
	return answered
}

// heldOnce returns the matches that this node and the sources hold for nodes that have not answered, each of them once.
func heldOnce(sources []*source, here []*pb.HeldMatches) (groups []*pb.HeldMatches) {
	all, answered, seen := slices.Clone(here), answeredBy(sources), map[uint64]bool{}
	for _, s := range sources {
		all = append(all, s.answer.GetHeld()...)
	}
	for _, g := range all {
		if answered[g.Node] {
			continue
		}
		fresh := &pb.HeldMatches{Node: g.Node, Game: g.Game, Version: g.Version, Lost: g.Lost}
		for _, match := range g.Matches {
			if !seen[match] {
				seen[match], fresh.Matches = true, append(fresh.Matches, match)
			}
		}
		groups = append(groups, fresh)
	}
	return groups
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
	if len(r.Node) > protocol.MaxName { // every node is sent it
		return nil, api.Errorf(protocol.Invalid, "node: %d bytes, which no node's name has", len(r.Node))
	}
	if len(r.Search) > 2*protocol.MaxName {
		return nil, api.Errorf(protocol.Invalid, "search: %d bytes, and the limit is %d", len(r.Search), 2*protocol.MaxName)
	}
	if err := cmp.Or(checkName("player", cmp.Or(r.Player, "-")), r.Labels.Check()); err != nil {
		return nil, err
	}
	q := &pb.ListQuery{Match: r.ID, Node: r.Node, Game: r.Game, Mode: r.Mode, Phase: pb.Phase(pb.Phase_value["PHASE_"+strings.ToUpper(r.Status)]), Player: r.Player,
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
func (g merger) add(answer *pb.Listed, answered map[string]bool) {
	for _, l := range answer.GetPage() {
		if l.Unmeasured && answered[l.Node] {
			continue
		}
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
		upToLast := sort.Search(len(best), func(i int) bool { return g.rank(best[i]).Compare(last) > 0 })
		if room := int(g.query.Limit) - upToLast; room > 0 {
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
func (c *caller) hearsay(sources []*source) []*pb.Description {
	answered := answeredBy(sources)
	return zonesOf(slices.DeleteFunc(c.cluster.Held(), func(l cluster.Listing) bool { return answered[l.Owner] }))
}

func (c *caller) searchHearsay(q *pb.ListQuery, sources []*source) *pb.Listed {
	return listing.Hearsay(q, c.hearsay(sources), c.cluster.Alive, math.MaxInt)
}

func zonesOf(listings []cluster.Listing) (zones []*pb.Description) {
	for _, l := range listings {
		if l.Match != protocol.QueueKey {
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
