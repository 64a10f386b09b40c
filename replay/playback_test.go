package replay

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/sim"
	"github.com/tickmesh/tickmesh/internal/sim/link"
)

// simulate plays a match of two players on a simulated cluster, and does something to it halfway.
func simulate(t *testing.T, s api.Settings, d time.Duration, halfway func(*sim.Match), games ...game.Game) (m *sim.Match) {
	c := must(sim.NewCluster(sim.ClusterConfig{Seed: 1, Games: games, Nodes: 3, AnyNode: true}))
	t.Cleanup(c.Close)
	c.Create(api.Create{ID: "m", Settings: s}, func(made *sim.Match) { m = made })
	if !c.RunUntil(10*time.Second, func() bool { return m != nil }) {
		t.Fatal(c.Err())
	}
	for range 2 {
		p := m.Join(sim.Player{Link: must(link.Parse("rtt=40ms")), Team: "red"})
		m.Every(150*time.Millisecond, func() bool {
			p.Command([]byte{byte(m.Rand().IntN(5))}, m.Chance(0.5))
			p.Input(arena.Controls(25, 0, int8(m.Rand().IntN(9)), m.Chance(0.5)))
			return !p.Over()
		})
	}
	m.Run(d / 2)
	halfway(m)
	m.Run(d / 2)
	return m
}

// fetch asks any node for each chunk.
func fetch(t *testing.T, m *sim.Match) *File {
	var file []byte
	for request, more := (api.Replay{ID: m.ID(), Limit: 2000}), true; more; {
		var chunk *api.Chunk
		sim.Call(m.Cluster, func(ctx context.Context, node *core.Core) (api.Chunk, error) {
			return node.Replays.Chunk(ctx, "", request)
		},
			func(reply api.Chunk, err error) { chunk = new(must(reply, err)) })
		if !m.RunUntil(time.Minute, func() bool { return chunk != nil }) {
			t.Fatal("no chunk comes")
		}
		file, request.After, more = append(file, chunk.Data...), chunk.Next, chunk.Next != ""
	}
	return must(Read(bytes.NewReader(file), int64(len(file))))
}

// A moment is all that a Playback tells of a tick.
type moment struct {
	Tick     game.Tick
	Version  string
	State    []byte
	Entities []game.Entity
	Events   []Event
}

func momentOf(p *Playback) moment {
	return moment{p.Tick(), p.Version(), must(p.State().AppendBinary(nil)), p.Entities(), p.Events()}
}

// playAll steps through a zone, and demands the same of going backwards and of jumping about.
func playAll(t *testing.T, f *File, zone Zone, games ...game.Game) (all []moment) {
	t.Helper()
	p := must(f.Play(zone.Name, games...))
	var key []Event
	for err := error(nil); !errors.Is(err, io.EOF); err = p.Next() {
		all = append(all, momentOf(must(p, err)))
		key = append(key, slices.DeleteFunc(slices.Clone(p.Events()), func(e Event) bool { return !e.Key })...)
	}
	slices.SortFunc(key, func(a, b Event) int { return int(a.Seq) - int(b.Seq) })
	if want := must(f.KeyEvents(zone.Name)); len(all) != int(zone.Last-zone.First)+1 || len(key)+len(want) > 0 && !reflect.DeepEqual(key, want) {
		t.Fatalf("%+v plays as %d ticks with %d key events, and its journal has %d", zone, len(all), len(key), len(want))
	}
	var r game.Rand
	for i := range len(all) + 60 {
		want := all[r.IntN(len(all))]
		if i < len(all) {
			want = all[len(all)-1-i]
		}
		if got := momentOf(must(p, p.Seek(want.Tick))); !reflect.DeepEqual(got, want) {
			t.Fatalf("a seek in %s gives %+v, and stepping %+v", zone.Name, got, want)
		}
	}
	if at := p.Tick(); p.Seek(zone.Last+1) == nil || p.Tick() != at || p.State() == nil {
		t.Errorf("a seek past the end leaves tick %d for %d", at, p.Tick())
	}
	return all
}

func crash(m *sim.Match) { m.Crash(time.Second) }

func TestAMatchOfManyZonesIsOneFile(t *testing.T) {
	m := simulate(t, api.Settings{Game: "chat", Zones: []api.Zone{{Name: "east", Scheme: api.Scheme{Mode: "trailing"}}, {Name: "west", Scheme: api.Scheme{Mode: "bucket", Tick: "20ms"}}}},
		24*time.Second, crash, sim.Chat)
	if running := fetch(t, m).Zones(); len(running) != 3 || running[0].Reason != "" || running[2].Last < 1000 || running[2].Tick != 20*time.Millisecond {
		t.Errorf("the running match has %+v", running)
	}
	must(0, m.Finish())
	f := fetch(t, m)
	if r := must(f.Verify(t.Context(), Check{Games: []game.Game{sim.Chat}})); !r.Verified || len(r.Zones) != 2 || len(r.Epochs) < 2 || r.Zones[1].Reason != "backend" {
		t.Errorf("it verifies as %+v", r)
	}
	key, cosmetic, private := 0, 0, 0
	for _, zone := range f.Zones() {
		for _, at := range playAll(t, f, zone, sim.Chat) {
			for _, e := range at.Events {
				if e.Key && e.Kind != "ended" {
					key++
				} else if !e.Key {
					cosmetic++
				}
				if !e.To.Everybody() {
					private++
				}
			}
		}
	}
	if key+1 != len(m.Published()) || cosmetic < 20 || private < 20 {
		t.Errorf("it plays with %d key events, of %d published; %d are cosmetic, and %d private", key, len(m.Published()), cosmetic, private)
	}

	// These rules give one zone's private events to everybody, which no hash shows.
	leaky := sim.Chat
	leaky.New = func(s game.Setup) (game.State, error) {
		return watched{must(sim.Chat.New(s)), func(step *game.Step) {
			for i := 0; s.Zone == "west" && i < len(step.Events); i++ {
				step.Events[i].To = game.Audience{}
			}
		}}, nil
	}
	if r := must(f.Verify(t.Context(), Check{Games: []game.Game{leaky}})); r.Verified || r.Mismatch.Zone != "west" || !strings.Contains(r.Mismatch.Journal, "to the seats") {
		t.Errorf("other audiences verify as %+v", r.Mismatch)
	}
	if _, err := f.Play("north", sim.Chat); err == nil || !strings.Contains(err.Error(), "only main, east, west") {
		t.Errorf("an unknown zone gives %v", err)
	}
}

func TestManyBackendsFetchAtOnce(t *testing.T) {
	m := simulate(t, api.Settings{Game: "chat"}, time.Second, func(*sim.Match) {}, sim.Chat)
	codes := map[string]int{}
	ask := func(n int) {
		clear(codes)
		left := n
		for range n {
			sim.Call(m.Cluster, func(ctx context.Context, node *core.Core) (api.Chunk, error) {
				chunk, err := node.Replays.Chunk(ctx, "", api.Replay{ID: "m"})
				codes[api.Code(err)]++
				return chunk, err
			}, func(api.Chunk, error) { left-- })
		}
		m.RunUntil(9*time.Second, func() bool { return left == 0 })
	}
	if ask(100); codes[""] != 100 || len(codes) != 1 {
		t.Errorf("100 requests give %v", codes)
	}
	// Without a store, the first requests keep their turns.
	m.Partition(time.Minute, m.Nodes[0].Host, m.Nodes[1].Host, m.Nodes[2].Host)
	if ask(13); codes[protocol.Busy] == 0 {
		t.Errorf("more than four requests to a node give %v", codes)
	}
}

// watched is a state that calls a function after each step.
type watched struct {
	game.State
	after func(*game.Step)
}

func (w watched) Step(s *game.Step) {
	w.State.Step(s)
	w.after(s)
}

func TestASeekExecutesFewTicks(t *testing.T) {
	m := simulate(t, api.Settings{Game: "arena", Options: json.RawMessage(`{"frags":0}`)}, 40*time.Second, crash, arena.Game)
	steps, counted := 0, arena.Game
	counted.New = func(s game.Setup) (game.State, error) {
		return watched{must(arena.Game.New(s)), func(*game.Step) { steps++ }}, nil
	}
	p := must(fetch(t, m).Play("", counted))
	last := p.Zone().Last
	if must(0, p.Seek(last)); last < 900 || steps > 260 {
		t.Errorf("a seek to tick %d takes %d steps", last, steps)
	}
	for steps = 0; p.Tick() > 0; {
		must(0, p.Seek(p.Tick()-1))
	}
	if steps > 10*int(last) {
		t.Errorf("going back by %d single ticks takes %d steps", last, steps)
	}
	for steps = 0; p.Next() == nil; {
		continue
	}
	if steps != int(last) {
		t.Errorf("going on by %d single ticks takes %d steps", last, steps)
	}
}

// A scored state has the number of its steps as globals. From version 2 on, they count twice.
type scored struct {
	counter
	worth uint64
}

func (s *scored) Step(*game.Step)                    { s.n += s.worth }
func (*scored) View(dst []game.Entity) []game.Entity { return dst }
func (s *scored) Globals() game.Globals              { return game.Globals{Text: fmt.Sprint(s.n)} }

func TestAPlaybackCrossesAnUpgrade(t *testing.T) {
	version := func(worth uint64, from ...string) game.Game {
		return game.Game{Name: "scored", Version: fmt.Sprint(worth), UpgradesFrom: from, New: func(game.Setup) (game.State, error) { return &scored{worth: worth}, nil }}
	}
	games := []game.Game{version(1), version(2, "1")}
	spec := must(api.Settings{Game: "scored", Scheme: api.Scheme{Mode: "bucket"}}.Spec())
	spec.GameVersion = "1"
	f := fileOf(playedWith(games, spec, 40, "2"))
	all := playAll(t, f, f.Zones()[0], games...)
	p := must(f.Play("", games...))
	for tick, want := range map[game.Tick]string{40: "1 40", 41: "2 42", 50: "2 60"} {
		if must(0, p.Seek(tick)); all[tick].Version+" "+p.Globals().Text != want {
			t.Errorf("tick %d has version %s and %+v", tick, all[tick].Version, p.Globals())
		}
	}
	if r := must(f.Verify(t.Context(), Check{Games: games})); !r.Verified || r.Version != "2" {
		t.Errorf("it verifies as %+v", r)
	}
	old := must(f.Play("", games[0]))
	if err := old.Seek(41); err == nil || !strings.Contains(err.Error(), "needs the game scored version 2") || old.State() != nil || old.Seek(40) != nil {
		t.Errorf("without the new version, a seek gives %v", err)
	}
}

func TestAPlaybackNamesATickThatDiffers(t *testing.T) {
	p := must(fileOf(played(20)).Play("", counting("1", 7)...))
	if m, ok := errors.AsType[*Mismatch](p.Seek(15)); !ok || m.Tick != 7 || p.Seek(6) != nil || p.Seek(30) != nil {
		t.Errorf("the mismatch is %v", m)
	}
}

func TestTheLastReleasesFilesPlay(t *testing.T) {
	paths := must(filepath.Glob("../tests/compat/testdata/v0.1.0/*.replay"))
	if len(paths) == 0 {
		t.Fatal("there is no sample")
	}
	for _, path := range paths {
		f := must(Open(path))
		if all := playAll(t, f, f.Zones()[0], arena.Game, plaza.Game, relay.Game); len(all) < 2 || protocol.ZoneKey(f.Match, f.Zones()[0].Name)+".replay" != filepath.Base(path) {
			t.Errorf("%s has %+v", path, f.Zones())
		}
		must(0, f.Close())
	}
}

type blind struct{ game.State }

func (blind) View([]game.Entity) []game.Entity { panic("no view") }

func TestAViewThatPanicsIsAnError(t *testing.T) {
	f := fetch(t, simulate(t, api.Settings{Game: "arena"}, 4*time.Second, func(*sim.Match) {}, arena.Game))
	g := arena.Game
	g.New = func(setup game.Setup) (game.State, error) {
		s, err := arena.Game.New(setup)
		return blind{s}, err
	}
	p := must(f.Play("", g))
	if p.Entities() != nil || !strings.Contains(fmt.Sprint(p.Err()), "no view") {
		t.Errorf("got %v", p.Err())
	}
	if err := p.Next(); err != nil || p.Err() != nil {
		t.Errorf("the next tick gives %v and %v", err, p.Err())
	}
}
