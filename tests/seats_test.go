package tests

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/protocol"
)

func TestWhoHoldsASeat(t *testing.T) {
	t.Parallel()
	r := startCluster(t, 1, node.Config{})
	for layout, settings := range map[string]string{"one": quick, "many": quick + `, "zones": [{"name": "hall", "entrance": true}]`} {
		r.run("a leave does not touch a newer session, in "+layout, func(r *rig) { leaveAndComeBack(r, "back-"+layout, settings) })
		r.run("a client of another game holds none, in "+layout, func(r *rig) { wrongGame(r, "wrong-"+layout, settings) })
	}
	r.run("a join that is refused as busy holds none", busyJoin)
}

func leaveAndComeBack(r *rig, id, settings string) {
	r.create(id, "relay", settings)
	p := r.connect(r.join(id, "ann"), loopback)
	for round := range 9 {
		r.echo(p, fmt.Sprint(round))
		left, old := make(chan error, 1), p
		leave := func() { left <- old.Leave(r.ctx) }
		// The leave comes before the join, beside it, or between it and the connection.
		switch round % 3 {
		case 0:
			leave()
		case 1:
			go leave()
		}
		seat := r.join(id, "ann")
		if round%3 == 2 {
			leave()
		}
		p = r.connect(seat, loopback)
		if err := <-left; err != nil {
			r.Errorf("round %d: the leave gives %v", round, err)
		}
	}
	r.echo(p, "last")
	if err := p.Leave(r.ctx); err != nil {
		r.Error(err)
	}
	r.awaitNoPlayer(id)
}

// awaitNoPlayer does not wait for as long as a silent player's seat is held.
func (r *rig) awaitNoPlayer(id string) {
	r.Helper()
	began := time.Now()
	r.await("the seat to be free", func() bool { return len(r.get(id).Players) == 0 || time.Since(began) > protocol.SeatHold/2 })
	if m := r.get(id); len(m.Players) > 0 {
		r.Errorf("the seat is still held: %+v", m.Players)
	}
}

func wrongGame(r *rig, id, settings string) {
	r.create(id, "relay", settings)
	other := relay.Game
	other.Version += "-other"
	try := func(seat api.Seat) {
		if _, err := client.Connect(r.ctx, seat.Token, client.Options{Games: []game.Game{other}, Listen: loopback}); !errors.Is(err, client.WrongGame) {
			r.Fatalf("connecting gives %v", err)
		}
	}
	try(r.join(id, "ann"))
	r.awaitNoPlayer(id)

	// The seat stays with a player who has another token, or is playing.
	first, second := r.join(id, "bob"), r.join(id, "bob")
	try(first)
	r.ticks(id)
	bob := r.connect(second, loopback)
	try(r.join(id, "bob"))
	r.ticks(id)
	r.echo(bob, "still here")
}

func busyJoin(r *rig) {
	// The commands repeat one, which takes 3 s to be sealed.
	r.create("slow", "relay", `"min_players": 0, "mode": "trailing", "tick": "1s", "window": "2s"`)
	var refused []string
	for round := 0; len(refused) == 0; round++ { // on a busy machine the queue may have emptied before the join
		replies := must(r.conn.SubscribeSync(nats.NewInbox()))
		for range 1024 + 1 {
			if err := r.conn.PublishRequest(api.MatchCommand, replies.Subject, []byte(commandBody("slow", fmt.Sprint(round), ""))); err != nil {
				r.Fatal(err)
			}
		}
		must(replies.NextMsgWithContext(r.ctx))
		if name := fmt.Sprint("p", round); codeOf(r.send("match.join", fmt.Sprintf(`{"id": "slow", "player": %q}`, name), nil)) == "busy" {
			refused = append(refused, name)
		}
	}
	r.join("slow", "later")
	if m := r.get("slow"); slices.ContainsFunc(m.Players, func(p api.Player) bool { return p.Player == refused[0] }) {
		r.Errorf("%s was refused, and the players are %+v", refused[0], m.Players)
	}
}
