//go:build browser

package browser

import (
	"math"
	"slices"
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

// plazaOnAPhone needs a demo that was started with --game plaza.
func (d *demo) plazaOnAPhone(t *testing.T) {
	tab := d.phone(t, d.Playground)
	tab.until(`globalThis.playground?.own && playground.session.seat.info().game === "plaza" && playground.status.match`)
	tab.fits()
	for _, part := range []string{"#arena", "#move", "#buttons", "#legend"} {
		tab.onScreen(part)
	}
	nodetest.Insist(t, d.api.Drain, "node-3")
	tab.shows("#nodes", "node-3down")

	const items = "playground.session?.eyes.view().filter((e) => e.state.kind === 2)"
	tab.until(items + ".length > 20")
	if eval[bool](tab, items+".some((e) => [e.x, e.y].some((at) => (at / 1024 + 1.5) %% 24 < 2.99))") {
		t.Error("an item lies within 1.5 m of a border, where a player of another zone can reach it")
	}
	tab.await("the thumb to lead to an item", func() bool {
		to := eval[float64](tab, `((me, far = (e) => Math.hypot(e.x - me.x, e.y - me.y), [e] = me ? `+items+`.sort((a, b) => far(a) - far(b)) : []) =>
			e ? Math.atan2(e.y - me.y, e.x - me.x) : 0)(playground.own)`)
		tab.touch(tab.at("#move", 0.5+0.3*math.Cos(to), 0.5-0.3*math.Sin(to)))
		return eval[bool](tab, "playground.own?.state.fields[%s] > 0", plaza.FieldItems)
	})
	tab.touch()
	screenshot(tab, "phone in plaza")
	tab.do("tap", "#buttons [value=KeyQ]")
	tab.shows("#zone", "duel")
	tab.do("select", "#role", "0s")
	tab.watches()
	wholeScreenshot(tab, "phone watching plaza")
}

func (d *demo) plaza(t *testing.T, process *clitest.Process) {
	tab := d.play(t, "game=arena&name=Ada&rtt=0&jitter=0&loss=0")
	tab.do("select", "#game", "plaza")
	tab.shows("#zone", "x1y1")
	tab.do("reload")
	tab.shows("#zone", "x1y1")
	tab.until("playground.own && playground.status.match?.players.length >= 31")
	tab.until(`!document.querySelector("#kill").disabled`) // the node that has ended is back
	tab.onScreen("#killed")
	screenshot(tab, "plaza")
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

	tab.do("dblclick", "#duel")
	tab.shows("#where", "timewarp, 20 ms")
	tab.shows("#duel", "Go back")
	tab.do("click", "#duel")
	tab.shows("#zone", game.MainZone)
	tab.until("playground.own && playground.session === first")
}

func (d *demo) plazasMeasures(t *testing.T) {
	tab := d.blank(t, "127.0.0.1")
	tab.do("load", "pages/playground/plaza.ts", "plaza")
	want := [3]int32{plaza.V2.Interest.Near, plaza.V2.Interest.Far, plaza.MaxBag}
	if got := eval[[3]int32](tab, "[plaza.NEAR, plaza.FAR, plaza.BAG]"); got != want {
		t.Errorf("the page's measures are %v, and the game's %v", got, want)
	}
}
