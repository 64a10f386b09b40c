package store

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
)

// The dead node's NATS runs on here, so NATS's own timers would start no election. Its heartbeats cancel about
// half of all calls, so the call and its effect are checked one after the other.
func TestTheClusterCallsAnElectionWhenALeaderDies(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	nodes := startAll(ctx, t, three(t, nil)...)
	for _, n := range nodes {
		ok(t, n.Settle(ctx))
	}
	var leader int
	eventually(ctx, t, "a node leads the metadata", func() bool {
		leader = slices.IndexFunc(nodes, func(n *node) bool { return n.embedded.server.JetStreamIsLeader() })
		return leader >= 0
	})
	nodes[leader].cluster.Leave()
	others := slices.Delete(nodes, leader, leader+1)
	eventually(ctx, t, "an election is called", func() bool {
		return slices.ContainsFunc(others, func(n *node) bool {
			return strings.Contains(n.debug.String(), `"calling an election" group=`+metaGroup)
		})
	})

	group := must(raftGroups(others[0].embedded.server))()[metaGroup]
	for term := group.Term(); group.Term() == term && group.Campaign() == nil; {
		if !retry.Sleep(ctx, firstRetry) {
			t.Fatal("a call starts no new term")
		}
	}
}

func TestAFieldOfAnotherNameOrTypeIsLeftAlone(t *testing.T) {
	s := &struct{ lock sync.Mutex }{}
	if field[sync.Mutex](s, "lock") != &s.lock || field[sync.RWMutex](s, "lock") != nil || field[sync.Mutex](s, "mu") != nil {
		t.Error("only the field of that name and type may be found")
	}
}

type follower struct {
	raftGroup
	leader string
	had    bool
	term   uint64
	heard  time.Time
}

func (f *follower) GroupLeader() string     { return f.leader }
func (f *follower) HadPreviousLeader() bool { return f.had }
func (f *follower) Term() uint64            { return f.term }
func (f *follower) Peers() []*server.Peer   { return []*server.Peer{{ID: "id-a", Last: f.heard}} }

func TestWhenAnElectionIsCalled(t *testing.T) {
	a, again, began := []membership.Member{{Name: "a"}}, []membership.Member{{Name: "a", Incarnation: 1}}, time.Unix(1, 0)
	for name, test := range map[string]struct {
		// story changes the group, and returns who is alive at a time in ms.
		story func(ms int, f *follower) []membership.Member
		calls []int
	}{
		"a leader that is only silent":    {func(int, *follower) []membership.Member { return a }, nil},
		"a leader that is yet to be seen": {func(int, *follower) []membership.Member { return nil }, nil},
		"a node that has just started": {func(_ int, f *follower) []membership.Member {
			f.leader, f.had = "", false
			return a
		}, nil},
		"a death, and a successor": {func(ms int, f *follower) []membership.Member {
			if ms == 1800 {
				f.leader, f.term = "id-b", 2
			}
			return a[:count(ms < 1000)]
		}, []int{1000}},
		"a false alarm": {func(ms int, _ *follower) []membership.Member { return a[:count(ms != 1000)] }, []int{1000}},
		"a restart too quick to be missed": {func(ms int, f *follower) []membership.Member {
			if ms == 1500 {
				f.heard, f.term = began.Add(1500*time.Millisecond), 2 // it has won again
			}
			if ms < 1000 {
				return a
			}
			return again
		}, []int{1000}},
		"votes that come to nothing": {func(ms int, f *follower) []membership.Member {
			if ms == 1300 {
				f.leader, f.term = "", 2
			}
			return a[:count(ms < 1000)]
		}, []int{1000, 2150, 3850, 7250, 14050}},
	} {
		w, f := newElections(), &follower{leader: "id-a", had: true, term: 1, heard: began}
		var calls []int
		for ms := 0; ms < 60_000; ms += 50 {
			now := began.Add(time.Duration(ms) * time.Millisecond)
			w.see(now, []string{"a"}, test.story(ms, f))
			if w.due(now, "group", f, map[string]string{"id-a": "a", "id-b": "b"}) {
				calls = append(calls, ms)
			}
		}
		if !slices.Equal(calls, test.calls) {
			t.Errorf("%s: called at %v ms, and not %v", name, calls, test.calls)
		}
	}
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}
