package store

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/cluster/view"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/store/layout"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

var precious = schema.ZoneID{Match: "m", Zone: "z"}

// begin starts a node in the background. The function that it returns waits for the result.
func (n *node) begin(ctx context.Context, t *testing.T, cfg Config) (result func() error) {
	ctx, cancel := context.WithCancel(ctx)
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = n.start(ctx, t, cfg)
	}()
	result = func() error { <-done; return err }
	t.Cleanup(func() { cancel(); <-done })
	return result
}

func (n *node) awaitLog(ctx context.Context, t *testing.T, text string) {
	t.Helper()
	eventually(ctx, t, "the log says "+text, func() bool { return strings.Contains(n.debug.String(), text) })
}

// files returns all that a folder holds, but for the lock.
func files(t *testing.T, dir string) map[string]string {
	all := map[string]string{}
	ok(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && entry.Name() != lockFile {
			all[path] = string(must(os.ReadFile(path)))
		}
		return err
	}))
	return all
}

func settleAll(ctx context.Context, t *testing.T, nodes []*node) {
	for _, n := range nodes {
		ok(t, n.Settle(ctx))
	}
}

func TestEmptyFoundersWaitForAReplica(t *testing.T) {
	t.Parallel()
	ctx, configs, empty := deadline(t), three(t, nil), three(t, nil)
	nodes := startAll(ctx, t, append(configs, Config{Name: "d", Dir: t.TempDir(), Expect: 3})...)
	d := nodes[3]
	settleAll(ctx, t, nodes)
	must(journalwriter.Create(ctx, d.journal, precious, "d", []byte("kept")))
	killed := nodes[0].cluster.Self()
	stopAll(nodes[:3])

	// One of them holds the port of a former founder, which gossip may still list.
	_, err := fmt.Sscanf(killed.Route, "127.0.0.1:%d", &empty[1].RoutePort)
	ok(t, err)
	mistaken, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var results []func() error
	for i, cfg := range empty {
		nodes[i] = join(t, cfg, d)
		results = append(results, nodes[i].begin([]context.Context{ctx, ctx, mistaken}[i], t, cfg))
	}
	for i, cfg := range empty {
		if nodes[i].awaitLog(ctx, t, "has no replica of the cluster's store"); len(files(t, cfg.Dir)) > 0 {
			t.Errorf("%s has written to its folder", cfg.Name)
		}
	}
	if d.embedded.serves(ctx, killed.Route) || !d.embedded.serves(ctx, d.embedded.route) {
		t.Error("a port that is only held is not told from a server's")
	}

	// One true folder is enough to fill the other two.
	giveUp()
	if err := results[2](); err == nil || !strings.Contains(err.Error(), "has no replica") {
		t.Fatal(err)
	}
	nodes[2].stop()
	nodes[2] = join(t, configs[2], d)
	ok(t, nodes[2].start(ctx, t, configs[2]))
	ok(t, results[0]())
	ok(t, results[1]())
	settleAll(ctx, t, nodes)
	if h := must(nodes[0].journal.Load(ctx, precious)); string(h.Records[0]) != "kept" {
		t.Errorf("the journal is %q", h.Records)
	}
	for _, n := range nodes {
		if m := n.cluster.Self(); m.StoreID == "" || m.StoreID != killed.StoreID || m.Empty {
			t.Errorf("%s says %+v", m.Name, m)
		}
	}
}

func TestThreeEmptyNodesDoNotBeginAStreamAnew(t *testing.T) {
	needsLong(t)
	r := newResizing(t, "d", "e", "f")
	ok(t, r.resize(layout.Change{Add: []string{"d", "e"}}))
	all := r.settled("a", "b", "c", "d", "e").Streams
	plans := all[slices.IndexFunc(all, func(s layout.StreamStatus) bool { return s.Name == layoutStream })].Nodes
	shard := slices.IndexFunc(all, func(s layout.StreamStatus) bool { return s.Nodes[2] > "c" && !slices.Equal(s.Nodes, plans) })
	id := schema.ZoneID{Match: "m", Zone: "z"}
	for i := 0; id.In(shard).Stream() != all[shard].Name; i++ {
		id.Match = fmt.Sprint("m", i)
	}
	must(journalwriter.Create(r.ctx, r.operator.journal, id.In(shard), "f", []byte("kept")))
	var lost []int
	for _, name := range all[shard].Nodes {
		lost = append(lost, int(name[0]-'a'))
		r.nodes[name[0]-'a'].stop()
	}
	mistaken, giveUp := context.WithCancel(r.ctx)
	defer giveUp()
	var result func() error
	for k, i := range lost {
		cfg := r.configs[i]
		cfg.Dir = t.TempDir()
		r.nodes[i] = join(t, cfg, r.operator)
		result = r.nodes[i].begin([]context.Context{r.ctx, r.ctx, mistaken}[k], t, cfg)
	}
	last := lost[2]
	r.nodes[last].awaitLog(r.ctx, t, "is running with one")
	giveUp()
	_ = result() // it may have started without its replicas
	r.nodes[last].stop()
	ok(t, join(t, r.configs[last], r.operator).start(r.ctx, t, r.configs[last]))
	if h := must(r.operator.journal.Load(r.ctx, id)); string(h.Records[0]) != "kept" {
		t.Errorf("the journal is %q", h.Records)
	}
}

// The first store has no identity, as after an upgrade. The second is founded while all of the first is down.
func TestAFolderOfAnotherStoreIsRefused(t *testing.T) {
	t.Parallel()
	ctx, first, second := deadline(t), three(t, nil), three(t, nil)
	for _, cfg := range first[:2] { // c joins them with an empty folder
		ok(t, os.WriteFile(filepath.Join(cfg.Dir, manifestFile), fmt.Appendf(nil, `{"format":1,"name":%q,"expect":3,"stores":["a","b","c"]}`, cfg.Name), 0o600))
	}
	nodes := startAll(ctx, t, first...)
	settleAll(ctx, t, nodes)
	must(journalwriter.Create(ctx, nodes[0].journal, precious, "a", []byte("kept")))
	if f := nodes[2].embedded.folder; f.StoreID != "" || f.Format != 1 {
		t.Errorf("0.1.0 could not use a folder with %+v", f.manifest)
	}
	stopAll(nodes)

	first[0].RoutePort = testkit.FreePort(t)
	second[0].RoutePort, second[2].Sought = first[0].RoutePort, true
	began := time.Now()
	nodes = startAll(ctx, t, second...)
	if time.Since(began) < soughtWithin {
		t.Error("the store was founded before the nodes of another could call")
	}
	nodes[0].stop()
	refused := func(err error) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), "belongs to another store") || !strings.Contains(err.Error(), nodes[1].embedded.folder.StoreID) {
			t.Fatal(err)
		}
	}
	before, n := files(t, first[0].Dir), join(t, first[0], nodes[1])
	refused(n.start(ctx, t, first[0]))
	if n.stop(); !maps.Equal(files(t, first[0].Dir), before) {
		t.Error("the folder has changed")
	}

	// NATS may come before gossip, since the other store's servers go on calling this port.
	n = join(t, first[0])
	result := n.begin(ctx, t, first[0])
	n.awaitLog(ctx, t, "Cluster Name Conflict")
	join(t, Config{Name: "matchmaker"}, n, nodes[1])
	refused(result())
	n.stop()
	stopAll(nodes)

	if h := must(startAll(ctx, t, first...)[0].journal.Load(ctx, precious)); string(h.Records[0]) != "kept" {
		t.Errorf("the journal is %q", h.Records)
	}
}

// A node of an older version proposes founders, but no identity.
func TestAStoreThatIsFoundedWithAnOlderNodeHasNoIdentity(t *testing.T) {
	t.Parallel()
	ctx, configs := deadline(t), three(t, nil)
	older := join(t, configs[2])
	older.cluster.Update(func(m *membership.Member) {
		m.Route, m.Proposed = fmt.Sprint("127.0.0.1:", testkit.FreePort(t)), []string{"a", "b", "c"}
	})
	for _, cfg := range configs[:2] {
		join(t, cfg, older).begin(ctx, t, cfg)
	}
	eventually(ctx, t, "both have the store", func() bool {
		others := older.cluster.Gossiped()
		return len(others) == 2 && !slices.ContainsFunc(others, func(m membership.Member) bool { return m.Stores == nil || m.StoreID != "" })
	})
}

func TestWhichNodesAnEmptyFounderReliesOn(t *testing.T) {
	for _, c := range []struct {
		store, running string
		stream         string // the nodes of one
		want           bool
	}{
		{"abc", "c", "abc", true}, {"abc", "defg", "abc", false},
		{"abcde", "de", "ade", false}, {"abcde", "cd", "ade", true},
		{"abcdefg", "def", "ade", false}, {"abcdefg", "defg", "ade", true}, {"abcdefg", "defg", "cab", false},
		{"abd", "d", "abd", true}, {"abd", "c", "abd", false}, // c has left
		{"def", "d", "def", false}, {"def", "bcd", "def", false}, {"def", "de", "def", true},
	} {
		var others []membership.Member
		for name := range strings.SplitSeq(c.running, "") {
			m := membership.Member{Name: name, Stores: []string{"a", "b", "c"}}
			e := embedded{cfg: Config{Name: name}, folder: &folder{manifest: manifest{Stores: m.Stores}}}
			l := layout.Founded(strings.Split(c.store, ""))
			l.Streams = map[string][]string{"s": strings.Split(c.stream, "")}
			e.layout.Store(l)
			e.describeReplica(&m)
			others = append(others, m)
		}
		if canFill("a", others, func(membership.Member) bool { return true }) != c.want || canFill("a", others, func(membership.Member) bool { return false }) {
			t.Errorf("it is wrong for %+v", c)
		}
	}
}

func TestTheLongestDescriptionFitsInGossip(t *testing.T) {
	name, most := strings.Repeat("n", 64), layout.MaxNodes
	m := membership.Member{Started: time.Now().UnixMilli(), Status: membership.Draining, Zone: name, Route: "[" + strings.Repeat("f", 39) + "]:65535",
		Stores: []string{name, name, name}, Growing: name, StoreID: strings.Repeat("I", idLength), Needs: []int{most, most, most}}
	if size := len(view.Encode(m)); size > memberlist.MetaMaxSize {
		t.Errorf("it has %d bytes", size)
	}
}

// A node that calls both brings their gossip together, as the end of a partition would.
func TestOfTwoRunningStoresThatMeetTheYoungerIsUnhealthy(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	older := startAll(ctx, t, Config{Name: "older", Dir: t.TempDir()})[0]
	younger := startAll(ctx, t, Config{Name: "younger", Dir: t.TempDir()})[0]
	ok(t, younger.Healthy())
	join(t, Config{Name: "both"}, older, younger)
	younger.awaitLog(ctx, t, "the cluster has two stores")
	if err := younger.Healthy(); err == nil || !strings.Contains(err.Error(), "node older belongs to another store") {
		t.Errorf("the younger says %v", err)
	}
	eventually(ctx, t, "the older knows the younger", func() bool { return len(older.cluster.Gossiped()) == 2 })
	ok(t, older.Healthy())
}
