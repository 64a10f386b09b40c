package tests

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
)

func TestAPI(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 3} {
		t.Run(fmt.Sprint(size, " nodes"), func(t *testing.T) {
			t.Parallel()
			r := startCluster(t, size, node.Config{})
			r.run("wrong requests", wrongRequests)
			r.run("limits", limits)
			r.run("repeats", repeats)
			r.run("races", races)
			r.run("join by game", joinByGame)
			r.run("list", list)
			r.run("life of a match", life)
			r.run("hostile text", hostileText)
			r.run("spectator", spectator)
			r.run("admin", admin)
		})
	}
}

func repeats(r *rig) {
	first := r.create("again", "relay", quick)
	if again := r.create("again", "relay", quick); *again.Seed != *first.Seed {
		r.Errorf("got %+v, and then %+v", first, again)
	}
	ada, bob := r.join("again", "ada"), r.join("again", "bob")
	if again := r.join("again", "ada"); again.Seat != ada.Seat || bob.Seat == ada.Seat || slices.Equal(again.Token, ada.Token) {
		r.Errorf("seats %d, %d and %d, or the same token twice", ada.Seat, bob.Seat, again.Seat)
	}
	tick := r.command("again", "k", "first")
	for _, status := range []string{"running", "ended", "ended"} {
		if m := r.create("again", "relay", quick); m.Status != status || *m.Seed != *first.Seed || len(m.Players) != 2 {
			r.Errorf("%s: got %+v", status, m)
		}
		r.refused(r.request("match.create", `{"id": "again", "game": "arena"}`), "conflict", "again")
		r.refused(r.request("match.command", "%s", commandBody("again", "k", "second")), "conflict", "other data")
		if again := r.command("again", "k", "first"); again != tick {
			r.Errorf("%s: the command was in tick %d, and now in %d", status, tick, again)
		}
		r.end("again")
		if status == "ended" { // the last round is answered from the journal
			r.await("the match to leave its node", func() bool { return r.get("again").Node == "" })
		}
	}
	if events := r.history("again"); len(events) != 2 || string(events[0].Data) != "first" || events[0].Tick != tick {
		r.Errorf("the events are %+v", events)
	}
	one, other := r.create("", "relay", quick), r.create("", "relay", quick)
	if r.end(one.ID).ID == r.end(other.ID).ID {
		r.Errorf("two requests without an id both gave %s", one.ID)
	}
}

// burst makes n requests at once, through every node.
func (r *rig) burst(n int, name string, body func(i int) string) []*nats.Msg {
	var backends []*rig
	for _, node := range r.nodes {
		backends = append(backends, newRig(r.T, dial(r.T, node.NATSURL())))
	}
	replies := make([]*nats.Msg, n)
	var requests sync.WaitGroup
	for i := range n {
		requests.Go(func() { replies[i] = backends[i%len(backends)].request(name, "%s", body(i)) })
	}
	requests.Wait()
	return replies
}

func races(r *rig) {
	// Two backends want the id, with different settings. All of one's requests win.
	replies := r.burst(24, "match.create", func(i int) string {
		return fmt.Sprintf(`{"id": "race", "game": "relay", "max_players": %d, %s}`, 4+i%2, quick)
	})
	m := r.get("race")
	for i, reply := range replies {
		if 4+i%2 != *m.MaxPlayers {
			r.refused(reply, "conflict", "race")
		} else if got := parse[api.Match](r, reply); *got.Seed != *m.Seed {
			r.Errorf("got %+v, but the match is %+v", got, m)
		}
	}
	holders := map[game.Seat]int{}
	for i, reply := range r.burst(24, "match.join", func(i int) string { return fmt.Sprintf(`{"id": "race", "player": "p%d"}`, i%8) }) {
		if codeOf(reply) != "" {
			r.full(reply, "seats", "seats")
			continue
		}
		seat := parse[api.Seat](r, reply).Seat
		if holder, taken := holders[seat]; taken && holder != i%8 {
			r.Errorf("seat %d went to p%d and p%d", seat, holder, i%8)
		}
		holders[seat] = i % 8
	}
	if len(holders) != *m.MaxPlayers {
		r.Errorf("the seats are %v", holders)
	}
	replies = r.burst(24, "match.command", func(i int) string { return commandBody("race", fmt.Sprint(i%4), fmt.Sprint(i%4)) })
	r.end("race")
	events := r.history("race")
	for i, reply := range replies {
		tick := parse[api.Executed](r, reply).Tick
		if len(events) != 5 || !slices.ContainsFunc(events, func(e record) bool { return e.Tick == tick && string(e.Data) == fmt.Sprint(i%4) }) {
			r.Fatalf("key %d was in tick %d, and the events are %+v", i%4, tick, events)
		}
	}
}

func joinByGame(r *rig) {
	const players, seats = 50, 16
	body := func(i int) string { return fmt.Sprintf(`{"game": "arena", "player": "p%d"}`, i) }
	var given []api.Seat
	matches := map[string]api.Match{}
	for i, reply := range r.burst(players, "match.join", body) {
		seat := parse[api.Seat](r, reply)
		given, matches[seat.Match] = append(given, seat), r.get(seat.Match)
		if !slices.Contains(matches[seat.Match].Players, api.Player{Player: fmt.Sprint("p", i), Seat: seat.Seat}) {
			r.Errorf("p%d was given seat %d of %+v", i, seat.Seat, matches[seat.Match])
		}
	}
	// A node may open a match of its own while it takes the others for dead.
	if least := (players + seats - 1) / seats; len(matches) < least || len(matches) > least+3*(len(r.nodes)-1) {
		r.Errorf("%d players are in %d matches", players, len(matches))
	}
	if len(r.nodes) == 1 { // another node's list may be a moment behind
		for i, reply := range r.burst(players, "match.join", body) {
			if again := parse[api.Seat](r, reply); again.Match != given[i].Match || again.Seat != given[i].Seat {
				r.Errorf("p%d asked again, and got another seat", i)
			}
		}
	}
	for id := range matches {
		r.end(id)
	}
}

// lists waits until a filter gives the matches wanted, over all its pages.
func (r *rig) lists(filter string, want ...string) {
	r.Helper()
	r.await(fmt.Sprint("match.list to give ", want, " for ", filter), func() bool {
		var got []string
		for page := (api.Page{Next: "-"}); page.Next != ""; {
			page = parse[api.Page](r, r.request("match.list", `{%s "limit": 2, "after": %q}`, filter, page.Next))
			if len(page.Matches) > 2 || page.Next != "" && len(page.Matches) < 2 {
				r.Fatalf("a page of 2 is %+v", page)
			}
			for _, m := range page.Matches {
				got = append(got, m.ID)
			}
		}
		return slices.Equal(got, want)
	})
}

func list(r *rig) {
	// A request without an id that had to be repeated may have made a match that nobody knows of.
	r.await("the earlier matches to be gone", func() bool {
		left := parse[api.Page](r, r.request("match.list", "{}")).Matches
		for _, m := range left {
			r.end(m.ID)
		}
		return len(left) == 0
	})
	r.create("e", "relay", quick)
	r.create("b", "arena", `"mode": "bucket"`)
	r.create("d", "relay", `"max_players": 1`)
	r.create("a", "arena", quick)
	r.create("c", "relay", `"mode": "bucket"`)
	r.join("d", "ada")
	r.lists(``, "a", "b", "c", "d", "e")
	r.lists(`"game": "relay",`, "c", "d", "e")
	r.lists(`"mode": "bucket",`, "b", "c")
	r.lists(`"status": "running",`, "a", "e")
	r.lists(`"open": true, "game": "relay", "status": "waiting",`, "c")
	r.lists(`"node": "elsewhere",`)
	r.await("the list by node, and the status, to agree with match.get", func() bool {
		for _, n := range parse[api.Cluster](r, r.request("cluster.status", "{}")).Nodes {
			page := parse[api.Page](r, r.request("match.list", `{"node": %q}`, n.Name))
			if len(page.Matches) != n.Matches || slices.ContainsFunc(page.Matches, func(m api.Match) bool { return r.get(m.ID).Node != n.Name }) {
				return false
			}
		}
		return true
	})
	for _, id := range []string{"a", "b", "c", "d", "e"} {
		r.end(id)
	}
	r.lists(``)
}

func (r *rig) leaves(p *player, why client.Reason) {
	r.Helper()
	r.await("the client to end", func() bool { return p.Err() != nil })
	if !errors.Is(p.Err(), why) {
		r.Errorf("the client ended with %v, want %s", p.Err(), why)
	}
}

func life(r *rig) {
	if m := r.create("life", "relay", `"min_players": 2, "max_players": 2, "window": "40ms", "max_defer": "10s"`); m.Status != "waiting" {
		r.Errorf("without its players the match is %s", m.Status)
	}
	var players []*player
	for i, name := range []string{"ada", "bob"} {
		r.refused(r.request("match.command", "%s", commandBody("life", "early", "")), "not_running", "waiting")
		seat := r.joinVia(api.Join{ID: "life", Player: name, Team: "red", Via: r.nodes[i%len(r.nodes)].Name()})
		players = append(players, r.connect(seat, loopback))
	}
	ada, bob := players[0], players[1]
	r.full(r.request("match.join", `{"id": "life", "player": "eve"}`), "seats", "2 seats")
	r.echo(ada, "hello")
	r.await("both to be connected", func() bool {
		return slices.Equal(r.get("life").Players, []api.Player{{Player: "ada", Team: "red", Connected: true}, {Player: "bob", Seat: 1, Team: "red", Connected: true}})
	})

	if m := r.kick("life", "bob"); len(m.Players) != 1 {
		r.Errorf("after the kick: %+v", m.Players)
	}
	r.leaves(bob, client.Removed)
	r.refused(r.request("match.kick", `{"id": "life", "player": "bob"}`), "not_found", `"bob"`)
	unused := r.join("life", "eve")

	if m := r.end("life"); m.Status != "ended" || m.Reason != "backend" || m.Final != m.Shown || unused.Seat != 1 {
		r.Errorf("eve had seat %d, and the end gave %+v", unused.Seat, m)
	}
	if e := r.next(ada); e.Kind != "ended" || e.Reason != "backend" {
		r.Errorf("ada was told %+v", e)
	}
	r.leaves(ada, client.Ended)
	if _, err := client.Connect(r.ctx, unused.Token, client.Options{Listen: loopback}); !errors.Is(err, client.Ended) {
		r.Errorf("a token of a match that is over gave %v", err)
	}
	r.refused(r.request("match.join", `{"id": "life", "player": "ada"}`), "ended", "over")
	r.refused(r.request("match.kick", `{"id": "life", "player": "ada"}`), "ended", "over")
	r.refused(r.request("match.command", "%s", commandBody("life", "late", "")), "ended", "over")
	if events := r.history("life"); len(events) != 2 || events[0].Player != "ada" || events[1].Reason != "backend" {
		r.Errorf("the events are %+v", events)
	}
}

func hostileText(r *rig) {
	const name = "a.b *> \"\\\r\nNats-Service-Error-Code: 0\r\n\r\nPUB x 0\r\n\x00<b>%s é"
	r.create("text", "relay", quick)
	for subject, body := range map[string]string{
		"match.kick": `{"id": "text", "player": %s}`, "match.join": `{"id": "text", "player": "p", "via": %s}`, api.NodeDrain: `{"node": %s}`,
	} {
		r.refused(r.request(subject, body, text(name)), "not_found", "PUB x 0")
	}
	for _, body := range []string{`{"id": %s, "game": "relay"}`, `{"game": "relay", "mode": %s}`, `{%s: 1}`, `{"game": "relay", "options": {%s: 1}}`} {
		reply := r.request("match.create", body, text(name))
		r.refused(reply, "invalid", "PUB x 0")
		if header := reply.Header.Get(micro.ErrorHeader); !strings.Contains(header, "PUB x 0") || strings.ContainsFunc(header, func(c rune) bool { return c < ' ' || c > '~' }) {
			r.Errorf("the header is %q", header)
		}
	}
	if reply := r.request("match.create", `{"game": "relay", "mode": %q}`, strings.Repeat("x", 60_000)); len(reply.Data) > 2000 {
		r.Errorf("an error of %d bytes", len(reply.Data))
	}
	r.echo(r.connect(parse[api.Seat](r, r.request("match.join", `{"id": "text", "player": %s, "team": %[1]s}`, text(name))), loopback), name)
	r.command("text", name, name)
	if p := r.end("text").Players[0]; p.Player != name || p.Team != name {
		r.Errorf("the player is %+v", p)
	}
	if events := r.history("text"); len(events) != 3 || events[0].Player != name || string(events[1].Data) != name {
		r.Errorf("the events are %+v", events)
	}
}

func spectator(r *rig) {
	r.create("show", "relay", quick+`, "max_players": 1`)
	r.join("show", "ada")
	goals := 0
	p := r.spectate(`{"id": "show"}`, func() {
		goals++
		r.command("show", fmt.Sprint(goals), "goal")
	}, hasEvent)
	if e, m := r.next(p), r.end("show"); string(e.Data) != "goal" || len(m.Players) != 1 {
		r.Errorf("the spectator got %+v, and the players are %+v", e, m.Players)
	}
}

// admin comes last, as it drains a node.
func admin(r *rig) {
	r.create("moving", "relay", quick)
	tick := r.command("moving", "before", "")
	if result := parse[api.Rebalanced](r, r.request(api.ClusterRebalance, "{}")); result.Moved == nil {
		r.Errorf("got %+v", result)
	}
	if len(r.nodes) == 1 {
		return
	}
	from := r.get("moving").Node
	i := slices.IndexFunc(r.nodes, func(n *node.Node) bool { return n.Name() == from })
	r.conn = dial(r.T, r.nodes[(i+1)%len(r.nodes)].NATSURL())
	if n := nodetest.Insist(r, api.Client{Conn: r.conn}.Drain, from); n.Status != "draining" {
		r.Errorf("got %+v", n)
	}
	if err := r.nodes[i].Drain(r.ctx); err != nil {
		r.Fatal(err)
	}
	if again, m := r.command("moving", "before", ""), r.get("moving"); again != tick || m.Epoch < 2 || m.Node == from {
		r.Errorf("the command was in tick %d and now in %d, and the match is %+v", tick, again, m)
	}
}
