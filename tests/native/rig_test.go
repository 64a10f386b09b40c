package native

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/wasm/toolchain"
)

var runner = flag.String("player", "c", "c, or arm64 for the same under qemu, or dotnet or mono for Player.cs")

// prefix is a folder outside the checkout, in which the package is installed.
var prefix string

func TestMain(m *testing.M) {
	var err error
	if prefix, err = os.MkdirTemp("", "tickmesh-native-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(prefix)
	for _, name := range []string{"DOTNET_CLI_TELEMETRY_OPTOUT", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT"} {
		_ = os.Setenv(name, "1") // the name is valid
	}
	m.Run()
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(program string, args ...string) error {
	if out, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %v: %w\n%s", program, args, err, out)
	}
	return nil
}

func compilePlayer(compiler, from, name string, flags ...string) error {
	return run(compiler, append(flags, "-g", "-Wall", "-Wextra", "-Werror", "-o", filepath.Join(prefix, name), "testdata/player.c",
		"-I"+from+"/include", "-L"+from+"/lib", "-Wl,-rpath,"+from+"/lib", "-ltickmesh", "-lpthread")...)
}

var install = sync.OnceValue(func() error {
	if err := run("../../tools/package-client", prefix); err != nil {
		return err
	}
	return compilePlayer("cc", prefix, "player", "-fsanitize=address")
})

var installCSharp = sync.OnceValue(func() error {
	return errors.Join(run("../../tools/package-csharp", prefix), compileCSharp("testdata/csharp"))
})

var installArm64 = sync.OnceValue(func() error {
	if err := run("../../tools/package-client", prefix, "linux-arm64"); err != nil {
		return err
	}
	return compilePlayer("aarch64-linux-gnu-gcc", prefix+"/linux-arm64", "player-arm64")
})

// program builds the player that a value of -player names, and returns the command that runs it.
func program(t testing.TB, name string) []string {
	t.Helper()
	switch name {
	case "c":
		need(t)
		return []string{prefix + "/player"}
	case "arm64":
		need(t, "qemu-aarch64", "aarch64-linux-gnu-gcc")
		check(t, installArm64())
		return []string{"qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-U", "LD_LIBRARY_PATH", prefix + "/player-arm64"}
	default:
		need(t, "dotnet", name)
		check(t, installCSharp())
		return []string{name, prefix + "/csharp/out/player.dll"}
	}
}

// compileCSharp builds a copy of a project from the NuGet package, into a folder of the same name.
func compileCSharp(project string) error {
	dir := filepath.Join(prefix, filepath.Base(project))
	if err := os.CopyFS(dir, os.DirFS(project)); err != nil {
		return err
	}
	return run("dotnet", "build", dir, "--output", dir+"/out", "--source", prefix+"/nuget", "--packages", prefix+"/packages", "--disable-build-servers")
}

func need(t testing.TB, programs ...string) {
	t.Helper()
	if runtime.GOOS != "linux" {
		clitest.Skip(t, "the C programs are for Linux")
	}
	for _, program := range append(programs, "cargo", "cc") {
		if _, err := exec.LookPath(program); err != nil {
			clitest.Skip(t, program+" is not installed")
		}
	}
	check(t, install())
}

func build(t testing.TB, rules string) []byte {
	code, err := toolchain.Build(t.Context(), rules, toolchain.Options{})
	if errors.Is(err, toolchain.ErrMissing) {
		clitest.Skip(t, err.Error())
	}
	check(t, err)
	return code
}

// push offers a module to players, and returns the settings of a match of it.
func push(t testing.TB, c api.Client, code []byte) api.Settings {
	pushed, err := c.Push(t.Context(), api.Module{Code: code, Public: true})
	check(t, err)
	return api.Settings{Game: pushed.Game, Version: pushed.Version}
}

func create(t testing.TB, c api.Client, id string, s api.Settings) api.Match {
	t.Helper()
	s.MaxDefer = "10s" // a busy machine must not make a command stale
	return nodetest.Insist(t, c.Create, api.Create{ID: id, Settings: s})
}

func join(t testing.TB, c api.Client, match, player, via string) []byte {
	t.Helper()
	return nodetest.Insist(t, c.Join, api.Join{ID: match, Player: player, Via: via}).Token
}

// badLink gives sockets a round trip of 100 ms, and loses 5% each way.
func badLink(t testing.TB) func() (net.PacketConn, error) {
	l, err := link.Parse("rtt=100ms,loss=5%")
	check(t, err)
	return func() (net.PacketConn, error) {
		conn, err := net.ListenPacket("udp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		path := l.Path(1, 0)
		return link.Wrap(conn, func(d link.Direction, dst []time.Duration) []time.Duration { return path.Delays(d, 0, dst) }), nil
	}
}

// together runs subtests at once. They mostly wait, so the limit of -parallel would only slow them.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	var all sync.WaitGroup
	for name, test := range tests {
		all.Go(func() { t.Run(name, test) })
	}
	all.Wait()
}
