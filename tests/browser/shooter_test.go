//go:build browser

package browser

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

// The page plays with the example's Go player and four idle ones, on the modules that its README builds and pushes.
func TestShooter(t *testing.T) {
	const project = "../../examples/shooter"
	b, dir := launch(t), t.TempDir()
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", dir, project+"/player").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	dev, url, nats := clitest.Dev(t, []string{"RESULTS=" + dir}, project)
	rules, movement := filepath.Join(dir, "shooter.wasm"), filepath.Join(dir, "client.wasm")
	clitest.Start(t, nil, "game", "build", project+"/rules", "-o", rules).Exits(0)
	clitest.Start(t, nil, "game", "build", project+"/rules", "-o", movement, "--var", "Client").Exits(0)
	clitest.Start(t, nil, "game", "check", rules, "--team", "1,2", "--join-data", "74616e6b", "--matches", "1", "--ticks", "100").Exits(0)
	clitest.Start(t, nil, "game", "push", rules, "--client", movement, "--server", nats).Exits(0)

	page := b.phone(t, url) // with a keyboard
	page.do("fill", "[name=player]", "ada")
	page.do("click", "#lobby button")
	page.shows("#status", "Waiting for five")
	player := clitest.StartProgram(t, filepath.Join(dir, "player"), []string{"XDG_CACHE_HOME=" + dir}, "-backend", url, "-name", "gopher")
	seats := make(chan api.Seat, 4)
	for _, name := range []string{"bob", "cy", "di", "ed"} {
		go func() {
			var seat api.Seat
			for seat.Token == nil && t.Context().Err() == nil {
				if reply, err := http.Post(fmt.Sprintf("%splay?hero=tank&player=%s&ticket=%[2]s", url, name), "", nil); err == nil {
					_ = json.NewDecoder(reply.Body).Decode(&seat) // there is none while the ticket waits
					reply.Body.Close()
				}
			}
			seats <- seat
		}()
	}
	for range cap(seats) {
		testkit.Await(t, "a seat", func() bool { return len(seats) > 0 })
		c, err := client.Connect(t.Context(), (<-seats).Token, client.Options{NoModules: true, RematchWait: testkit.Patience})
		must(t, err)
		t.Cleanup(func() { c.Close() })
	}
	page.shows("#status", "aims and fires")
	eval[bool](page, "import('./main.js').then((page) => !!(window.client = page.client))")
	page.shows("#score", "ammunition 4")

	// Only prediction draws the player ahead of the zone, and only with the level does that stop at the wall.
	eval[bool](page, `import("./draw.js").then(({ own }) => !!setInterval(() => {
		const me = own(client), zone = me && client.entities().find((e) => e.id === me.state.id);
		if (zone) Object.assign(window, { ahead: window.ahead || me.y < zone.pos.y, least: Math.min(window.least ?? 1e9, me.state.pos.y) });
	}, 5))`)
	page.do("key", "down", "KeyW")
	page.until("window.ahead && client.entities().some((e) => e.owner === client.info().seat && e.pos.y < 630)")
	page.do("fill", "[name=text]", "cover me")
	page.do("key", "press", "Enter")
	page.shows("#log", "ada: cover me")
	page.do("key", "up", "KeyW")
	if least, version := eval[int](page, "window.least"), eval[string](page, "client.info().version"); least < 550 || version != "1" {
		t.Errorf("in version %s the player has come to y = %d, and the wall stops it at 550", version, least)
	}
	page.fits()
	page.touch(page.at("[value=KeyS]", 0.5, 0.5), page.at("canvas", 0.5, 0.5))
	page.until("client.entities().some((e) => e.avatar && e.owner === client.info().seat && e.pos.y > 700)")
	page.touch()
	page.until("client.entities().some((e) => e.private?.[0] < 4)")
	screenshot(page, "shooter")

	reply, err := http.Post(url+"end?match="+eval[string](page, "client.info().match"), "", nil)
	must(t, err)
	reply.Body.Close()
	dev.Says("stored the result")
	player.Says("result")
	page.until("/wins|draw/.test(document.querySelector('#status').textContent)")
	page.do("click", "#rematch")
	page.shows("#status", "aims and fires")
	page.until("client.info().phase === 'running' && client.info().reconnects === 0")
}
