package tests

import (
	"fmt"
	"testing"

	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
)

func (r *rig) quickPlay(player string) string {
	r.Helper()
	return parse[api.Seat](r, r.request("match.join", `{"game": "relay", "player": %q}`, player)).Match
}

func TestQuickPlay(t *testing.T) {
	t.Parallel()
	r := startCluster(t, 3, node.Config{}, plaza.Game)
	r.run("fills only public matches", fillsOnlyPublicMatches)
	r.run("takes simultaneous requests in turn", takesRequestsInTurn)
	r.run("remembers a kick", remembersAKick) // last, as it stops a node
}

func fillsOnlyPublicMatches(r *rig) {
	r.create("ann-vs-bob", "relay", `"max_players": 2`)
	r.join("ann-vs-bob", "ann")
	r.lists(`"open": true,`, "ann-vs-bob")
	opened := r.quickPlay("stranger")
	if opened == "ann-vs-bob" {
		r.Fatal("a stranger has bob's seat")
	}
	if second, own := r.quickPlay("other"), r.quickPlay("ann"); second != opened || own != "ann-vs-bob" {
		r.Errorf("beside %s, another stranger gets %s, and ann %s", opened, second, own)
	}
	r.end(opened)
	r.create("open-house", "relay", `"public": true`)
	r.await("every node to list it", func() bool {
		for _, reply := range r.burst(12, "match.list", func(int) string { return `{"after": "open-hous", "limit": 1}` }) {
			if page := parse[api.Page](r, reply); len(page.Matches) == 0 || page.Matches[0].ID != "open-house" {
				return false
			}
		}
		return true
	})
	if got := r.quickPlay("guest"); got != "open-house" {
		r.Errorf("a public match is passed over for %s", got)
	}
	r.refused(r.request("match.join", `{"game": "relay", "player": "p", "settings": {"public": false}}`), "invalid", "public")
}

func takesRequestsInTurn(r *rig) {
	for round := range 10 {
		// Each of two players asks twice.
		replies := r.burst(4, "match.join", func(i int) string {
			return fmt.Sprintf(`{"game": "relay", "player": "p%d-%d", "settings": {"max_players": 2}}`, round, i%2)
		})
		first := parse[api.Seat](r, replies[0])
		for i, reply := range replies {
			if seat := parse[api.Seat](r, reply); seat.Match != first.Match || (seat.Seat == first.Seat) != (i%2 == 0) {
				r.Errorf("round %d: request 0 gets seat %d of %s, and request %d seat %d of %s", round, first.Seat, first.Match, i, seat.Seat, seat.Match)
			}
		}
	}
}

func remembersAKick(r *rig) {
	for _, game := range []string{"arena", "plaza"} {
		ask := func(player string) string {
			options := map[string]string{"arena": `{}`, "plaza": `{"grid": 1}`}[game]
			return parse[api.Seat](r, r.request("match.join", `{"game": %q, "player": %q, "settings": {"options": %s}}`, game, player, options)).Match
		}
		match := ask("ann")
		if got := ask("troll"); got != match {
			r.Fatalf("%s: two players get %s and %s", game, match, got)
		}
		r.kick(match, "troll")
		elsewhere := ask("troll")
		if elsewhere == match {
			r.Fatalf("%s: the kicked player is back", game)
		}
		r.end(elsewhere)
		if game == "plaza" {
			r = r.failOver(match)
		}
		if ask("troll") == match {
			r.Errorf("%s: the kicked player is back at the second try", game)
		}
		r.join(match, "troll")
		if len(r.get(match).Players) != 2 {
			r.Errorf("%s: a backend cannot seat the player again", game)
		}
	}
}

// failOver stops a match's node, and returns a backend of the others once they list the match as theirs.
func (r *rig) failOver(id string) *rig {
	owner := r.get(id).Node
	var rest []*node.Node
	for _, n := range r.nodes {
		if n.Name() != owner {
			rest = append(rest, n)
		} else if err := n.Close(); err != nil {
			r.Fatal(err)
		}
	}
	r = newRig(r.T, dial(r.T, rest[0].NATSURL()), rest...)
	r.await("another node to run "+id, func() bool { return r.get(id).Node != owner })
	return r
}
