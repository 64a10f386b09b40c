//go:build browser

package browser

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

func TestTheLabsReport(t *testing.T) {
	t.Parallel()
	b, dir := launch(t), t.TempDir()
	for name, flags := range map[string][]string{
		"mesh":  {"--topology", "mesh", "--link", "rtt=60ms,jitter=5ms,loss=1%"},
		"drops": {"--mode", "bucket", "--late", "drop", "--playout", "40ms", "--link", "rtt=200ms"},
	} {
		clitest.Start(t, nil, append([]string{"lab", "--players", "2", "--duration", "2s", "--report", filepath.Join(dir, name+".html")}, flags...)...).Exits(0)
	}
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	t.Cleanup(server.Close)
	for device, open := range map[string]func(testing.TB, string) *tab{"desktop": b.open, "phone": b.phone} {
		page := open(t, server.URL+"/mesh.html")
		page.onScreen(".advice li")
		page.fits()
		page.shows(".advice", "With the mesh")
		page.shows(".settings", "between mates")
		page.shows("th", "lockstep, mesh")
		page.shows("svg", "Remote latency with the mesh")
		wholeScreenshot(page, "lab-mesh-"+device)
		// Every text of a plot lies within it, and is large enough to read.
		if bad := eval[[]string](page, `[...document.querySelectorAll("svg text")].filter((text) => {
			const box = text.getBoundingClientRect(), plot = text.closest("svg").getBoundingClientRect();
			return box.left < plot.left || box.right > plot.right || box.top < plot.top || box.bottom > plot.bottom ||
				parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a < 10 && !text.hasAttribute("transform");
		}).map((text) => text.textContent)`); len(bad) > 0 {
			t.Errorf("on a %s, these are cut off or too small: %q", device, bad)
		}
		// The last scheme's figures can be seen beside their names.
		eval[bool](page, `(document.querySelector("tr:last-child td:last-child").scrollIntoView({ block: "center", inline: "end" }), true)`)
		page.onScreen("tr:last-child td:last-child")
		page.onScreen("tr:last-child th")

		page = open(t, server.URL+"/drops.html")
		page.onScreen(".warning")
		page.fits()
		page.shows(".warning", "No scheme")
		page.shows(".settings", "late drop")
		if remote := eval[string](page, `[...document.querySelectorAll("tr")].find((row) => row.innerText.startsWith("remote")).cells[1].innerText`); remote != "-" {
			t.Errorf("with no command executed, remote is %q", remote)
		}
		wholeScreenshot(page, "lab-drops-"+device)
	}
}
