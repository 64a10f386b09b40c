//go:build linux

package tutorial

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/examples/kart/rules"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

// playInBrowser is set under the tag browser.
var playInBrowser func(r *reader, url string)

func TestItsCodeIsTheExamples(t *testing.T) {
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	for _, language := range []string{"go", "ts"} {
		files, err := filepath.Glob(filepath.Join(clone, "examples/kart/*/*."+language))
		must(t, err)
		var source strings.Builder
		for _, file := range files {
			source.WriteString(read(t, file))
		}
		quoted := blocks(t, language)
		if len(quoted) == 0 {
			t.Errorf("the tutorial has no %s", language)
		}
		for _, block := range quoted {
			if !strings.Contains(words(source.String()), words(block)) {
				t.Errorf("examples/kart does not have this:\n%s", block)
			}
		}
	}
}

// install stands in for the only commands that are not run: they would use the network, and replace
// files of the checkout that other tests are reading. It packs a copy, and links what npm would fetch.
const install = `
mkdir -p pack web/node_modules/{tickmesh,.bin}
cp -r "$CLONE"/web/{src,build.mjs,names.mjs,package.json,tsconfig.json} pack
ln -s "$CLONE"/web/node_modules pack/
(cd pack && tar -xzf "$(npm pack --silent)" --strip-components 1 -C ../web/node_modules/tickmesh)
ln -s "$CLONE"/web/node_modules/{@nats-io,@types} web/node_modules/
ln -s "$CLONE"/web/node_modules/.bin/esbuild web/node_modules/.bin/
cd web
node -e 'const all = ({ dependencies, devDependencies }) => ({ ...dependencies, ...devDependencies });
	const have = all(require(process.env.CLONE + "/web/package.json"));
	for (const [name, version] of Object.entries(all(require("./package.json")))) assert.equal(have[name], version, name)'
"$CLONE"/web/node_modules/.bin/tsc --strict --noEmit --skipLibCheck --module nodenext --target es2022 --types node *.ts
`

func TestItsCommandsWork(t *testing.T) {
	for _, program := range []string{"bash", "curl", "npm"} {
		if _, err := exec.LookPath(program); err != nil {
			clitest.Skip(t, err.Error())
		}
	}
	if _, err := os.Stat(filepath.Join(clone, "web/node_modules/@nats-io")); err != nil {
		clitest.Skip(t, "web/node_modules is missing or old: run npm ci in web")
	}
	r := newReader(t)
	startJaeger(r)
	r.run(r.next("go mod init"))
	r.says(r.run(r.next("lab")), `suits best`)
	r.says(r.run(r.next("serve")), `n\d +ready .* kart@2`)
	r.next("npm install")
	r.run(install)
	backend := r.run(r.next("backend.js"))
	r.says(backend, `name=ada`)
	site := r.local.Replace("http://127.0.0.1:8080")

	bob := r.join(site + "/join?name=bob")
	_, err := bob.Input(game.Controls{Data: []byte{1, 0}})
	must(t, err)
	r.says(backend, `#1 item "bob" (turbo|shell)`)
	r.says(r.run(r.next("/flag")), `"tick"`)
	r.says(backend, `#2 victory "bob" \n#3 ended`)

	// The next player gets a new race.
	if url := site + "/?name=ada"; playInBrowser != nil {
		playInBrowser(r, url)
		r.says(backend, `(?s)#1 item "ada".* victory "ada"`)
	} else if cy := r.join(site + "/join?name=cy"); cy.Info().Match == bob.Info().Match {
		t.Error("cy is in the race that has ended")
	}

	query := r.next("/api/traces")
	r.says(func() string { return r.run(query)() }, `downlink`)
	if len(r.left) > 0 {
		t.Errorf("nothing runs %q", r.left)
	}
}

func (r *reader) join(url string) *client.Client {
	var seat api.Seat
	// The backend passes on a refusal that a busy machine has caused.
	clitest.Eventually(r, "a seat from "+url, func() bool {
		reply, err := http.Post(url, "", nil)
		must(r, err)
		defer reply.Body.Close()
		return json.NewDecoder(reply.Body).Decode(&seat) == nil && len(seat.Token) > 0
	})
	c, err := client.Connect(r.Context(), seat.Token, client.Options{Games: []game.Game{rules.Game}})
	must(r, err)
	r.Cleanup(func() { _ = c.Close() })
	return c
}
