//go:build browser

package browser

import (
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tickmesh/tickmesh/examples/kart/rules"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

// colours is the set of the pixels of the page's canvas, as ABGR.
const colours = `((c) => new Set(new Uint32Array(c.getContext("2d").getImageData(0, 0, c.width, c.height).data.buffer)))(document.querySelector("canvas"))`

const lime, white uint32 = 0xff00ff00, 0xffffffff

// This runs the page and the backend of examples/kart on one node. tests/tutorial follows the tutorial's own commands.
func TestTheKartPage(t *testing.T) {
	t.Parallel()
	b := launch(t)
	web, err := filepath.Abs("../../web")
	must(t, err)
	source, dir := filepath.Join(web, "../examples/kart/web"), t.TempDir()
	for _, args := range [][]string{{"page.ts", "--bundle", "--format=esm", "--alias:tickmesh=" + web + "/src/index.ts"}, {"backend.ts"}} {
		build := exec.Command(filepath.Join(web, "node_modules/.bin/esbuild"), append(args, "--outdir="+dir+"/dist", "--log-level=warning")...)
		build.Dir, build.Stderr = source, t.Output()
		must(t, build.Run())
	}
	for _, file := range []string{source + "/index.html", source + "/package.json", web + "/node_modules"} {
		must(t, os.Symlink(file, filepath.Join(dir, filepath.Base(file))))
	}

	config := node.Config{Name: "n1", Data: t.TempDir(), NATSPort: testkit.FreePort(t), Log: slog.New(slog.DiscardHandler)}
	start := func() *node.Node {
		n, err := node.Start(t.Context(), config, []game.Game{rules.Game})
		must(t, err)
		t.Cleanup(func() { _ = n.Close() })
		return n
	}
	port := fmt.Sprint(testkit.FreePort(t))
	url, env := "http://127.0.0.1:"+port+"/", []string{"PORT=" + port, "LAPS=2", fmt.Sprint("NATS=127.0.0.1:", config.NATSPort)}
	backend := func() *clitest.Process { // it reads its files from the working directory
		return clitest.StartProgram(t, "node", env, "--eval", "process.chdir(process.argv[1]); import(url.pathToFileURL('dist/backend.js'))", dir)
	}
	backend().Exits(1).Says("Start the cluster first")
	n := start()
	backend().Says(url)

	must(t, n.Close())
	guest := b.phone(t, url)
	guest.says([]string{"Cannot join: the cluster does not answer"}, "Error")
	start()
	guest.says([]string{"guest-", "lap 1 of 2, place 1 of 1", "Drive"}, "space")
	ada := b.open(t, url+"?name=ada")
	ada.says([]string{"ada: lap 1 of 2, place 1 of 2", "space"}, "Left\n")
	for _, page := range []*tab{guest, ada} {
		page.fits()
		page.until("[%s, %s, %s].every((pixel, _, __, all = "+colours+") => all.has(pixel))", lime, tomato, white)
	}
	screenshot(ada, "kart")

	// A key that is down when the window loses the focus sends no keyup.
	eval[any](ada, `addEventListener("keydown", () => setTimeout(() => dispatchEvent(new Event("blur")), 200))`)
	ada.do("key", "down", "ArrowUp")
	guest.shows("#status", "place 2 of 2")
	guest.onScreen("button[value=ArrowUp]")
	guest.touch(guest.at("button[value=ArrowUp]", 0.5, 0.5))
	guest.shows("#status", "lap 2 of 2, place 1 of 2")
	screenshot(guest, "kart on a phone")
	ada.until(`/^guest-\d+ wins!/.test(document.querySelector("#status").textContent)`)
}
