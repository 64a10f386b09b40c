package tests

import (
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

// hooked is relay with a view, and tells a function of every call into it.
func hooked(name string, called func(call string, s game.Setup, tick game.Tick)) game.Game {
	return game.Game{Name: name, Version: "1",
		Zones: func(s game.Setup) ([]game.Zone, error) {
			called("Zones", s, 0)
			return nil, nil
		},
		New: func(s game.Setup) (game.State, error) {
			called("New", s, 0)
			return &hookedState{must(relay.Game.New(game.Setup{Seed: s.Seed, Tick: s.Tick})), func(call string, tick game.Tick) { called(call, s, tick) }}, nil
		}}
}

type hookedState struct {
	game.State
	called func(string, game.Tick)
}

func (h *hookedState) Step(s *game.Step) {
	h.called("Step", s.Tick)
	h.State.Step(s)
}

func (h *hookedState) AppendBinary(b []byte) ([]byte, error) {
	h.called("AppendBinary", 0)
	return h.State.AppendBinary(b)
}

func (h *hookedState) UnmarshalBinary(b []byte) error {
	h.called("UnmarshalBinary", 0)
	return h.State.UnmarshalBinary(b)
}

func (h *hookedState) View(dst []game.Entity) []game.Entity {
	h.called("View", 0)
	return dst
}

// A trap holds up each call that a match's options name, once it is set.
type trap struct {
	set    atomic.Bool
	caught atomic.Int32
	free   chan struct{}
}

func newTrap(t *testing.T) *trap {
	p := &trap{free: make(chan struct{})}
	t.Cleanup(func() { close(p.free) })
	return p
}

func (p *trap) game() game.Game {
	return hooked("trap", func(call string, s game.Setup, _ game.Tick) {
		if p.set.Load() && call == "Step" && strings.Contains(string(s.Options), "Goexit") {
			runtime.Goexit()
		}
		if p.set.Load() && strings.Contains(string(s.Options), `"`+call+`"`) {
			p.caught.Add(1)
			<-p.free
		}
	})
}

func trapIn(call string) string { return fmt.Sprintf(`%s, "options": {"in": %q}`, quick, call) }

// nodeOn starts a lone node that has one more game, on a folder that another may have used.
func nodeOn(t *testing.T, folder string, g game.Game) *rig {
	n, err := node.Start(t.Context(), node.Config{Name: "n1", Data: folder, Log: testkit.Logger(t, slog.LevelWarn)}, append([]game.Game{g}, games...))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { go n.Close() }) // a Close that hangs fails its test, and must not hide that
	return newRig(t, dial(t, n.NATSURL()), n)
}

// closeNode fails unless the node stops.
func (r *rig) closeNode() {
	r.Helper()
	var closed atomic.Bool
	go func() { closed.Store(r.nodes[0].Close() == nil) }()
	r.await("the node to close", closed.Load)
}

func TestAnyCallThatNeverReturnsEndsItsMatch(t *testing.T) {
	t.Parallel()
	folder, p := t.TempDir(), newTrap(t)
	r := nodeOn(t, folder, p.game())
	var stuck []string
	for _, call := range []string{"New", "UnmarshalBinary", "AppendBinary", "Step", "View", "Goexit"} {
		stuck = append(stuck, "taken-"+call)
		r.create("taken-"+call, "trap", trapIn(call))
		r.ticks("taken-" + call)
	}
	r.closeNode()

	p.set.Store(true)
	r = nodeOn(t, folder, p.game())
	must(r.conn.SubscribeSync("tickmesh.state.>")) // a view is made only if somebody watches
	var creating sync.WaitGroup
	for _, call := range []string{"Zones", "New", "UnmarshalBinary", "AppendBinary"} {
		stuck = append(stuck, "new-"+call)
		creating.Go(func() {
			r.send("match.create", fmt.Sprintf(`{"id": "new-%s", "game": "trap", %s}`, call, trapIn(call)), nil)
		})
	}
	creating.Wait()
	r.create("neighbour", "relay", quick)
	r.ticks("neighbour")
	for _, id := range stuck {
		events := r.history(id)
		if last := events[len(events)-1]; last.Reason != "panic" || !strings.Contains(last.Detail, "has not returned for 30s") {
			t.Errorf("%s has ended with %+v", id, last.Event)
		}
	}
	if m := r.create("new-New", "trap", trapIn("New")); m.Reason != "panic" {
		t.Errorf("a repeat of the request gives %+v", m)
	}
	if err := r.nodes[0].Drain(r.ctx); err != nil {
		t.Error(err)
	}
	r.closeNode()
}

func TestANodeExitsWhileItsGamesHang(t *testing.T) {
	t.Parallel()
	folder, p := t.TempDir(), newTrap(t)
	r := nodeOn(t, folder, p.game())
	r.create("taken", "trap", trapIn("UnmarshalBinary"))
	r.closeNode()
	p.set.Store(true)
	r = nodeOn(t, folder, p.game())
	r.create("running", "trap", trapIn("Step"))
	if err := r.conn.PublishRequest("tickmesh.api.match.create", r.conn.NewInbox(), []byte(`{"game": "trap", `+trapIn("New")+`}`)); err != nil {
		t.Fatal(err)
	}
	r.await("the games to hang", func() bool { return p.caught.Load() >= 3 })
	if err := r.nodes[0].Drain(r.ctx); err != nil {
		t.Error(err)
	}
	r.closeNode()
}

// At its end a trailing zone has its last copy catch up, and it hears of the end from another node.
func TestASlowStepAtTheEndDelaysOnlyItsZone(t *testing.T) {
	t.Parallel()
	p := newTrap(t)
	var mu sync.Mutex
	newest := map[string]game.Tick{}
	r := startCluster(t, 3, node.Config{}, hooked("slow", func(call string, s game.Setup, tick game.Tick) {
		if call != "Step" || s.Zone == game.MainZone {
			return
		}
		mu.Lock()
		caughtUp := tick == newest[s.Zone]
		newest[s.Zone] = max(newest[s.Zone], tick)
		mu.Unlock()
		if caughtUp && p.set.Load() {
			p.caught.Add(1)
			<-p.free
		}
	}))
	for i := range 6 {
		r.create(fmt.Sprint("neighbour", i), "relay", quick)
	}
	r.create("m", "slow", `"mode": "trailing", "delays": ["0s", "1s"], "zones": [{"name": "a"}, {"name": "b"}, {"name": "c"}, {"name": "d"}]`)
	r.await("every zone to tick", func() bool {
		for _, z := range r.get("m").Zones {
			if z.Final == 0 {
				return false
			}
		}
		return true
	})
	p.set.Store(true)
	if err := r.conn.PublishRequest("tickmesh.api.match.end", r.conn.NewInbox(), []byte(`{"id": "m"}`)); err != nil {
		t.Fatal(err)
	}
	r.await("each zone to hear of the end", func() bool { return p.caught.Load() >= 4 })
	for i := range 18 {
		r.command(fmt.Sprint("neighbour", i%6), fmt.Sprint(i), "hello")
	}
}
