//go:build linux && browser

package tutorial

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"

	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

// race is calls for tests/browser/driver.mjs. The page listens to the keys once it has drawn something.
const race = `node "$CLONE"/tests/browser/driver.mjs "$CLONE"/web %q <<'END'
["open", %q]
["eval", 0, "globalThis.until = async (holds) => { for (let i = 0; i < 1200 && !holds(); i++) await new Promise((go) => setTimeout(go, 50)); return holds() }; 0"]
["eval", 0, "until(() => new Uint32Array(document.querySelector('canvas').getContext('2d').getImageData(0, 0, 520, 520).data.buffer).includes(0xff00ff00) && 'the kart is drawn')"]
["key", 0, "down", "ArrowUp"]
["eval", 0, "until(() => document.body.innerText.includes('wins') && document.body.innerText)"]
["close", 0]
END`

func init() {
	playInBrowser = func(r *reader, url string) {
		chromium, err := exec.LookPath(cmp.Or(os.Getenv("TICKMESH_CHROMIUM"), "chromium"))
		if err != nil {
			clitest.Skip(r, err.Error())
		}
		output := r.run(fmt.Sprintf(race, chromium, url))
		r.says(output, `(?s)the kart is drawn.*ada wins!.*ada has a (turbo|shell).*"errors":\[\]`)
	}
}
