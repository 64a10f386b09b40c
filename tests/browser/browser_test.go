//go:build browser

// Package browser tests the pages and the WebSocket transport, in Chromium and Firefox, against real nodes.
// TICKMESH_CHROMIUM names the former, if it is not on the PATH as chromium.
package browser

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

func TestMain(m *testing.M) { os.Exit(clitest.Main(m)) }

// A browser is Chromium or Firefox, behind driver.mjs. One goroutine uses it at a time.
type browser struct {
	calls   *json.Encoder
	replies *json.Decoder
}

func launch(t testing.TB) *browser {
	t.Helper()
	return launchProgram(t, cmp.Or(os.Getenv("TICKMESH_CHROMIUM"), "chromium"))
}

// launchFirefox starts a browser that has neither phones nor the call "devtools".
func launchFirefox(t testing.TB) *browser {
	t.Helper()
	if _, err := exec.LookPath("firefox"); err == nil {
		return launchProgram(t, "firefox")
	}
	return launchProgram(t, "firefox-esr")
}

func launchProgram(t testing.TB, name string) *browser {
	t.Helper()
	program, err := exec.LookPath(name)
	if err == nil {
		_, err = exec.LookPath("node")
	}
	if err != nil {
		clitest.Skip(t, fmt.Sprintf("the test needs %s and Node: %v", name, err))
	}
	web, err := filepath.Abs("../../web")
	must(t, err)
	if _, err := os.Stat(filepath.Join(web, "node_modules", "playwright-core")); err != nil {
		clitest.Skip(t, "the test needs web/node_modules: run `npm ci` in web/")
	}
	driver := exec.Command("node", "driver.mjs", web, program)
	driver.Stderr, driver.WaitDelay = t.Output(), 5*time.Second
	in, err := driver.StdinPipe()
	must(t, err)
	out, err := driver.StdoutPipe()
	must(t, err)
	must(t, driver.Start())
	t.Cleanup(func() {
		in.Close()
		defer time.AfterFunc(testkit.Patience, func() { _ = driver.Process.Kill() }).Stop()
		_ = driver.Wait() // a failure has shown in a call
	})
	return &browser{json.NewEncoder(in), json.NewDecoder(out)}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (b *browser) call(t testing.TB, value any, call ...any) {
	t.Helper()
	reply := struct {
		Value any
		Error string
	}{Value: value}
	must(t, b.calls.Encode(call))
	must(t, b.replies.Decode(&reply))
	if reply.Error != "" {
		t.Fatalf("%.200v: %s", call, reply.Error)
	}
}

type tab struct {
	testing.TB
	browser *browser
	id      int
	fingers int // on the screen
}

// open opens a tab until the test ends. The page may throw nothing, and load only from its own origin.
func (b *browser) open(t testing.TB, url string) *tab { return b.openTab(t, url, true) }

func (b *browser) openTab(t testing.TB, url string, ours bool) *tab {
	t.Helper()
	return b.openOn(t, "desktop", url, ours)
}

func (b *browser) openOn(t testing.TB, device, url string, ours bool) *tab {
	t.Helper()
	tab := &tab{TB: t, browser: b}
	b.call(t, &tab.id, "open", url, device)
	t.Cleanup(func() {
		var seen struct{ Errors, Origins []string }
		b.call(t, &seen, "close", tab.id)
		if ours && (len(seen.Errors) > 0 || len(seen.Origins) != 1) {
			t.Errorf("%s loaded from %v, with the errors %q", url, seen.Origins, seen.Errors)
		}
	})
	return tab
}

// blank opens an empty page that is not tickmesh's, under a name for loopback.
func (b *browser) blank(t testing.TB, host string) *tab {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!doctype html><title>blank</title>") }))
	t.Cleanup(site.Close)
	return b.openTab(t, strings.Replace(site.URL, "127.0.0.1", host, 1), false)
}

func (t *tab) do(name string, args ...any) {
	t.Helper()
	t.browser.call(t, nil, append([]any{name, t.id}, args...)...)
}

// eval returns an expression's value. Its verbs are %s, and take the arguments as JSON.
func eval[T any](t *tab, expression string, args ...any) (value T) {
	t.Helper()
	var literals []any
	for _, arg := range args {
		literal, err := json.Marshal(arg)
		must(t, err)
		literals = append(literals, literal)
	}
	t.browser.call(t, &value, "eval", t.id, fmt.Sprintf(expression, literals...))
	return value
}

// until waits for an expression to be true.
func (t *tab) until(expression string, args ...any) {
	t.Helper()
	t.await(fmt.Sprint(expression, args), func() bool { return eval[bool](t, "!!("+expression+")", args...) })
}

func (t *tab) await(what string, holds func() bool) {
	t.Helper()
	for limit := time.Now().Add(testkit.Patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("gave up waiting for %s; the page says %q", what, eval[string](t, "document.body.innerText"))
		}
	}
}

func (t *tab) shows(selector, text string) {
	t.Helper()
	t.until("[...document.querySelectorAll(%s)].some((e) => e.checkVisibility() && e.textContent.includes(%s))", selector, text)
}
