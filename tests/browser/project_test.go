//go:build browser

package browser

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

// tomato is the pixel of another player on the starter's page.
const tomato uint32 = 0xff4763ff

// ownX is how far to the right the starter's page draws its own player, which is lime, or -1.
const ownX = `(() => {
	const pixels = new Uint32Array(document.querySelector("canvas").getContext("2d").getImageData(0, 0, 800, 600).data.buffer);
	return pixels.reduce((most, pixel, i) => pixel === 0xff00ff00 ? Math.max(most, i %% 800) : most, -1);
})()`

// Each starter's rules, with an edit that narrows the field and one that makes them panic.
var starters = map[string]struct {
	file          string
	narrow, crash []string
}{
	"go":   {"rules.go", []string{"= 800,", "= 200,"}, []string{"p.Score++", `panic("no coins")`, "= 30\n", "= 3000\n"}},
	"rust": {"src/lib.rs", []string{"= 800;", "= 200;"}, []string{"player.score += 1", `panic!("no coins")`, "= 30;", "= 3000;"}},
	"c":    {"rules.c", []string{"= 800,", "= 200,"}, []string{"p->score++", `tm_panic("no coins")`}},
}

func TestANewcomerFollowsTheREADME(t *testing.T) {
	readme, err := os.ReadFile("../../README.md")
	must(t, err)
	commands := regexp.MustCompile("\ngo -C \\S+ install ./cmd/tickmesh.*\ntickmesh (new \\S+) --lang go .*\ntickmesh dev (\\S+) .*\n```").FindStringSubmatch(string(readme))
	if commands == nil {
		t.Fatal("the README does not have the three commands")
	}
	b := launch(t)
	for language, edit := range starters {
		t.Run(language, func(t *testing.T) {
			t.Chdir(t.TempDir())
			clitest.Start(t, nil, append(strings.Fields(commands[1]), "--lang", language)...).Exits(0)
			dev, url, nats := clitest.Dev(t, nil, commands[2])
			if strings.Contains(dev.Stderr(), "the backend cannot run") {
				clitest.Skip(t, dev.Stderr())
			}
			rules := filepath.Join(commands[2], "rules", edit.file)
			page := b.openTab(t, url, false)
			page.shows("#status", "Collect ten coins")
			page.do("key", "down", "ArrowRight")
			page.until(ownX + " === 799")
			screenshot(page, language)
			eval[bool](page, "window.same = true")

			clitest.Edit(t, rules, edit.narrow...)
			dev.Says("matches upgraded: 1, ended: 0")
			page.until("Math.abs(" + ownX + " - 220) < 3 && window.same")
			if language == "c" { // the quickest to build
				t.Run("a phone, and a page that is refused", func(t *testing.T) {
					phone := b.phone(t, url)
					phone.shows("#status", "Collect ten coins")
					phone.fits()
					for key, x := range map[string]int{"ArrowLeft": 20, "ArrowRight": 220} {
						phone.touch(phone.at("[value="+key+"]", 0.5, 0.5))
						phone.until("Math.abs("+ownX+" - %s) < 3", x)
						phone.touch()
					}
					screenshot(phone, "starter on a phone")
					eval[any](phone, `sessionStorage.player = ""`)
					phone.do("reload")
					phone.says([]string{"Cannot join: ", "player"}, "Uncaught", "{")
				})
				t.Run("the backend alone seats a second player in the upgraded match", func(t *testing.T) {
					port := fmt.Sprint(testkit.FreePort(t))
					clitest.StartProgram(t, "node", []string{"PORT=" + port, "NATS_URL=" + nats}, filepath.Join(commands[2], "backend", "main.js")).Says("listening")
					b.openTab(t, "http://127.0.0.1:"+port, false).until("new Uint32Array(document.querySelector('canvas').getContext('2d').getImageData(0, 0, 800, 600).data.buffer).includes(%s)", tomato)
				})
				keepEditing(page, dev, commands[2])
			}
			clitest.Edit(t, rules, edit.crash...)
			page.do("wait", "document.querySelector('#tickmesh-problems')?.textContent.includes('no coins')")
		})
	}
}

// keepEditing goes through the edits whose handling does not depend on the language.
func keepEditing(page *tab, dev *clitest.Process, project string) {
	rules := filepath.Join(project, "rules", "rules.c")
	clitest.Edit(page, rules, "= 200,", "= oops,")
	page.shows("#tickmesh-problems", "oops")
	page.do("key", "up", "ArrowRight")
	page.do("key", "down", "ArrowLeft")
	page.until("Math.abs(" + ownX + " - 20) < 3 && window.same")
	page.do("key", "up", "ArrowLeft")

	clitest.Edit(page, rules, "= oops,", "= 200,", "tm_rand rand;", "tm_rand rand, bonus;")
	dev.Says("matches upgraded: 0, ended: 1")
	page.do("wait", "!window.same && document.querySelector('#tickmesh-problems')?.hidden")
	page.until(ownX + " >= 0")

	clitest.Edit(page, filepath.Join(project, "web", "main.js"), "Collect ten", "Gather ten")
	page.do("wait", "document.querySelector('#status')?.textContent.includes('Gather ten coins')")

	clitest.Edit(page, rules, "REACH = 30", "REACH = 3000")
	page.shows("#status", "You win!")
	dev.Says("wins the match")
}

func TestSoccer(t *testing.T) {
	b := launch(t)
	_, url, _ := clitest.Dev(t, nil, "../../examples/soccer")
	file := filepath.Join(t.TempDir(), "soccer.wasm")
	clitest.Start(t, nil, "game", "build", "../../examples/soccer/rules", "-o", file).Exits(0)
	clitest.Start(t, nil, "game", "check", file).Exits(0)

	join := func(page *tab) *tab {
		page.shows("#status", "Your player has a ring")
		page.fits()
		eval[bool](page, "import('./main.js').then((page) => !!(window.client = page.client))")
		page.until("client.view().length > 5")
		return page
	}
	red, blue := join(b.open(t, url+"?rtt=100ms")), join(b.phone(t, url))
	red.until("client.info().rtt >= 95")
	// Blue steps aside, and red runs at the ball with the button down, which kicks it straight at the goal.
	blue.touch(blue.at("[value=ArrowDown]", 0.5, 0.5))
	red.until("client.view().some((e) => e.state.owner === 1 && e.y > 2000)")
	blue.touch()
	red.do("key", "down", "Space")
	red.do("key", "down", "ArrowRight")
	red.shows("#status", "Goal for red!")
	red.do("key", "up", "ArrowRight")
	blue.shows("#status", "Goal for red!")
	screenshot(red, "soccer")
	screenshot(blue, "soccer on a phone")
	for _, page := range []*tab{red, blue} {
		page.until("/^[1-5] : 0$/.test(document.querySelector('#score').textContent)")
		checked := eval[int](page, "client.info().hashesChecked")
		page.until("client.info().hashesChecked > %s", checked+1)
		info := eval[struct {
			Mode, Replication  string
			Rollbacks, Desyncs int
		}](page, "client.info()")
		if info.Mode != "timewarp" || info.Replication != "inputs" || info.Rollbacks == 0 || info.Desyncs > 0 {
			t.Errorf("the client says %+v", info)
		}
	}
}
