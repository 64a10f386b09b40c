package core

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/observe/listing"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/testkit"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func TestAListingMergesTheNodesPages(t *testing.T) {
	a := startAlone(t)
	var want []string
	create := func(id string) {
		sure(a.Matches.Create(t.Context(), "", api.Create{ID: id, Settings: api.Settings{Game: "relay"}}))
		want = append(want, id)
	}
	// The first node has all of the first page, which is more than it is first asked for.
	for i := range 10 {
		create(fmt.Sprint("early-", i))
	}
	b, c := startNode(t, "b", a.url), startNode(t, "c", a.url)
	testkit.Await(t, "the nodes to hear of each other", func() bool { return len(a.cluster.Ready())+len(b.cluster.Ready()) == 6 })
	for i := range 6 {
		create(fmt.Sprint("late-", i))
	}
	for _, r := range []api.List{{Limit: 9}, {Limit: 1}, {Limit: 9, Sort: "trouble"}, {}} {
		testkit.Await(t, fmt.Sprintf("all matches, once each, for %+v", r), func() bool { // one may be moving
			var got []string
			for r := r; ; {
				page := sure(b.Matches.List(t.Context(), "", r))
				for _, m := range page.Matches {
					got = append(got, m.ID)
				}
				if r.After = page.Next; r.After == "" {
					return slices.Equal(got, want) && page.Total == len(want)
				} else if len(page.Matches) != r.Limit {
					t.Fatalf("a page before the last has %d matches", len(page.Matches))
				}
			}
		})
	}

	// An older node cannot be asked, and its matches are listed without figures.
	c.cluster.Update(func(m *membership.Member) { m.Revision = listRevision - 1 })
	testkit.Await(t, "the older node's matches", func() bool {
		page := sure(b.Matches.List(t.Context(), "", api.List{}))
		wrong := func(m api.Match) bool { return m.Unmeasured != (m.Node == "c") || m.Unmeasured != (m.Connected == nil) }
		return len(page.Matches) == len(want) && !slices.ContainsFunc(page.Matches, wrong) && len(page.Unanswered) == 0
	})
	for _, r := range []api.List{{Sort: "age"}, {Sort: "trouble", After: "early-1"}, {Search: string(make([]byte, 257))}, {Node: string(make([]byte, 257))}} {
		if _, err := b.Matches.List(t.Context(), "", r); api.Code(err) != protocol.Invalid {
			t.Errorf("%.40v gets %v", r, err)
		}
	}
}

func TestAPartOfTheDirectoryIsNotTakenForTheWhole(t *testing.T) {
	whole, part := &source{Member: membership.Member{Name: "whole", Matches: 2}}, &source{Member: membership.Member{Name: "part", Matches: 3}}
	var held []*pb.Description
	for _, s := range []*source{whole, part} {
		for _, zone := range []string{protocol.MainZone, "east"} {
			held = append(held, &pb.Description{Node: s.Address(), Spec: &pb.Spec{Match: s.Name, Zone: zone}})
		}
	}
	counts := tally([]*source{whole, part}, held)
	if n := nodeOf(whole.Member, counts[whole.Address()]); n.Uncounted || n.Matches != 1 || n.Zones != 2 {
		t.Errorf("a silent node whose zones are all known is %+v", n)
	}
	if n := nodeOf(part.Member, counts[part.Address()]); !n.Uncounted {
		t.Errorf("a silent node with more zones than are known is %+v", n)
	}
}

func TestANodeThatAnswersIsBelievedOverOneThatTakesItForDead(t *testing.T) {
	owner, holder := &source{Member: membership.Member{Name: "owner"}}, &source{Member: membership.Member{Name: "holder"}}
	q, sources := &pb.ListQuery{Limit: 9}, []*source{holder, owner}
	held := []*pb.Description{{Node: owner.Address(), Spec: &pb.Spec{Match: "m"}}}
	holder.answer = listing.Hearsay(q, held, listing.Dead, 1<<20)
	for _, answer := range []*pb.Listed{nil, {}} {
		owner.answer = answer
		found := merger{query: q, byID: map[string]*pb.ListedMatch{}}
		found.add(holder.answer, answeredBy(sources))
		if silent := answer == nil; (len(found.byID) == 1) != silent || (len(heldOnce(sources, nil)) == 1) != silent {
			t.Errorf("when the owner answers %v, the list has %v", answer, found.byID)
		}
	}
}
