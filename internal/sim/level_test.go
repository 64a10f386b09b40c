package sim_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/entity/entitytest"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/sim"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

func inCorridor(c sim.Config, options string) sim.Config {
	c.Game, c.Options = entitytest.Corridor, options
	return c
}

// firstAvatar is the ID of the first player's.
const firstAvatar = 9

type drawn struct {
	Pos game.Vec
	game.Extras
}

// annFor returns the avatar of ann as a client draws it.
func annFor(c *sim.Client) drawn {
	for _, e := range c.Session.View(c.Now()) {
		if x := c.Session.Extras(&e.State); x.Text == "ann" {
			return drawn{e.State.Pos, x}
		}
	}
	return drawn{}
}

func TestPredictionSeesTheLevel(t *testing.T) {
	eachMode(t, true, func(t *testing.T, c sim.Config) {
		m := start(t, inCorridor(c, `{"speed": 10, "code": 77}`), sim.Player{Name: "ann", Link: parse(t, "rtt=300ms")}, sim.Player{Name: "bob"})
		ann, bob := m.Clients[0], m.Clients[1]
		watcher := m.Join(sim.Player{Link: parse(t, usualLink), Spectator: true})
		m.Run(2 * time.Second)
		wall := entitytest.Wall(ann.Session.Setup().Level)
		ann.Input(game.Controls{Buttons: 1})
		for frame := range 100 {
			m.Run(20 * ms)
			e := annFor(ann)
			if late := frame == 7 && e.Pos.X == 0 && c.Zone.Mode != zones.Lockstep; late || e.Pos.X > wall {
				t.Fatalf("in frame %d, ann is drawn as %+v", frame, e)
			}
		}
		if e := annFor(ann); wall != 201 || e.Pos.X != wall || e.Private.At(1) != 77 || e.Private.At(0) < 21 {
			t.Errorf("with the wall at %d, ann sees herself as %+v", wall, e)
		}
		for _, other := range []*sim.Client{bob, watcher} {
			other.Session.View(other.Now())
			m.Run(500 * ms)
			e, g := annFor(other), other.Session.Globals(other.Now())
			if e.Pos.X != wall || e.More.At(20) != 'a' || e.Private.Len() > 0 || g.Fields.At(0) < 15 || g.Fields.At(1) != wall {
				t.Errorf("%s sees %+v and %+v", other.Name(), e, g)
			}
		}
		if got := ann.Session.Setup(); got.Seed != 0 || string(got.Options) != `{"speed":10}` {
			t.Errorf("the setup is %+v", got)
		}
		finish(t, m)
	})
}

func TestALevelIsMadeOnceAnEpochAndSentOnce(t *testing.T) {
	for _, state := range []bool{false, true} {
		const size = game.MaxLevel
		made, received := 0, [2]int{}
		c := inCorridor(sim.Config{Zone: zones.Config{Mode: zones.Trailing}, StateReplication: state}, fmt.Sprintf(`{"ballast": %d}`, size-2))
		c.Game.Level = func(s game.Setup) ([]byte, error) { made++; return entitytest.Corridor.Level(s) }
		clean := parse(t, "rtt=20ms")
		m := start(t, c, sim.Player{Link: clean, Tap: func(b []byte) { received[0] += len(b) }})
		watcher := m.Join(sim.Player{Link: clean, Node: 2, Spectator: true, Delay: time.Second, Tap: func(b []byte) { received[1] += len(b) }})
		m.Run(3 * time.Second)
		if made != 1 {
			t.Errorf("the level is made %d times for one epoch", made)
		}
		m.HandOver()
		m.Run(3 * time.Second)
		watcher.Move()
		m.Nodes[0].Crash(time.Minute, false) // the player's gateway
		m.Run(5 * time.Second)
		for i, k := range m.Clients {
			if k.Session.Stats.Welcomes < 3 || k.Reconnects() == 0 || received[i] < size || received[i] > size*3/2 {
				t.Errorf("%s gets %d bytes, with %d welcomes and %d reconnections", k.Name(), received[i], k.Session.Stats.Welcomes, k.Reconnects())
			}
		}
		if epochs := int(m.Frame().Epoch); made != epochs {
			t.Errorf("the level is made %d times in %d epochs", made, epochs)
		}
		finish(t, m)
	}
}

func TestAnotherLevelIsNotTakenForTheMatchs(t *testing.T) {
	m := start(t, inCorridor(sim.Config{}, ""), sim.Player{})
	m.Run(time.Second)
	if _, err := master.ReadState(protocol.Games{entitytest.Corridor}, m.Records()); err != nil {
		t.Error(err)
	}
	_, err := master.ReadState(protocol.Games{entitytest.Corridor.WithLevel([]byte{1, 1})}, m.Records())
	if err == nil || !strings.Contains(err.Error(), "another level") {
		t.Errorf("got %v", err)
	}
}

func TestABadLevelOrNewMoveRefusesTheMatch(t *testing.T) {
	for want, plant := range map[string]func(*game.Game){
		"the limit is 262144": func(g *game.Game) { *g = g.WithLevel(make([]byte, game.MaxLevel+1)) },
		"no such map":         func(g *game.Game) { g.Level = func(game.Setup) ([]byte, error) { panic("no such map") } },
		"no way": func(g *game.Game) {
			g.NewMove = func(game.Setup) (game.MoveFunc, error) { return nil, errors.New("no way") }
		},
		"no move": func(g *game.Game) { g.NewMove = func(game.Setup) (game.MoveFunc, error) { panic("no move") } },
	} {
		c := inCorridor(sim.Config{}, "")
		plant(&c.Game)
		if _, err := sim.New(c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Two matches differ only in a secret option, which seats 0 and 1 get as Private.
func TestPrivateFieldsAreInNoOtherPacket(t *testing.T) {
	for _, mode := range modes[:3] {
		var got [2][4][]byte
		for run := range got {
			tap := func(i int) func([]byte) { return func(b []byte) { got[run][i] = append(got[run][i], b...) } }
			c := inCorridor(sim.Config{Zone: zones.Config{Mode: mode}, StateReplication: true, Seed: 5}, fmt.Sprintf(`{"code": %d}`, 40+run))
			c.Game.New = func(s game.Setup) (game.State, error) {
				state, err := entitytest.Corridor.New(s)
				return codeOfTwo{state, state.(game.ExtrasViewer)}, err
			}
			m := start(t, c, sim.Player{Tap: tap(0)}, sim.Player{})
			m.Join(sim.Player{Link: parse(t, usualLink), Tap: tap(1)})
			m.Join(sim.Player{Link: parse(t, usualLink), Spectator: true, Node: 2, Tap: tap(2)})
			m.Join(sim.Player{Link: parse(t, usualLink), Spectator: true, Delay: time.Second, Tap: tap(3)})
			m.Run(3 * time.Second)
			finish(t, m)
		}
		for i, differs := range []bool{true, false, false, false} {
			if bytes.Equal(got[0][i], got[1][i]) == differs || len(got[0][i]) < 1000 {
				t.Errorf("%s: client %d gets %d bytes; they should differ: %v", mode, i, len(got[0][i]), differs)
			}
		}
	}
}

// codeOfTwo is Corridor with nothing private but for the first two seats.
type codeOfTwo struct {
	game.State
	game.ExtrasViewer
}

func (c codeOfTwo) Extras(dst []game.Extras) []game.Extras {
	dst = c.ExtrasViewer.Extras(dst)
	for i := range dst {
		if dst[i].ID%8 > 2 {
			dst[i].Private = game.Numbers{}
		}
	}
	return dst
}

func TestASeatsNextPlayerGetsNothingOfTheLast(t *testing.T) {
	for _, mode := range modes[:3] {
		m := start(t, inCorridor(sim.Config{Zone: zones.Config{Mode: mode}, StateReplication: true}, ""), sim.Player{Name: "ann"})
		m.Clients[0].Leave()
		m.Run(time.Second)
		var bob *sim.Client
		letters := map[int32]bool{}
		bob = m.Join(sim.Player{Name: "bob", Link: parse(t, "rtt=300ms"), Received: func() {
			_, extras := bob.Session.Entities()
			for _, x := range extras {
				letters[x.Private.At(2)] = true
			}
		}})
		m.Run(3 * time.Second)
		if bob.Seat() != 0 || letters['a'] || !letters['b'] {
			t.Errorf("%s: in seat %d, bob has held the letters %v", mode, bob.Seat(), letters)
		}
		finish(t, m)
	}
}

// The zone guesses that a silent player walks on. The globals and others' extras must not tell it what comes of that.
func TestGlobalsAndExtrasAreOfThePlayersConfirmedTick(t *testing.T) {
	silent := false
	m := start(t, inCorridor(sim.Config{Zone: zones.Config{Mode: zones.Timewarp}, StateReplication: true}, ""),
		sim.Player{Link: parse(t, "rtt=10ms"), Tamper: func(up *pb.Up) {
			if silent {
				up.Epoch = 0
			}
		}}, sim.Player{Link: parse(t, "rtt=10ms")})
	cheat, other := m.Clients[0], m.Clients[1]
	cheat.Input(game.Controls{Buttons: 1})
	m.Run(time.Second)
	sum := func(c *sim.Client) int32 { return c.Session.Globals(c.Now()).Fields.At(1) }
	silent = true
	m.Run(100 * ms)
	before := sum(cheat)
	steps := func() int32 {
		_, extras := cheat.Session.Entities()
		return game.FindExtras(extras, firstAvatar).Private.At(0)
	}
	stepsBefore := steps()
	m.Run(200 * ms)
	if before < 20 || sum(cheat) != before || sum(other) < before+4 {
		t.Errorf("from %d, the silent player is told %d, and the other %d", before, sum(cheat), sum(other))
	}
	if steps() < stepsBefore+4 {
		t.Errorf("its own steps go from %d to %d, though its controls alone tell them", stepsBefore, steps())
	}
	if _, extras := cheat.Session.Entities(); game.FindExtras(extras, 0).More.At(0) != before {
		t.Errorf("at %d it has the extras %v", before, extras)
	}
}

func TestAClientThatAsksForNoExtrasPlaysWithoutThem(t *testing.T) {
	m := start(t, inCorridor(sim.Config{StateReplication: true}, `{"speed": 50}`), sim.Player{Tamper: func(up *pb.Up) {
		if up.Hello != nil {
			up.Hello.Extras = false
		}
	}})
	old := m.Clients[0]
	old.Input(game.Controls{Buttons: 1})
	m.Run(time.Second)
	want := game.Entity{ID: firstAvatar, Avatar: true, Pos: game.Vec{X: 200}}
	got, extras := old.Session.Entities()
	if g := old.Session.Globals(old.Now()); len(extras) > 0 || len(got) != 2 || got[1] != want || g != (game.Globals{}) {
		t.Errorf("it has %+v and %+v", got, g)
	}
	finish(t, m)
}

// laden is Corridor with an entity that is far larger than an update of a small budget.
type laden struct{ game.State }

var load = game.Extras{ID: 1000, More: game.NumbersOf(slices.Repeat([]int32{1 << 30}, game.MaxNumbers)...), Text: strings.Repeat("x", game.MaxText)}

func (h laden) View(dst []game.Entity) []game.Entity {
	return append(h.State.(game.Viewer).View(dst), game.Entity{ID: load.ID})
}

func (h laden) Extras(dst []game.Extras) []game.Extras {
	if game.GlobalsOf(h.State).Fields.At(0) > 15 { // once the first credit is spent
		return append(dst, load)
	}
	return dst
}

func TestASmallBudgetSavesUpForALargeEntity(t *testing.T) {
	c := inCorridor(sim.Config{StateReplication: true, Budget: 200}, "")
	c.Game.New = func(s game.Setup) (game.State, error) {
		state, err := entitytest.Corridor.New(s)
		return laden{state}, err
	}
	m := start(t, c, make([]sim.Player, 4)...)
	for _, k := range m.Clients {
		k.Input(game.Controls{Buttons: 1})
	}
	m.Run(7500 * ms)
	if _, got := m.Clients[0].Session.Entities(); !slices.Contains(got, load) {
		t.Errorf("it has %+v", got)
	}
	finish(t, m)
}

func TestEachZoneHasItsLevelAndGlobals(t *testing.T) {
	g := entitytest.Corridor
	g.Interest = game.Interest{Near: 1000, Far: 1000}
	g.Zones = func(game.Setup) ([]game.Zone, error) {
		return []game.Zone{{Name: "main", Area: game.Area{MaxX: 500, MaxY: 10}}, {Name: "cellars", Area: game.Area{MinX: 500, MaxX: 999, MaxY: 10}}}, nil
	}
	cluster, err := sim.NewCluster(sim.ClusterConfig{Seed: 1, Games: protocol.Games{g}, Nodes: sim.Nodes})
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	var ann, bob *sim.Client
	settings := api.Settings{Game: g.Name, Seed: new(uint64(3)), Options: json.RawMessage(`{"speed": 100, "code": 5}`)}
	m := cluster.Create(api.Create{ID: "m", Settings: settings}, func(m *sim.Match) {
		ann, bob = m.Join(sim.Player{Name: "ann", Link: parse(t, usualLink)}), m.Join(sim.Player{Name: "bob", Link: parse(t, usualLink)})
	})
	m.Run(5 * time.Second)
	for _, zone := range []string{"cellars", "main", "cellars"} {
		ann.Command([]byte(zone), false)
		ann.Input(game.Controls{Buttons: 1})
		m.Run(3 * time.Second)
		wall := int32(203 + 100*len(zone))
		setup, e, globals := ann.Session.Setup(), annFor(ann), ann.Session.Globals(ann.Now())
		if setup.Zone != zone || entitytest.Wall(setup.Level) != wall || e.Pos.X != wall || e.Private.At(1) != 5 || globals.Text != zone {
			t.Errorf("in %s, ann has %+v, %+v and %+v", zone, setup, e, globals)
		}
		if e := annFor(bob); e.More.At(20) != 'a' || e.Private.Len() > 0 {
			t.Errorf("with ann in %s, bob sees %+v", zone, e)
		}
	}
	finish(t, m)
}

func TestAMatchWaitsUntilItsPlayersHaveTheLevel(t *testing.T) {
	m := create(t, inCorridor(sim.Config{StateReplication: true, MinPlayers: 1}, fmt.Sprintf(`{"ballast": %d}`, game.MaxLevel-2)))
	received := 0
	m.Join(sim.Player{Link: parse(t, "rtt=200ms,loss=40%"), Tap: func(b []byte) { received += len(b) }})
	if !m.RunUntil(time.Minute, func() bool { return m.Master().State.Started }) || m.Clients[0].Session.Setup().Level == nil {
		t.Errorf("it starts when the player has been sent %d bytes, and lacks the level", received)
	}
}
