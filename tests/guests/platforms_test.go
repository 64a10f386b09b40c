//go:build platforms && linux && amd64

package guests

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/wasm"
	"github.com/tickmesh/tickmesh/internal/wasm/abi"
	"github.com/tickmesh/tickmesh/internal/wasm/toolchain"
)

var ticks = flag.Int("ticks", 10_000, "the length of the match that every platform plays")

// examples has each module's folder and options.
var examples = map[string][2]string{
	"arena-go":   {"game/arena", `{"frags": 0}`},
	"arena-c":    {"examples/arena/c", `{"frags": 0}`},
	"arena-rust": {"examples/arena/rust", `{"frags": 0}`},
	"soccer":     {"examples/soccer/rules", `{"goals": 0}`},
}

// moreExamples are played too, unless the run is short.
var moreExamples = map[string][2]string{
	"shooter":      {"examples/shooter/rules", `{"seconds": 600}`},
	"kart":         {"examples/kart/rules", `{"laps": 1000}`},
	"starter-go":   {"examples/starter/go"},
	"starter-c":    {"examples/starter/c"},
	"starter-rust": {"examples/starter/rust"},
}

// matchOf returns the setup and the steps of an example's match, with the players that the game has room for.
func matchOf(t *testing.T, name string, file []byte) []byte {
	module, err := wasm.Compile(file)
	must(t, err)
	g, setup := module.Game(), game.Setup{Seed: 1, Tick: 20 * time.Millisecond, Options: []byte(examples[name][1])}
	if name == "shooter" {
		setup.Tick = 40 * time.Millisecond
	}
	prepared, err := g.Prepare(setup)
	must(t, err)
	match := abi.Writer{}.Bytes(abi.Writer{}.Setup(prepared.Setup))
	out := func(s game.Seat) bool { return g.MaxPlayers > 0 && int(s) >= g.MaxPlayers }
	for _, step := range script(1, *ticks) {
		step.Leaves = slices.DeleteFunc(step.Leaves, out)
		step.Joins = slices.DeleteFunc(step.Joins, func(j game.Join) bool { return out(j.Seat) })
		step.Inputs = slices.DeleteFunc(step.Inputs, func(i game.Input) bool { return out(i.Seat) })
		step.Commands = slices.DeleteFunc(step.Commands, func(c game.Command) bool { return out(c.Seat) })
		match = match.Bytes(abi.Writer{}.Step(&step))
	}
	return match
}

func TestPlatformsGiveTheSameHashes(t *testing.T) {
	if !testing.Short() {
		maps.Copy(examples, moreExamples)
	}
	dir, query := t.TempDir(), "?"
	for name, example := range examples {
		file, err := toolchain.Build(t.Context(), "../../"+example[0], toolchain.Options{})
		if errors.Is(err, toolchain.ErrMissing) {
			clitest.Skip(t, err.Error())
		}
		must(t, err)
		sandboxed, err := wasm.Sandbox(file)
		must(t, err)
		match := matchOf(t, name, file)
		for extension, content := range map[string][]byte{".wasm": file, ".sandboxed": sandboxed, ".match": match} {
			must(t, os.WriteFile(filepath.Join(dir, name+extension), content, 0o600))
		}
		query += "&module=" + name
	}
	want := onWazero(t, dir, "amd64")
	for name, hashes := range want {
		if distinct := len(slices.Compact(slices.Sorted(slices.Values(hashes)))); len(hashes) != *ticks || distinct < *ticks*9/10 {
			t.Fatalf("%s gives %d hashes, of which %d differ", name, len(hashes), distinct)
		}
		t.Logf("%s: %08x at tick %d", name, hashes[*ticks-1], *ticks)
	}
	if !slices.Equal(want["arena-go"], want["arena-c"]) || !slices.Equal(want["arena-go"], want["arena-rust"]) {
		t.Error("the three arenas differ")
	}
	for platform, play := range map[string]func(*testing.T) map[string][]uint32{
		"arm64":    func(t *testing.T) map[string][]uint32 { return onWazero(t, dir, "arm64", need(t, "qemu-aarch64")) },
		"chromium": func(t *testing.T) map[string][]uint32 { return inBrowser(t, dir, query, chromium) },
		"firefox":  func(t *testing.T) map[string][]uint32 { return inBrowser(t, dir, query, firefox) },
	} {
		t.Run(platform, func(t *testing.T) {
			t.Parallel()
			got := play(t)
			for name, hashes := range want {
				if testing.Short() && platform == "arm64" && name == "arena-go" {
					continue
				}
				for i, hash := range hashes {
					if i >= len(got[name]) || got[name][i] != hash {
						t.Errorf("%s differs from amd64 from tick %d on", name, i+1)
						break
					}
				}
			}
		})
	}
}

func need(t *testing.T, names ...string) string {
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	clitest.Skip(t, "the test needs "+names[len(names)-1])
	return ""
}

func onWazero(t *testing.T, dir, arch string, emulator ...string) map[string][]uint32 {
	program := filepath.Join(dir, arch)
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", program, "./hashes")
	if arch != "amd64" { // with the flags of tools/dist, whose packages are then in the cache
		build.Args, build.Env = slices.Insert(build.Args, 2, "-trimpath"), append(os.Environ(), "GOARCH="+arch, "CGO_ENABLED=0")
	}
	build.Stderr = t.Output()
	must(t, build.Run())
	results := map[string][]uint32{}
	for name := range examples {
		if testing.Short() && emulator != nil && name == "arena-go" { // it has no floats, and is slow to compile
			continue
		}
		args := slices.Concat(emulator, []string{program, name + ".wasm", name + ".match"})
		play := exec.CommandContext(t.Context(), args[0], args[1:]...)
		play.Dir, play.Stderr, play.Env = dir, t.Output(), append(os.Environ(), "GOGC=400")
		out, err := play.Output()
		must(t, err)
		var hashes []uint32
		must(t, json.Unmarshal(out, &hashes))
		results[name] = hashes
		t.Logf("%s on %s: %.1f s of CPU", name, arch, play.ProcessState.UserTime().Seconds())
	}
	return results
}

// Both browsers get the test's server as their proxy, so that their own requests stay on this machine.

func chromium(t *testing.T, profile, server string) []string {
	args := []string{need(t, os.Getenv("TICKMESH_CHROMIUM"), "chromium"), "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--user-data-dir=" + profile,
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--proxy-server=" + server, "--remote-debugging-port=0"}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	return args
}

func firefox(t *testing.T, profile, server string) []string {
	host, port, _ := strings.Cut(server, ":")
	var settings []byte
	for name, value := range map[string]string{"proxy.type": "1", "proxy.http": `"` + host + `"`, "proxy.http_port": port,
		"proxy.ssl": `"` + host + `"`, "proxy.ssl_port": port, "proxy.failover_direct": "false", "proxy.allow_bypass": "false",
		"dns.disabled": "true", "trr.mode": "5", "captive-portal-service.enabled": "false", "connectivity-service.enabled": "false"} {
		settings = fmt.Appendf(settings, "user_pref(\"network.%s\", %s);\n", name, value)
	}
	must(t, os.WriteFile(filepath.Join(profile, "user.js"), settings, 0o600))
	return []string{need(t, "firefox-esr", "firefox"), "--headless", "--no-remote", "--profile", profile}
}

func inBrowser(t *testing.T, dir, query string, browser func(t *testing.T, profile, server string) []string) (results map[string][]uint32) {
	posted := make(chan []byte, 1)
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServer(http.Dir(dir)))
	mux.HandleFunc("GET /play", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `<!doctype html><script type="module" src="hashes.js"></script>`)
	})
	mux.Handle("GET /hashes.js", http.FileServer(http.Dir("testdata")))
	mux.HandleFunc("POST /results", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // what is cut short does not parse
		posted <- body
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	profile := t.TempDir()
	args := append(browser(t, profile, server.Listener.Addr().String()), server.URL+"/play"+query)
	var said testkit.Buffer
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env, cmd.Stderr, cmd.WaitDelay = append(os.Environ(), "HOME="+profile), &said, 5*time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	must(t, cmd.Start())
	defer func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // it may have ended
		_ = cmd.Wait()
	}()
	select {
	case body := <-posted:
		if err := json.Unmarshal(body, &results); err != nil {
			t.Fatalf("%v: %.500s", err, body)
		}
	case <-time.After(3 * time.Minute):
		t.Fatalf("the browser has not answered: %.2000s", said.String())
	}
	return results
}
