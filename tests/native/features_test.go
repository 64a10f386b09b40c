package native

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/wasm/wasmtest"
)

// whisper answers a command with a key event for its sender alone, and then with one for everybody.
var whisper = game.Game{Name: "whisper", Version: "1", New: func(game.Setup) (game.State, error) { return whisperer{}, nil }}

type whisperer struct{}

func (whisperer) AppendBinary(b []byte) ([]byte, error) { return b, nil }
func (whisperer) UnmarshalBinary([]byte) error          { return nil }
func (whisperer) View(dst []game.Entity) []game.Entity  { return dst }

func (whisperer) Step(s *game.Step) {
	for _, c := range s.Commands {
		e := game.Event{Kind: "secret", Seat: c.Seat, Key: true}
		e.To.Seats.Add(c.Seat)
		s.Emit(e)
		s.Emit(game.Event{Kind: "public", Seat: c.Seat, Key: true})
	}
}

func TestFeatures(t *testing.T) {
	program(t, *runner)
	c := nodetest.Start(t, 1, node.Config{}, relay.Game, whisper).Client
	corridor := push(t, c, wasmtest.Build(t, "internal/protocol/entity/entitytest", "Corridor"))
	corridor.Zones, corridor.Options = []api.Zone{{Name: "cellars"}}, json.RawMessage(`{"speed": 1, "code": 7}`)
	tests := map[string]func(*testing.T){}
	for name, test := range map[string]func(*testing.T, api.Client, string){
		"upgrade": upgrade, "spin": spin, "rematch": rematch, "turns": turns, "stall": stall, "whispers": whispers, "ahead": ahead,
		"module":   func(t *testing.T, c api.Client, id string) { walkZones(t, c, id, corridor, "state") },
		"callback": func(t *testing.T, c api.Client, id string) { walkZones(t, c, id, corridor, "state", "move=1") },
		"inputs":   func(t *testing.T, c api.Client, id string) { walkZones(t, c, id, corridor, "inputs") },
	} {
		tests[name] = func(t *testing.T) { test(t, c, name) }
	}
	together(t, tests)
}

// walkZones covers the level, the public options, extras, globals, prediction, a spectator, and a change of zones.
func walkZones(t *testing.T, c api.Client, id string, s api.Settings, replication string, options ...string) {
	s.Replication = replication
	create(t, c, id, s)
	ann := play(t, join(t, c, id, "ann", ""), append(options, "rtt=100")...)
	watcher := play(t, nodetest.Insist(t, c.Watch, api.Watch{ID: id}).Token)
	for _, zone := range []string{"main", "cellars"} {
		ann.order("say", zone)
		r := ann.await("the zone", func(r report) bool { return r.playing() && r.Zone == zone && len(r.View) == 2 })
		if e := r.View[1]; r.Level != 2 || r.Options != `{"speed":1}` || e.Text != "ann" || e.Secret != 7 {
			t.Errorf("got %+v", r)
		}
		// The global is the sum of the positions: under state replication the zone's, and else the predicted one.
		step := 0
		ann.await("a predicted avatar", func(r report) bool {
			step++
			ann.order("input", 1+step/100%2)
			return len(r.View) == 2 && r.Global > 0 && (r.View[1].X > r.Global || replication == "inputs" && r.Hashes > 20)
		})
		if zone == "main" {
			r := watcher.await("the spectator's view", func(r report) bool { return len(r.View) == 2 && r.View[1].X > 0 })
			if r.Seat != int(game.Nobody) || r.View[1].Text != "ann" || r.View[1].Secret != 0 {
				t.Errorf("the spectator has %+v", r)
			}
		}
	}
	if r := ann.report(); r.Desyncs > 0 || (r.Moves > 0) != (len(options) > 0) {
		t.Errorf("got %+v", r)
	}
	ann.order("leave")
	ann.ends(codeRemoved)
}

// Counter's state is a sum of its requests, so the hashes agree only if the client encodes each step as the zone does.
func upgrade(t *testing.T, c api.Client, id string) {
	s, folder := push(t, c, wasmtest.Counter("counter", "first")), t.TempDir()
	push(t, c, wasmtest.Counter("counter", "next", "first"))
	s.Replication = "inputs"
	create(t, c, id, s)
	runs := func(p *cPlayer, version string) {
		from := p.await(version, func(r report) bool { return r.Version == version })
		p.order("say", "something")
		r := p.await("checked hashes", func(r report) bool { return len(r.View) == 1 && r.Hashes > from.Hashes+10 && r.Pending == 0 })
		if r.Desyncs > 0 {
			t.Errorf("got %+v", r)
		}
	}
	ann := play(t, join(t, c, id, "ann", ""), "modules="+folder)
	runs(ann, "first")
	nodetest.Insist(t, c.Upgrade, api.Upgrade{ID: id, Version: "next"})
	runs(ann, "next")

	files, err := os.ReadDir(folder)
	if err != nil || len(files) != 2 {
		t.Fatalf("the cache has %v, %v", files, err)
	}
	runs(play(t, join(t, c, id, "bob", ""), "modules="+folder), "next")
	for _, f := range files {
		check(t, os.WriteFile(folder+"/"+f.Name(), []byte("damaged"), 0o600))
	}
	runs(play(t, join(t, c, id, "cid", ""), "modules="+folder), "next")
}

func spin(t *testing.T, c api.Client, id string) {
	s := push(t, c, wasmtest.Rules{Game: game.Game{Name: "spin"}, Rule: wasmtest.Spin, From: 10}.Module())
	s.Replication = "inputs"
	create(t, c, id, s)
	if message := play(t, join(t, c, id, "ann", "")).ends(codeEnded); !strings.Contains(message, "ran out of work") {
		t.Errorf("got %q", message)
	}
}

func rematch(t *testing.T, c api.Client, id string) {
	m := create(t, c, id, api.Settings{Game: "relay"})
	ann := play(t, join(t, c, id, "ann", ""), "rematch=600000")
	ann.order("say", "one")
	ann.await("a message", func(report) bool { return len(ann.keyEvents()) == 1 })
	nodetest.Insist(t, c.End, id)
	ann.await("the end", func(report) bool { return len(ann.keyEvents()) == 2 })
	nodetest.Insist(t, c.Rematch, api.Ref{ID: id, Nonce: m.Nonce})
	ann.await("the rematch", func(report) bool { return len(ann.told(typeRematch)) == 1 })
	ann.order("say", "two")
	ann.await("another message", func(report) bool { return len(ann.keyEvents()) == 3 })
	nodetest.Insist(t, c.Kick, api.Kick{ID: id, Player: "ann", Reason: "be nice"})
	if message, last := ann.ends(codeRemoved), ann.keyEvents()[2]; message != "be nice" || !strings.HasPrefix(last, "1 ") || !strings.HasSuffix(last, "two") {
		t.Errorf("got %q, after %q", message, last)
	}
}

func turns(t *testing.T, c api.Client, id string) {
	create(t, c, id, api.Settings{Game: "relay", Scheme: api.Scheme{Mode: "lockstep", Turns: true}})
	ann := play(t, join(t, c, id, "ann", ""))
	ann.await("the start", func(r report) bool { return r.State == stateConnected && r.Phase == phaseRunning })
	for turn, word := range []string{"one", "two"} {
		ann.order("say", word)
		ann.order("turn")
		ann.await("the turn", func(r report) bool { return r.Sealed == turn+1 && len(ann.keyEvents()) == turn+1 })
	}
}

// The zone marks a player absent after a second of silence, and lockstep waits for it until then.
func stall(t *testing.T, c api.Client, id string) {
	create(t, c, id, api.Settings{Game: "relay", Scheme: api.Scheme{Mode: "lockstep", Timeout: "10s"}})
	ann := play(t, join(t, c, id, "ann", ""))
	before := ann.await("the start", report.playing)
	ann.order("stall", 5)
	ann.order("say", "back")
	r := ann.await("the command", func(r report) bool { return r.Issued == 1 })
	if r.Sealed < before.Sealed+25 {
		t.Errorf("the match stood still with the game's thread, from %+v to %+v", before, r)
	}
	ann.await("the tick of the command", func(report) bool { return slices.Equal(commandsInTicks(t, ann), []string{"back"}) })
}

// The command stays predicted for as long as the link is down.
func ahead(t *testing.T, c api.Client, id string) {
	create(t, c, id, api.Settings{Game: "relay", Scheme: api.Scheme{Mode: "timewarp", Window: "2s"}})
	ann := play(t, join(t, c, id, "ann", ""))
	ann.await("the start", func(r report) bool { return r.playing() && r.RTT > 0 })
	ann.order("lose", 1)
	ann.order("say", "early")
	ann.await("the predicted command", func(r report) bool { return slices.Equal(r.Predicted, []string{"early"}) })
	ann.order("lose", 0)
	ann.await("the sealed command", func(r report) bool {
		return len(r.Predicted) == 0 && slices.Equal(commandsInTicks(t, ann), []string{"early"})
	})
}

func whispers(t *testing.T, c api.Client, id string) {
	create(t, c, id, api.Settings{Game: "whisper", MinPlayers: new(2), Scheme: api.Scheme{Replication: "state"}})
	ann, bob := play(t, join(t, c, id, "ann", "")), play(t, join(t, c, id, "bob", ""))
	ann.order("say", "hello")
	for p, want := range map[*cPlayer]int{ann: 2, bob: 1} {
		p.await("the public event", func(report) bool {
			return slices.ContainsFunc(p.told(typeGame), func(e event) bool { return e.Kind == "public" })
		})
		if got := p.told(typeGame); len(got) != want || got[0].Private != (p == ann) {
			t.Errorf("got %+v", got)
		}
	}
}
