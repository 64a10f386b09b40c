package sim_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/entity"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/protocol/render"
	"github.com/tickmesh/tickmesh/internal/protocol/replicate"
	"github.com/tickmesh/tickmesh/internal/sim"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

func TestEntitiesFollowTheZone(t *testing.T) {
	for _, mode := range modes[:3] {
		t.Run(string(mode), func(t *testing.T) { entitiesFollowTheZone(t, mode) })
	}
}

func entitiesFollowTheZone(t *testing.T, mode zones.Mode) {
	var zone entity.Decoder
	var wire replicate.Receiver
	worlds, compared := map[game.Tick][]game.Entity{}, 0
	c := sim.Config{Zone: zones.Config{Mode: mode}, StateReplication: true, OnFrame: func(f *pb.Frame) { worlds[game.Tick(f.Shown)], _ = zone.Decode(f.Entities) }}
	m := start(t, c, sim.Player{Link: parse(t, "rtt=60ms"), Tap: func(payload []byte) {
		d := new(pb.Down)
		_ = d.UnmarshalVT(payload)
		tick, table, err := wire.Decode(d.Entities)
		if err != nil || tick == 0 {
			return
		}
		want := slices.DeleteFunc(slices.Clone(worlds[tick]), func(e game.Entity) bool { return !e.VisibleTo(0) })
		if mode != zones.Bucket { // where inputs are guessed, only the others' movement is that of the shown tick
			table = slices.DeleteFunc(slices.Clone(table), func(e game.Entity) bool {
				return e.AvatarOf(0) || !slices.ContainsFunc(want, func(o game.Entity) bool { return o.ID == e.ID && o.Teleports == e.Teleports })
			})
			want = slices.DeleteFunc(want, func(e game.Entity) bool {
				return !slices.ContainsFunc(table, func(o game.Entity) bool { return o.ID == e.ID })
			})
		}
		if len(table) > 1 {
			compared++
		}
		if !slices.EqualFunc(table, want, func(a, b game.Entity) bool {
			off := max(a.Pos.X-b.Pos.X, b.Pos.X-a.Pos.X, a.Pos.Y-b.Pos.Y, b.Pos.Y-a.Pos.Y)
			return a.ID == b.ID && (a.Fields == b.Fields || mode != zones.Bucket) && off <= arena.Game.Reckoning.Threshold && (off == 0 || !b.AvatarOf(0))
		}) {
			t.Fatalf("at tick %d the player has\n%v\nand the zone\n%v", tick, table, want)
		}
	}}, sim.Player{}, sim.Player{}, sim.Player{})
	playAll(m, 20*time.Second)
	m.Run(20 * time.Second)
	finish(t, m)
	if compared < 490 {
		t.Errorf("%d tables were compared", compared)
	}
}

func TestTheBudgetHolds(t *testing.T) {
	const budget = 1000
	spent := 0
	players := make([]sim.Player, 32)
	players[0].Tap = func(payload []byte) {
		d := new(pb.Down)
		_ = d.UnmarshalVT(payload)
		spent += len(d.Entities)
	}
	m := start(t, sim.Config{StateReplication: true, Budget: budget}, players...)
	playAll(m, 5*time.Second)
	m.Run(time.Second)
	spent = 0
	m.Run(4 * time.Second)
	if seen := len(m.Clients[0].Session.View(m.Clients[0].Now())); spent > 4*budget+100 || spent < 3*budget || seen < 20 {
		t.Errorf("4 s take %d bytes, for %d entities", spent, seen)
	}
	finish(t, m)
}

func TestWrongEntitiesAreReportedAndHealed(t *testing.T) {
	var reported []game.Tick
	spoil := false
	m := start(t, sim.Config{StateReplication: true}, sim.Player{
		Hooks: player.Hooks{Desync: func(tick game.Tick) { reported = append(reported, tick) }},
		Game:  &arena.Game, // so that the audit allows it a desync
		Tap: func(payload []byte) {
			if d := new(pb.Down); spoil && d.UnmarshalVTUnsafe(payload) == nil && len(d.Entities) > 0 {
				d.Entities[len(d.Entities)-2]++ // in its hash
				spoil = false
			}
		}}, sim.Player{})
	playAll(m, 4*time.Second)
	m.Run(2 * time.Second)
	spoil = true
	m.Run(2 * time.Second)
	finish(t, m)
	if s := m.Clients[0].Session.Stats; len(reported) != 1 || reported[0] < 49 || reported[0] > 52 || m.Master().Stats.Desyncs != 1 || s.HashesChecked < 90 {
		t.Errorf("the client reports %v, with %+v, and the zone %+v", reported, s, m.Master().Stats)
	}
}

// hideout is a game in which only seat 1 can see its own avatar, which holds a secret.
type hideout struct {
	game.State
	secret int32
}

func (h hideout) Step(s *game.Step) {
	s.Emit(game.Event{Kind: "rustle", Seat: 1, Data: []byte{byte(h.secret)}})
	s.Emit(game.Event{Kind: "shout", Seat: 0})
	s.Commands = nil
	h.State.Step(s)
}

func (h hideout) View(dst []game.Entity) []game.Entity {
	return append(dst, game.Entity{ID: 0, Avatar: true},
		game.Entity{ID: 1, Avatar: true, Owner: 1, Pos: game.Vec{X: h.secret}, Secret: true, SeenBy: game.Seats{1 << 1}})
}

// Two matches differ only in what is hidden, so the packets of those who may not see it must be the same.
func TestHiddenDataIsInNoPacket(t *testing.T) {
	for _, mode := range modes[:3] {
		var got [2][3][]byte
		heard := map[string]int{}
		for run := range got {
			tap := func(i int) func([]byte) { return func(b []byte) { got[run][i] = append(got[run][i], b...) } }
			g := game.Game{Name: "hideout", New: func(setup game.Setup) (game.State, error) {
				state, err := relay.Game.New(setup)
				return hideout{state, int32(40 + run)}, err
			}}
			m := start(t, sim.Config{Game: g, Options: "{}", Zone: zones.Config{Mode: mode}, StateReplication: true, Seed: 5},
				sim.Player{Tap: tap(0), Hooks: player.Hooks{Event: func(e *pb.Event) { heard[e.Kind]++ }}}, sim.Player{Tap: tap(1)})
			m.Network.Loss = 0.05 // for further Welcomes
			m.Join(sim.Player{Link: parse(t, usualLink), Spectator: true, Node: 2, Tap: tap(2)})
			for i := range 50 {
				m.Clients[1].Input(game.Controls{Data: []byte{byte(i), byte(run)}})
				m.Clients[1].Command([]byte{byte(run)}, false)
				m.Command(string(rune(i)), []byte{byte(run)})
				m.Run(50 * ms)
			}
			finish(t, m)
			if spec := m.Clients[0].Session.Info().Spec; spec.Seed != 0 || len(spec.Options) > 0 {
				t.Error("the player is told the seed, or the options")
			}
		}
		for i, differs := range []bool{false, true, false} {
			if bytes.Equal(got[0][i], got[1][i]) == differs || len(got[0][i]) < 1000 {
				t.Errorf("%s: client %d gets %d bytes; they should differ: %v", mode, i, len(got[0][i]), differs)
			}
		}
		if heard["shout"] == 0 || heard["rustle"] > 0 {
			t.Errorf("%s: the player hears %v", mode, heard)
		}
	}
}

func avatar(view []render.Entity, seat game.Seat) (render.Vec, bool) {
	for _, e := range view {
		if e.State.AvatarOf(seat) {
			return e.Pos, true
		}
	}
	return render.Vec{}, false
}

// With nobody to interfere, prediction is exact: the avatar is drawn where the final history has it.
func TestTheOwnAvatarIsPredictedThroughALongRoundTrip(t *testing.T) {
	eachMode(t, true, func(t *testing.T, c sim.Config) {
		if c.Zone.Mode == zones.Lockstep {
			return
		}
		m := start(t, c, sim.Player{Link: parse(t, "rtt=300ms,jitter=5ms")})
		k := m.Clients[0]
		m.Run(2 * time.Second)
		var last render.Vec
		var moved, longest float64
		for frame := range 600 {
			if r := m.Rand(); frame%7 == 0 {
				k.Input(arena.Controls(50, int8(r.IntN(3)*40-40), int8(r.IntN(9)-2), false))
			}
			m.Run(time.Second / 60)
			at, ok := avatar(k.Session.View(k.Now()), 0)
			if step := at.Distance(last); !ok {
				t.Fatal("there is no avatar")
			} else if frame > 0 {
				moved, longest = moved+step, max(longest, step)
			}
			last = at
		}
		// At its fastest it goes 131 units in a frame.
		if _, stats := k.Session.ViewStats(); stats.Own.Sum > moved/200 || moved < 20*arena.Metre || longest > 200 {
			t.Errorf("it moves %.0f, at most %.0f in a frame, with the corrections %+v", moved, longest, stats.Own)
		}
		finish(t, m)
	})
}

func TestAShotIsJudgedByWhatItsPlayerSaw(t *testing.T) {
	eachMode(t, true, func(t *testing.T, c sim.Config) {
		m := start(t, c, sim.Player{Link: parse(t, "rtt=40ms")}, sim.Player{Link: parse(t, "rtt=20ms")}, sim.Player{Link: parse(t, "rtt=20ms")})
		k := m.Clients[0]
		k.Session.View(k.Now())
		m.Run(2 * time.Second)
		now, _ := m.Time()
		delay, _ := k.Session.ViewStats()
		k.Command([]byte(arena.CommandBeam), false)
		finish(t, m)
		if e := m.Actions(k)[0]; (m.Zone().End(e.Tick-game.Tick(e.Rewind))-(now-delay)).Abs() > 22*ms || delay < 60*ms {
			t.Errorf("the picture is of %v at %v, and the shot is %+v", now-delay, now, e)
		}
	})
}

func TestSpectators(t *testing.T) {
	eachMode(t, true, func(t *testing.T, c sim.Config) {
		m := start(t, c, sim.Player{}, sim.Player{})
		playAll(m, 5*time.Second)
		watcher := m.Join(sim.Player{Link: parse(t, usualLink), Spectator: true, Node: 1})
		m.Join(sim.Player{Link: parse(t, "rtt=1s,loss=30%"), Spectator: true}).Cut(3 * time.Second)
		m.Run(5 * time.Second)
		_, err := watcher.Session.Command(watcher.Now(), nil, false)
		_, sees := avatar(watcher.Session.View(watcher.Now()), 1)
		if now, _ := m.Time(); !errors.Is(err, player.ErrSpectator) || !sees || len(m.Master().State.Roster.Members) != 2 || now-m.Zone().End(game.Tick(m.Frame().Shown)) > 80*ms {
			t.Errorf("acting gives %v; it sees %v; %d members; tick %d at %v", err, sees, len(m.Master().State.Roster.Members), m.Frame().Shown, now)
		}
		watcher.Session.Leave()
		m.Run(time.Second)
		if !watcher.Over() {
			t.Error("it cannot leave")
		}
		finish(t, m)
	})
}

func TestADelayedSpectatorSeesAllOfItLater(t *testing.T) {
	for _, g := range []game.Game{arena.Game, relay.Game} {
		var m *sim.Match
		shownAt, earliest := map[game.Tick]time.Duration{}, time.Hour
		m = start(t, sim.Config{Game: g, OnFrame: func(f *pb.Frame) {
			if tick := game.Tick(f.Shown); m != nil && shownAt[tick] == 0 {
				shownAt[tick] = m.Now()
			}
		}}, sim.Player{})
		m.Network.Loss = 0.01
		playAll(m, 10*time.Second)
		watcher := m.Join(sim.Player{Link: parse(t, usualLink), Spectator: true, Node: 2, Delay: protocol.MaxDelay,
			Hooks: player.Hooks{Frame: func(_ time.Duration, _ protocol.Epoch, shown game.Tick) {
				if shown > 0 {
					earliest = min(earliest, m.Now()-shownAt[shown])
				}
			}}})
		m.After(5*time.Second, m.HandOver)
		m.Run(10 * time.Second)
		if i := watcher.Session.Info(); i.Status.GetReason() != "delay" || i.Shown != 0 {
			t.Errorf("%s: while it waits: %+v", g.Name, i)
		}
		if err := m.Finish(); err != nil {
			t.Fatal(err)
		}
		if i := watcher.Session.Info(); earliest < protocol.MaxDelay-10*ms || earliest > protocol.MaxDelay+100*ms || i.Final != m.Master().State.Final ||
			watcher.Session.Stats.HashesChecked < 150 || i.Spec.StateReplication != (g.Move != nil) {
			t.Errorf("%s: it sees a tick after %v at the earliest, and ends with %+v, %+v", g.Name, earliest, i, watcher.Session.Stats)
		}
	}
}

// deaf is a game that ignores commands, so that they cause no key events.
type deaf struct{ game.State }

func (d deaf) Step(s *game.Step) {
	s.Commands = nil
	d.State.Step(s)
}

func TestADelayThatTakesTooMuchMemoryIsRefused(t *testing.T) {
	m := start(t, sim.Config{Game: game.Game{Name: "deaf", New: func(setup game.Setup) (game.State, error) {
		state, err := relay.Game.New(setup)
		return deaf{state}, err
	}}})
	watcher := m.Join(sim.Player{Link: parse(t, usualLink), Spectator: true, Delay: time.Minute})
	for i := 0; i < 5000 && !watcher.Over(); i++ {
		for j := range 10 {
			m.Command(string([]rune{rune(i), rune(j)}), make([]byte, protocol.MaxCommand))
		}
		m.Run(10 * ms)
	}
	if r := watcher.Session.Refusal(); r.GetReason() != protocol.Busy {
		t.Errorf("it is told %v", r)
	}
}
