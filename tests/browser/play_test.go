//go:build browser

package browser

import (
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/protocol"
)

func (d *demo) oneMatch(t *testing.T) {
	ada, grace := d.play(t, "name=Ada"), d.play(t, "name=Grace&rtt=150&loss=5")
	began := ada.info()
	bot := d.udpBot(t, began.Match)
	// agree waits for new key events, and compares all that the three have had since the last joined.
	agree := func() {
		t.Helper()
		var lists [][]keyEvent
		var from, to uint64
		had := len(bot())
		ada.await("key events", func() bool {
			lists, from, to = [][]keyEvent{bot(), ada.keyEvents(), grace.keyEvents()}, 0, 1<<63
			for _, list := range lists {
				if len(list) == 0 {
					return false
				}
				from, to = max(from, list[0].Seq), min(to, list[len(list)-1].Seq)
			}
			return len(lists[0]) > had && to >= lists[0][had].Seq && to > from
		})
		for i, list := range lists {
			lists[i] = slices.DeleteFunc(slices.Clone(list), func(e keyEvent) bool { return e.Seq < from || e.Seq > to })
			if len(lists[i]) != int(to-from+1) || !slices.Equal(lists[i], lists[0]) {
				t.Fatalf("from %d to %d the bot has %v, and client %d has %v", from, to, lists[0], i, lists[i])
			}
		}
		t.Logf("all agree on key events %d to %d", from, to)
	}
	agree()

	eval[any](grace, `{ let last = performance.now(); globalThis.gap = 0; globalThis.before = playground.session;
		setInterval(() => { gap = Math.max(gap, performance.now() - last); last = performance.now(); }, 10); }`)
	grace.do("devtools", "Debugger.enable")
	grace.do("devtools", "Debugger.pause")
	time.Sleep(10*time.Second + 200*time.Millisecond) // this is the freeze, and waits for nothing
	grace.do("devtools", "Debugger.disable")
	thawed := time.Now()
	grace.until("gap > 5000")
	d.caughtUp(grace)
	t.Logf("frozen for %.0f ms, and caught up %v later", eval[float64](grace, "gap"), time.Since(thawed))
	grace.moves()
	agree()

	old := nodetest.Insist(t, d.api.Get, began.Match)
	survivor := slices.IndexFunc([]string{"node-1", "node-2"}, func(name string) bool { return name != old.Node })
	inspector := d.open(t, d.Inspectors[survivor]+"#"+began.Match)
	inspector.await("the owner in the inspector", func() bool { // a busy machine may change it meanwhile
		old = nodetest.Insist(t, d.api.Get, began.Match)
		return old.Node == eval[string](inspector, `document.querySelector("#owner")?.textContent ?? ""`)
	})
	eval[any](ada, `new MutationObserver(() => globalThis.refused ||= killed.textContent.startsWith("Nothing")).observe(killed, { childList: true })`)
	ada.do("dblclick", "#kill")
	ada.shows("#killed", " was killed. You played on at ")
	t.Log(eval[string](ada, `document.querySelector("#killed").textContent`))
	var now api.Match
	ada.await("a new owner in the inspector", func() bool {
		now = nodetest.Insist(t, d.api.Get, began.Match)
		return now.Epoch > old.Epoch && now.Node == eval[string](inspector, `document.querySelector("#owner").textContent`)
	})
	t.Logf("the match went from %s to %s", old.Node, now.Node)
	for _, tab := range []*tab{ada, grace} {
		d.caughtUp(tab)
		if i := tab.info(); i.Match != began.Match || protocol.Epoch(i.Epoch) <= old.Epoch || i.Desyncs > 0 {
			t.Errorf("after the kill a tab has %+v", i)
		}
	}
	ada.moves()
	agree()
	if !eval[bool](grace, "before === playground.session") {
		t.Error("the page had to join again, where its client should have gone on")
	}
	if eval[bool](ada, "globalThis.refused") {
		t.Error("the second click was sent, and refused")
	}
}

// caughtUp waits until a tab is within half a second of what the zone shows just after.
func (d *demo) caughtUp(t *tab) {
	t.Helper()
	t.await("the tab to catch up", func() bool {
		i := t.info()
		m := nodetest.Insist(t, d.api.Get, i.Match)
		return protocol.Epoch(i.Epoch) == m.Epoch && i.Shown+12 >= m.Shown
	})
}

// zoneShip is the player's ship as the zone has sent it.
const zoneShip = `playground.session?.eyes.entities().find((e) => e.avatar && e.owner === playground.session.seat.info().seat)`

// moves holds a key until the zone says that the ship has turned. It may be shot in between.
func (t *tab) moves() {
	t.Helper()
	t.do("key", "down", "ArrowLeft")
	t.until(`((was, is) => (globalThis.was = is) && was?.teleports === is.teleports && was.angle !== is.angle)(globalThis.was, structuredClone(` + zoneShip + `))`)
	t.do("key", "up", "ArrowLeft")
	eval[any](t, "delete globalThis.was")
}

// watchPress notes what the two frames after the next key press draw. The page asked for its frame
// first, so it has drawn when these callbacks run.
const watchPress = `addEventListener("keydown", async () => {
	const frame = () => new Promise(requestAnimationFrame), zone = () => structuredClone(` + zoneShip + `);
	const [from, zoneFrom] = [structuredClone(playground.own), zone()];
	await frame();
	await frame();
	const [to, zoneTo] = [playground.own, zone()];
	const still = (e) => e?.fields[0] > 0 && e.teleports === from?.state.teleports && !e.vel.x && !e.vel.y && Math.hypot(e.pos.x - from.x, e.pos.y - from.y) < 0.5;
	globalThis.press = { fair: !!to && still(zoneFrom) && still(zoneTo), x: to?.x - from?.x };
}, { once: true, capture: true }); delete globalThis.press`

func (d *demo) keyPress(t *testing.T) {
	for _, mode := range []string{"bucket", "timewarp", "trailing"} {
		t.Run(mode, func(t *testing.T) {
			tab := d.play(t, "name=Ada&rtt=200&jitter=0&loss=0&mode="+mode)
			tab.until("playground.session?.seat.info().rtt >= 195")
			// A press is fair if the ship was alive and at rest, and the zone's word on it has not changed
			// two frames later: only prediction can have moved it then. A machine that stalls can spoil a
			// press in other ways, so the test asks for a run of good ones and forgives what came before.
			run := 0
			tab.await("three presses in a row that move the ship", func() bool {
				tab.until(`((e) => e?.fields[0] > 0 && !e.vel.x && !e.vel.y && Math.hypot(e.pos.x - playground.own?.x, e.pos.y - playground.own?.y) < 0.25)(` + zoneShip + `)`)
				key, way := "d", 1.0
				if eval[float64](tab, "playground.own?.x ?? 0") > arena.Size/2 {
					key, way = "a", -1
				}
				eval[any](tab, watchPress)
				tab.do("key", "down", key)
				tab.until("globalThis.press")
				tab.do("key", "up", key)
				press := eval[struct {
					Fair bool
					X    float64
				}](tab, "press.fair ? press : {}")
				t.Logf("%+v", press)
				if press.X*way >= 1 {
					run++
				} else if press.Fair {
					run = 0
				}
				return run == 3
			})
		})
	}
}

func (d *demo) lockstepAndSpectators(t *testing.T) {
	tab := d.play(t, "name=Ada&mode=lockstep")
	match := tab.info().Match
	if m := nodetest.Insist(t, d.api.Get, match); m.Mode != "lockstep" || m.Replication != "inputs" {
		t.Fatalf("the match is %+v", m.Settings)
	}
	tab.moves()
	tab.shows("#confirm", " ms")
	if got := eval[string](tab, `document.querySelector("#corrections").textContent`); got != "–" {
		t.Errorf("nothing is predicted, and the page counts %q corrections", got)
	}

	tab.do("select", "#role", "5s")
	tab.until("playground.session && !playground.session.playing && playground.session.eyes.view().length >= 3")
	// While lockstep waits for a player, 5 s are fewer ticks.
	tab.await("a spectator who is kept 5 s behind to be over 2.5 s of ticks behind", func() bool {
		behind := tab.info().Shown
		return behind > 0 && nodetest.Insist(t, d.api.Get, match).Shown > behind+2500/40
	})
}

func (d *demo) nameOfHTML(t *testing.T) {
	const name = `<img id=made src=x onerror=alert(1)>&amp;`
	player := d.play(t, "name="+url.QueryEscape(name))
	inspector := d.open(t, d.Inspectors[0]+"#"+player.info().Match)
	for _, page := range []*tab{player, inspector} {
		page.shows("#players td", name)
		if eval[bool](page, `!!document.querySelector("#made")`) {
			t.Error("the name has made an element")
		}
	}
}
