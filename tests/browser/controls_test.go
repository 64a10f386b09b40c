//go:build browser

package browser

import (
	"strings"
	"testing"
)

// ownBullet is true while the zone shows a bullet of the player's.
const ownBullet = `playground.session?.eyes.entities().some((e) => e.kind === 2 && e.owner === playground.session.seat.info().seat)`

func (t *tab) fires() {
	t.Helper()
	t.until("playground.session && !" + ownBullet)
	t.do("key", "down", "Space")
	t.until(ownBullet)
	t.do("key", "up", "Space")
}

// has waits until the address, the controls and what is in force all say the same.
func (t *tab) has(mode string, rtt int, loss float64) {
	t.Helper()
	t.until(`((mode, rtt, loss, $ = (s) => document.querySelector(s), query = new URLSearchParams(location.search)) =>
		globalThis.playground?.session?.seat.info().mode === mode && $("#modes :checked").value === mode && query.get("mode") === mode &&
		playground.shape.rtt === rtt && +$("#rtt").value === rtt && $("#rtt-value").textContent === rtt + " ms" && +query.get("rtt") === rtt &&
		playground.shape.loss === loss / 100 && +$("#loss").value === loss && +query.get("loss") === loss)(%s, %s, %s)`, mode, rtt, loss)
}

func (d *demo) controlsAndAddress(t *testing.T) {
	tab := d.play(t, "name=Ida&rtt=120ms&loss=5%")
	tab.has("timewarp", 120, 5)
	for _, part := range []string{"#arena", "#legend", "#kill", "#killed"} {
		tab.onScreen(part)
	}

	tab.do("click", "label:has([value=bucket])")
	tab.do("key", "press", "ArrowRight") // at once, while the page is between two matches
	tab.has("bucket", 120, 5)
	tab.moves()
	tab.fires()
	tab.do("click", "#rtt")
	rtt := eval[int](tab, "playground.shape.rtt")
	if rtt < 240 || rtt > 260 {
		t.Fatalf("the middle of the slider is %d ms", rtt)
	}
	eval[bool](tab, "!!(globalThis.before = playground.session)")
	tab.moves()
	tab.fires()
	tab.has("bucket", rtt, 5)
	screenshot(tab, t.Name()[strings.LastIndex(t.Name(), "/")+1:])

	// Somebody without a mouse still works the controls.
	tab.await("the slider's turn", func() bool {
		tab.do("key", "press", "Shift+Tab")
		return eval[bool](tab, `document.activeElement.id === "loss"`)
	})
	tab.do("key", "press", "ArrowRight")
	tab.do("key", "press", "ArrowRight")
	tab.has("bucket", rtt, 5.2)
	tab.do("key", "press", "Escape")
	tab.moves()

	eval[any](tab, "history.back()")
	tab.has("bucket", rtt, 5)
	if !eval[bool](tab, "playground.session === before") {
		t.Error("a change of the link has cost the seat")
	}
	tab.do("reload")
	tab.has("bucket", rtt, 5)
	eval[any](tab, "history.back()")
	tab.has("bucket", 120, 5)
	eval[any](tab, "history.back()")
	tab.has("timewarp", 120, 5)
	tab.shows("#players .you", "Ida")

	// Back from another page, a browser may put values of its own into the controls.
	tab.do("click", "label:has([value=trailing])")
	tab.do("goto", d.Playground+"?rtt=fast&loss=90&lag=1&mode=chess")
	tab.has("timewarp", 60, 30)
	for _, part := range []string{"rtt=fast", "loss=90", "lag=1", "mode=chess"} {
		tab.shows("#problems", part)
	}
	tab.do("back")
	tab.has("trailing", 120, 5)
}

// says fails the test unless the page shows each of some texts, and none of some others.
func (t *tab) says(all []string, none ...string) {
	t.Helper()
	for _, part := range all {
		t.until("document.body.innerText.includes(%s)", part)
	}
	text := strings.ToLower(eval[string](t, "document.body.innerText"))
	for _, part := range none {
		if strings.Contains(text, strings.ToLower(part)) {
			t.Errorf("the page says %q, in %q", part, text)
		}
	}
}

func (d *demo) onAPhone(t *testing.T) {
	tab := d.phone(t, d.Playground+"?name=Mo&rtt=0&jitter=0&loss=0")
	tab.until("globalThis.playground?.own")
	tab.says([]string{"move", "aim, fire", "you, as the zone last said"}, "mouse", "space")
	for _, size := range [][2]int{{320, 568}, {667, 375}, {375, 667}} {
		tab.do("resize", size[0], size[1])
		tab.fits()
		for _, part := range []string{"#arena", "#move", "#aim", "#buttons"} {
			tab.onScreen(part)
		}
		if size[0] > size[1] {
			screenshot(tab, "phone on its side")
		}
	}
	tab.onScreen("#legend")

	// One thumb goes left or right, while the other fires upwards.
	const ship = zoneShip + " ?? { vel: {} }"
	tab.await("the ship to follow two thumbs", func() bool {
		way := eval[float64](tab, "playground.own?.x > 10240 ? -1 : 1")
		tab.touch(tab.at("#move", 0.5+0.4*way, 0.5), tab.at("#aim", 0.5, 0.1))
		return eval[bool](tab, "((e) => e.vel.x * %s > 100 && Math.abs(e.angle - 0x4000) < 0x800)("+ship+") && "+ownBullet, way)
	})
	screenshot(tab, "phone")
	tab.touch()
	tab.until("((e) => e.vel.x === 0 && e.vel.y === 0)(" + ship + ") && !" + ownBullet)
	if scrolled := eval[float64](tab, "scrollY"); scrolled != 0 {
		t.Errorf("the sticks have scrolled the page by %v", scrolled)
	}

	eval[any](tab, "globalThis.commands = 0, playground.session.seat.command = () => commands++, 0")
	tab.do("tap", "#buttons .for-arena")
	tab.do("tap", "#buttons .for-arena")
	tab.until("commands === 2")
	tab.do("tap", "label:has([value=bucket])")
	tab.has("bucket", 0, 0)
	wholeScreenshot(tab, "phone, whole")

	tab.do("select", "#role", "0s")
	tab.watches()
}

// watches checks the page of a spectator.
func (t *tab) watches() {
	t.Helper()
	t.until("globalThis.playground?.session && !playground.session.playing && playground.session.eyes.view().length > 0 && playground.status.match")
	t.says([]string{"You are watching"}, "move", "fire", "what you feel", "you, ", "your zone", "yours", "you carry", "you walk", "go to the duel")
	if eval[bool](t, `!!playground.own || document.querySelector("#name").checkVisibility()`) {
		t.Error("a spectator has a ship, or a name")
	}
}

// spectatorKills leaves a node down.
func (d *demo) spectatorKills(t *testing.T) {
	tab := d.open(t, d.Playground+"?watch=0s")
	tab.watches()
	tab.do("dblclick", "#kill") // which waits until the button is enabled again
	tab.shows("#killed", " was killed. The match went on at ")
	tab.shows("#nodes", "down")
	screenshot(tab, "spectator")
}
