package sim_test

import (
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/sim"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/zones"
)

const (
	ms        = time.Millisecond
	usualLink = "rtt=60ms,jitter=5ms,loss=1%"
	endless   = `{"frags":0}`
)

var modes = []zones.Mode{zones.Bucket, zones.Timewarp, zones.Trailing, zones.Lockstep}

func parse(t testing.TB, spec string) *link.Link {
	t.Helper()
	l, err := link.Parse(spec)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func create(t testing.TB, c sim.Config) *sim.Match {
	t.Helper()
	if c.Game.New == nil {
		c.Game, c.Options = arena.Game, endless
	}
	m, err := sim.New(c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		m.Close()
		if t.Failed() {
			t.Log("the history:\n", m.Log())
		}
	})
	return m
}

// start makes a match, and runs it until the players given have begun.
func start(t testing.TB, c sim.Config, players ...sim.Player) *sim.Match {
	t.Helper()
	c.MinPlayers = len(players)
	m := create(t, c)
	for i, p := range players {
		p.Node = i
		if p.Link == nil {
			p.Link = parse(t, usualLink)
		}
		m.Join(p)
	}
	if !m.Started(time.Minute) {
		t.Fatalf("seed %d: the match does not start", c.Seed)
	}
	return m
}

// play has a client steer, shoot and draw at random for a while.
func play(m *sim.Match, c *sim.Client, d time.Duration) {
	r, end := m.Rand(), m.Now()+d
	m.Every(m.Between(25*ms, 32*ms), func() bool {
		switch n := r.IntN(40); {
		case n == 0:
			c.Command([]byte(arena.CommandBeam), true)
		case n < 20:
			c.Input(arena.Controls(int8(r.IntN(3)*25), int8(r.IntN(3)*40-40), int8(r.IntN(9)-4), r.IntN(3) == 0))
		}
		if c.Seat()%2 == 0 {
			c.Session.State(c.Now())
		} else {
			c.Session.View(c.Now())
		}
		return m.Now() < end && !c.Over()
	})
}

func playAll(m *sim.Match, d time.Duration) {
	for _, c := range m.Clients {
		play(m, c, d)
	}
}

// eachMode runs a test under every scheme, and with state replication too if asked.
func eachMode(t *testing.T, state bool, test func(*testing.T, sim.Config)) {
	for _, mode := range modes {
		c := sim.Config{Zone: zones.Config{Mode: mode}, Seed: 1}
		t.Run(string(mode), func(t *testing.T) { test(t, c) })
		c.StateReplication = true
		if state && mode != zones.Lockstep {
			t.Run(string(mode)+"-state", func(t *testing.T) { test(t, c) })
		}
	}
}

// hooked is a game that calls a function before each step.
type hooked struct {
	game.State
	game.Viewer
	before func(*game.Step)
}

func (h hooked) Step(s *game.Step) {
	h.before(s)
	h.State.Step(s)
}

func arenaWith(before func(*game.Step)) *game.Game {
	g := arena.Game
	g.New = func(setup game.Setup) (game.State, error) {
		state, err := arena.Game.New(setup)
		return hooked{state, state.(game.Viewer), before}, err
	}
	return &g
}

// counts returns how many entries of each kind the journal has for a client's seat.
func counts(m *sim.Match, c *sim.Client) map[zones.Kind]int {
	n := map[zones.Kind]int{}
	for _, e := range m.History() {
		if e.Seat == c.Seat() {
			n[e.Kind]++
		}
	}
	return n
}

// finish demands that the clients fall into step, ends the match, and audits it.
func finish(t testing.TB, m *sim.Match) {
	t.Helper()
	if !m.RunUntil(20*time.Second, func() bool { return m.Converged() == nil }) {
		t.Error(m.Converged())
	}
	if err := m.Finish(); err != nil {
		t.Fatal(err)
	}
}
