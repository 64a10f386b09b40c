package client_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
)

func TestActionsAndKeyEventsComeOnceAndInOrder(t *testing.T) {
	r := newRig(t, api.Settings{Game: "relay", MinPlayers: new(2)})
	ann := r.join("ann")
	if info := ann.Info(); info.Phase != client.PhaseWaiting || info.Match != "m" || info.Game != "relay" {
		t.Errorf("before the start: %+v", info)
	}
	r.say(ann, "early")
	bob := r.join("bob")
	for _, data := range []string{"a", "b", "b"} {
		must(ann.Input(game.Controls{Data: []byte(data)}))(t)
	}
	must(ann.Command([]byte("not key")))(t)
	r.say(ann, "late")
	r.hears(bob, "early", "late")
	r.await("the match time", func() bool {
		now, ok := bob.Time()
		return ok && now > 0
	})
	nodetest.Insist(t, r.End, "m")
	r.ends(ann, client.Ended)

	if last := ann.events[len(ann.events)-1]; last.Kind != "ended" || last.Seq != 3 || ann.events[0].Player != "ann" {
		t.Errorf("got the events %+v", ann.events)
	}
	if len(ann.outcomes) != 5 {
		t.Fatalf("got the outcomes %+v, want 5", ann.outcomes)
	}
	for i, o := range ann.outcomes {
		if o.Action != client.ActionID(i+1) || o.Fate != client.Final || o.Tick == 0 {
			t.Errorf("outcome %d is %+v", i, o)
		}
	}
	if _, err := ann.Command(nil); !errors.Is(err, client.Ended) {
		t.Errorf("a command after the end gave %v", err)
	}
}

func TestLateJoinAndView(t *testing.T) {
	for _, replication := range []string{"inputs", "state"} {
		t.Run(replication, func(t *testing.T) {
			r := newRig(t, api.Settings{Game: "arena", Scheme: api.Scheme{Replication: replication}})
			ann := r.join("ann")
			must(ann.Input(arena.Controls(50, 0, 5, false)))(t)
			r.await("some ticks", func() bool { return ann.Info().Final > 5 })
			bob := r.join("bob")
			places := map[[2]float64]bool{}
			r.await("bob to see ann move", func() bool {
				view := bob.View(nil)
				if i := slices.IndexFunc(view, func(e client.Drawn) bool { return e.State.AvatarOf(ann.Info().Seat) }); i >= 0 {
					places[[2]float64{view[i].X, view[i].Y}] = true
				}
				return len(places) > 10
			})
			var tick game.Tick
			if runs := bob.State(func(_ game.State, at game.Tick) { tick = at }); runs != (replication == "inputs") || runs && tick <= 5 {
				t.Errorf("State gave %v, at tick %d", runs, tick)
			}
			r.await("hashes", func() bool { return replication == "state" || bob.Info().HashesChecked > 3 })
			if info := bob.Info(); info.Desyncs > 0 {
				t.Errorf("got %+v", info)
			}
		})
	}
}

func TestADesyncIsReportedAndHealed(t *testing.T) {
	r := newRig(t, api.Settings{Game: "relay"})
	broken, faults := relay.Game, make(chan struct{}, 1)
	broken.New = func(s game.Setup) (game.State, error) {
		state, err := relay.Game.New(s)
		return &faulty{state, faults}, err
	}
	desyncs := make(chan game.Tick, 1)
	ann := r.connect(r.token("ann"), client.Options{Games: []game.Game{broken}, OnDesync: func(at game.Tick) {
		if len(desyncs) == 0 {
			desyncs <- at
		}
	}})
	r.await("a hash", func() bool { return ann.Info().HashesChecked > 0 })
	faults <- struct{}{}
	r.await("the desync", func() bool { return len(desyncs) > 0 })
	<-faults
	checked := ann.Info().HashesChecked
	r.await("hashes to agree again", func() bool { return ann.Info().HashesChecked > checked+5 })
	if tick := <-desyncs; tick == 0 {
		t.Error("the report has no tick")
	}
}

// faulty skips its steps while its channel is not empty.
type faulty struct {
	game.State
	faults chan struct{}
}

func (f *faulty) Step(s *game.Step) {
	if len(f.faults) == 0 {
		f.State.Step(s)
	}
}

func TestLeaveFreesTheSeatAndCloseHoldsIt(t *testing.T) {
	r := newRig(t, api.Settings{Game: "relay"})
	ann, bob := r.join("ann"), r.join("bob")
	r.await("the start", func() bool { return ann.Info().Shown > 0 })
	r.say(ann, "bye")
	if err := ann.Leave(r.ctx); err != nil {
		t.Fatal(err)
	}
	r.ends(ann, client.Removed)
	if len(ann.outcomes) != 1 || ann.outcomes[0].Fate != client.Final {
		t.Errorf("got the outcomes %+v", ann.outcomes)
	}
	r.hears(bob, "bye")
	bob.Close()
	r.ends(bob, client.Closed)
	if players := nodetest.Insist(t, r.Get, "m").Players; len(players) != 1 || players[0].Player != "bob" {
		t.Errorf("the match has %+v", players)
	}
	again := r.join("bob")
	r.say(again, "back")
	r.hears(again, "back")
	if again.Info().Seat != bob.Info().Seat {
		t.Errorf("bob came back to seat %d from %d", again.Info().Seat, bob.Info().Seat)
	}
}

func TestLeaveBeforeTheStart(t *testing.T) {
	r := newRig(t, api.Settings{Game: "relay", MinPlayers: new(2)})
	ann := r.join("ann")
	r.say(ann, "anybody?")
	if err := ann.Leave(r.ctx); err != nil {
		t.Fatal(err)
	}
	r.ends(ann, client.Removed)
	if len(ann.outcomes) != 1 || ann.outcomes[0].Fate != client.Dropped || ann.outcomes[0].Reason != "ended" {
		t.Errorf("got the outcomes %+v", ann.outcomes)
	}
}

func TestTurns(t *testing.T) {
	r := newRig(t, api.Settings{Game: "relay", Scheme: api.Scheme{Mode: "lockstep", Turns: true}, MinPlayers: new(2)})
	ann, bob := r.join("ann"), r.join("bob")
	r.await("the start", func() bool { return ann.Info().Phase == client.PhaseRunning && bob.Info().Phase == client.PhaseRunning })
	r.say(ann, "e4")
	r.await("the move", func() bool {
		ann.EndTurn()
		bob.EndTurn()
		return bob.Info().Shown > 2
	})
	r.hears(bob, "e4")
}

func TestRefusals(t *testing.T) {
	r := newRig(t, api.Settings{Game: "relay"})
	newer := relay.Game
	newer.Version = "2"
	r.refuses(r.token("ann"), client.Options{Games: []game.Game{newer}}, client.WrongGame)
	r.refuses([]byte("not a token"), client.Options{}, client.Invalid)

	// The times of creation and expiry follow the version and the protocol id. The optional checksum comes last.
	old := r.token("ann")
	clear(old[13+8:][:16])
	clear(old[len(bytes.TrimRight(old, "\x00"))-4:])
	r.refuses(old, client.Options{}, client.Expired)

	ann := r.join("ann")
	if _, err := ann.Command(make([]byte, 1001)); !errors.Is(err, client.Invalid) {
		t.Errorf("a command that is too large gave %v", err)
	}
	second := r.join("ann")
	r.ends(ann, client.Replaced)
	unused := r.token("ann")
	nodetest.Kick(t, r.Client, "m", "ann")
	r.ends(second, client.Removed)
	r.refuses(unused, client.Options{}, client.Removed)

	late := r.token("bob")
	nodetest.Insist(t, r.End, "m")
	r.refuses(late, client.Options{}, client.Ended)
}

func TestAFullNodeRefuses(t *testing.T) {
	t.Parallel()
	r := rigOn(t, nodetest.Start(t, 1, node.Config{MaxPeers: 1}, games...), api.Settings{Game: "relay"})
	late := r.token("bob")
	r.join("ann")
	r.refuses(late, client.Options{}, client.Full)
}
