package core

import (
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

func TestWhichDrainsTheStoreRefuses(t *testing.T) {
	founder := func(name string, current ...string) membership.Member {
		return membership.Member{Name: name, Status: membership.Ready, Stores: []string{"a", "b", "c"}, Current: current}
	}
	a, b, c, d := founder("a", "X", "Y"), founder("b", "X", "Y"), founder("c", "X", "Y"), founder("d")
	removed, added, draining := founder("c"), founder("d", "X", "Y"), a
	removed.Layout, added.Layout, added.Kept, draining.Status = 1, 1, []int{2}, membership.Draining
	beside := func(name string) membership.Member {
		return membership.Member{Name: name, Layout: 1, Current: []string{"Z"}}
	}
	type nodes = []membership.Member
	for what, test := range map[string]struct {
		self    membership.Member
		ready   nodes
		refused bool
	}{
		"the first store node":                    {a, nodes{a, b, c, d}, false},
		"the second":                              {a, nodes{a, b, d}, true},
		"one while another is behind":             {a, nodes{a, b, founder("c", "X"), d}, true},
		"one that drains already":                 {draining, nodes{b, d}, false},
		"a node without replicas":                 {d, nodes{a, b, d}, false},
		"the second, with only store nodes left":  {a, nodes{a, b}, false},
		"the same, with one that was added":       {a, nodes{a, added}, false},
		"the second, beside one that was removed": {a, nodes{a, b, removed}, true},
		"the second of five store nodes":          {a, nodes{a, b, beside("d"), beside("e")}, true},
		"with an external NATS":                   {membership.Member{Name: "a", Status: membership.Ready}, nodes{{Name: "a"}, {Name: "b"}}, false},
	} {
		if got := neededByStore(test.self, test.ready); (got != nil) != test.refused {
			t.Errorf("%s: got %v", what, got)
		}
	}
}

func TestAStoreNodeThatIsNeededDrainsOnlyAfterTheOthers(t *testing.T) {
	n := startAlone(t)
	n.cluster.Update(func(m *membership.Member) { m.Stores, m.Current = []string{"n", "away", "gone"}, []string{"X"} })
	spare := startNode(t, "spare", n.url)
	testkit.Await(t, "the nodes to meet", func() bool { return len(n.cluster.Ready()) == 2 })
	_, err := n.Admin.Drain(t.Context(), "", api.Drain{Node: "n"})
	if api.Code(err) != protocol.Conflict || !strings.Contains(err.Error(), "such as spare") || !n.Ready() {
		t.Fatalf("got %v", err)
	}
	spare.Drain()
	if _, err := n.Admin.Drain(t.Context(), "", api.Drain{Node: "n"}); err != nil { // before the news can have come
		t.Fatal(err)
	}
	<-n.drained
}
