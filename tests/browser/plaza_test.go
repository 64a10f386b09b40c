//go:build browser

package browser

import (
	"slices"
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
)

func TestPlazaInThePlayground(t *testing.T) {
	d := &demo{browser: launch(t)}
	process := d.start(t)

	tab := d.play(t, "name=Ada&rtt=0&jitter=0&loss=0")
	tab.do("select", "#game", "plaza")
	tab.shows("#zone", "x1y1")
	tab.until("playground.own && playground.status?.match.players.length === 31")
	match := tab.info().Match
	zoneNamed := func(name string) api.ZoneStatus {
		zones := nodetest.Insist(t, d.api.Get, match).Zones
		return zones[slices.IndexFunc(zones, func(z api.ZoneStatus) bool { return z.Name == name })]
	}

	// An item never leaves its zone, so one in an area was sent by the zone of that area.
	const sees = `playground.session.eyes.view().some(({ x, y, state }) =>
		state.kind === %s && [%s].every(([x0, y0, x1, y1]) => x >= x0 && x < x1 && y >= y0 && y < y1))`
	home := zoneNamed("x1y1")
	// A busy machine can make a client change its gateway. A crossing must not, so one without is enough.
	const connections = "playground.session.seat.info().reconnects"
	tab.await("a crossing on one connection", func() bool {
		before := eval[int](tab, "(globalThis.first ??= playground.session, "+connections+")")
		key, from := "KeyD", eval[string](tab, "playground.session.seat.info().zone")
		if from != home.Name {
			key = "KeyA"
		}
		// The key is let go inside the page, before the walk can reach a second border.
		tab.do("key", "down", key)
		eval[any](tab, `new Promise((done) => { const from = %s, poll = setInterval(() => {
			if (first.seat.info().zone !== from) done(clearInterval(poll), dispatchEvent(new Event("blur")));
		}, 20); setTimeout(done, 30_000) })`, from)
		tab.do("key", "up", key)
		return eval[bool](tab, `playground.session === first && first.seat.info().zone === "x2y1" && `+connections+" === %s", before)
	})
	tab.shows("#zone", "x2y1")
	tab.until(sees, plaza.KindItem, home.Area)
	tab.await("the cluster to agree", func() bool {
		return slices.ContainsFunc(nodetest.Insist(t, d.api.Get, match).Players, func(p api.Player) bool { return p.Player == "Ada" && p.Zone == "x2y1" })
	})

	// A busy machine can move the zone at any time, so the node that is killed is known only afterwards.
	var doomed api.ZoneStatus
	tab.await("the page to name the zone's node", func() bool {
		doomed = zoneNamed("x2y1")
		return doomed.Node != "" && eval[bool](tab, `[...document.querySelectorAll("#zones .you")].some((e) => e.textContent.includes(%s))`, doomed.Node)
	})
	tab.do("click", "#kill")
	process.Says(", which ran x2y1")
	tab.await("the zone's takeover", func() bool { return zoneNamed("x2y1").Epoch > doomed.Epoch })
	tab.shows("#killed", "You played on")

	tab.do("click", "#duel")
	tab.shows("#where", "timewarp, 20 ms")
	tab.shows("#duel", "Go back")
	tab.do("click", "#duel")
	tab.shows("#zone", game.MainZone)
	tab.until("playground.own && playground.session === first")
}

func TestThePagesMeasuresArePlazas(t *testing.T) {
	tab := launch(t).blank(t, "127.0.0.1")
	tab.do("load", "pages/playground/plaza.ts", "plaza")
	want := [3]int32{plaza.Game.Interest.Near, plaza.Game.Interest.Far, plaza.MaxBag}
	if got := eval[[3]int32](tab, "[plaza.NEAR, plaza.FAR, plaza.BAG]"); got != want {
		t.Errorf("the page's measures are %v, and the game's %v", got, want)
	}
}
