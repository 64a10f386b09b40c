//go:build browser

package browser

import (
	"encoding/hex"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

// slowTrace is where the newest slow command that has a trace leads, or empty.
const slowTrace = `document.querySelector('#slow [data-label="trace"] a')?.href ?? ""`

func (d *demo) linksAndTraces(t *testing.T) {
	tab := d.play(t, "name=Far&rtt=300&mode=trailing")
	inspector := d.open(t, d.Inspectors[1]+"#"+tab.info().Match)
	inspector.shows("#players tr", "UDP")
	inspector.until(`[...document.querySelectorAll("#players tr")].some(({ cells }) =>
		cells[0].textContent === "Far" && cells[2].textContent === "WebSocket" && parseFloat(cells[3].textContent) > 280)`)
	inspector.until(`((final, sealed, shown) => 0 < final && final <= sealed && sealed <= shown)
		(...["final", "sealed", "shown"].map((id) => +document.getElementById(id).textContent))`)
	var href string
	inspector.await("a slow command's link, and one that was rolled back", func() bool {
		tab.do("key", "press", "e")
		tab.do("key", "press", "ArrowLeft")
		href = eval[string](inspector, slowTrace)
		return href != "" && eval[bool](inspector, `document.querySelector(".rolled_back").textContent > 0`)
	})
	id, err := hex.DecodeString(strings.TrimPrefix(href, "http://127.0.0.1:16686/trace/"))
	if err != nil || len(id) != 16 {
		t.Fatalf("the link is %s", href)
	}
	inspector.await("the trace at the collector", func() bool { return d.traced(id) })
}

// inspectorsMainPath searches for a player, watches its match live and from the journal, and ends it.
func (d *demo) inspectorsMainPath(t *testing.T) {
	const match = "inspected"
	testkit.Await(t, "the node, which may have been killed", func() bool { return ready(d.Inspectors[0]) })
	nodetest.Insist(t, d.api.Create, api.Create{ID: match, Settings: api.Settings{Game: "arena", MinPlayers: new(0)}})
	d.udpBot(t, match)
	page := d.open(t, d.Inspectors[0])
	page.do("fill", "#find", "UDP")
	page.shows("#matches small", "udp")
	page.do("click", `#matches a[href="#`+match+`"]`)
	page.shows("#players tr", "UDP")
	page.drawsAvatars()
	page.seeks(20)
	page.do("click", "#end")
	page.shows("#question", "End "+match+"?")
	screenshot(page, "inspector-firefox")
	page.do("click", "#proceed")
	page.shows("#trouble", "an operator ended it")
	page.do("click", `#views a[href="#/store"]`)
	page.shows("#streams tr", "of 3 up")
}
