//go:build faults && linux

package faults

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/wasm"
	"github.com/tickmesh/tickmesh/internal/wasm/wasmtest"
)

func stockBinary(t testing.TB) string {
	if unfit != nil {
		clitest.Skip(t, unfit.Error())
	}
	path := filepath.Join(t.TempDir(), "tickmesh")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", path, "../../cmd/tickmesh").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return path
}

// run runs a command of the nodes' binary, and decodes its result.
func (c *cluster) run(result any, args ...string) {
	c.t.Helper()
	clitest.Insist(c.t, func() *clitest.Process { return clitest.StartProgram(c.t, c.binary, nil, append(args, "--json")...) }).JSON(result)
}

// pushArena pushes arena as a module, with a deployer's credentials. Bots and the audit run it as it is compiled in.
func (c *cluster) pushArena(version string, upgradesFrom ...string) {
	c.t.Helper()
	module, file, ca := wasm.WithVersion(wasmtest.Arena(c.t), version, upgradesFrom), filepath.Join(c.dir, version+".wasm"), filepath.Join(c.dir, "ca.pem")
	c.check(os.WriteFile(file, module, 0o600))
	c.check(os.WriteFile(ca, c.secret.CA(), 0o600))
	hash := sha256.Sum256(module)
	moduleHashes.Store(version, hash[:])
	user, password := c.secret.Deployer("ci")
	var pushed api.GameVersion
	c.run(&pushed, "game", "push", file, "--public", "--nats-ca", ca, "--server", fmt.Sprintf("nats://%s:%s@%s:4222", user, password, c.nodes[0].ip))
	if !pushed.Default || pushed.Module != fmt.Sprintf("%x", hash) {
		c.t.Fatalf("%+v", pushed)
	}
}

func TestModules(t *testing.T) {
	t.Parallel()
	c := newCluster(t, setup{binary: stockBinary(t), flags: []string{"--origins", "*"}})
	c.pushArena("first")
	inputs, state := mix[1], mix[3]
	c.play(inputs, state)
	c.progress(provenTicks)
	players := c.matches[0].addGameless(t)
	players.play("first")
	players.reload("first")
	victim := c.matches[0].owner()
	victim.kill()
	c.progress(1)
	players.play("first")
	victim.start()
	c.recover()

	c.pushArena("second", "first")
	c.play(state)
	for i, m := range c.matches {
		if got, want := m.get().Version, []string{"first", "first", "second"}[i]; got != want {
			t.Fatalf("%s has version %s, and should have %s", m.id, got, want)
		}
	}
	for _, m := range c.matches[:2] {
		if got := must(c, api.Client.Upgrade, api.Upgrade{ID: m.id, Version: "second"}); got.Version != "second" || got.Upgraded.From != "first" {
			t.Fatalf("%+v", got)
		}
	}
	players.play("second")
	await(t, "the removal", func() error {
		_, err := api.Client{Conn: c.any(&c.admins)}.RemoveGame(c.life, api.GameRef{Game: "arena", Version: "first"})
		return err
	})
	c.progress(provenTicks)
	c.matches[0].owner().kill()
	c.progress(provenTicks)
	players.play("second")
	c.finish()
	t.Log(c.totals())

	type verdict struct {
		Verified      bool
		Version, Hash string
		Ticks         uint32
	}
	var online, offline verdict
	m, file := c.matches[0].get(), filepath.Join(c.dir, "match.replay")
	servers := fmt.Sprintf("nats://%s:4222,nats://%s:4222", c.nodes[0].ip, c.nodes[1].ip)
	c.run(&online, "replay", m.ID, "--save", file, "--server", servers, "--secret-file", filepath.Join(c.dir, "secret"))
	c.close()
	if c.run(&offline, "replay", file); offline != online || offline != (verdict{true, "second", m.Hash, m.Final}) {
		t.Errorf("the replay gives %+v, and its file %+v, of the match %+v", online, offline, m)
	}
}

// The release's data folders have no registry, and a node of that release must leave a module's matches alone.
func upgradeToModules(t *testing.T, r release) {
	t.Parallel()
	c := newCluster(t, setup{binary: r.node})
	for _, p := range c.nodes[:2] {
		p.signal(syscall.SIGTERM)
		p.awaitCleanExit()
		p.upgrade()
		c.settle()
	}
	for _, version := range []string{"1", "2"} {
		await(t, "a push", func() error {
			ctx, cancel := context.WithTimeout(c.life, patience)
			defer cancel()
			_, err := api.Client{Conn: c.any(&c.admins)}.Push(ctx, api.Module{Code: wasmtest.Counter("counter", version, "1")})
			return err
		})
	}
	// The release's node refuses the requests that it gets, so they are repeated.
	m := &match{cluster: c, id: c.create(api.Settings{Game: "counter", Version: "1"}).ID}
	upgraded := must(c, api.Client.Upgrade, api.Upgrade{ID: m.id, Version: "2"})
	c.node(upgraded.Node).kill()
	await(t, "a takeover", func() error {
		got := m.get()
		if got.Node == c.nodes[2].name || got.Status == "ended" {
			t.Fatalf("%+v", got)
		}
		return unless(got.Node != upgraded.Node && got.Version == "2" && got.Final > upgraded.Final+10, "%+v", got)
	})
}

// BenchmarkModuleFailover is BenchmarkGap's kill, for arena as it is compiled in and as a Go module, in turn on one
// cluster. Its figure is the gap of the dead node's matches. Then it measures the longest gap during a push.
func BenchmarkModuleFailover(b *testing.B) {
	c, all := newCluster(b, setup{binary: stockBinary(b)}), samples{}
	c.pushArena("first")
	play := func(version string) {
		s := mix[3]
		s.Version, c.matches = version, nil
		c.play(s, s, s)
		c.progress(25)
	}
	for b.Loop() {
		for _, kind := range [][2]string{{"compiled", arena.Game.Version}, {"module", "first"}} {
			play(kind[1])
			all.add(map[string]time.Duration{kind[0]: c.measure(c.matches[0].owner(), send(syscall.SIGKILL), restart)["match"]})
		}
	}
	play("first")
	all.add(map[string]time.Duration{"push": c.measure(c.nodes[0], func(*cluster, *process) { c.pushArena("second") }, nil)["anybody"]})
	all.report(b)
	compiled, _ := summary(all["compiled"])
	module, _ := summary(all["module"])
	b.ReportMetric(float64(module-compiled)/float64(tick), "ticks-more")
}
