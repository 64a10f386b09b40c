package native

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/wasm/toolchain"
)

// The numbers of tickmesh_client.h.
const (
	codeBadToken, codeExpired, codeWrongGame, codeFull = 2, 3, 4, 6
	codeUnavailable, codeEnded, codeRemoved            = 7, 9, 10
	codeReplaced                                       = 11

	typeGame, typeOutcome, typeRematch, typeTick, typeRewind, typeGap = 3, 4, 6, 7, 8, 9

	stateConnected, phaseRunning, fateFinal = 1, 1, 0
)

var csharp = flag.String("csharp", "", "play with Player.cs in place of player.c, on this runtime: dotnet or mono")

// prefix is a folder outside the checkout, in which the package is installed.
var prefix string

func TestMain(m *testing.M) {
	var err error
	if prefix, err = os.MkdirTemp("", "tickmesh-native-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(prefix)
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

func compilePlayer(name string, flags ...string) error {
	return run("cc", append(flags, "-g", "-Wall", "-Wextra", "-Werror", "-o", filepath.Join(prefix, name), "testdata/player.c",
		"-I"+prefix+"/include", "-L"+prefix+"/lib", "-ltickmesh", "-lpthread")...)
}

var install = sync.OnceValue(func() error {
	if err := run("../../tools/package-client", prefix); err != nil {
		return err
	}
	if *csharp != "" {
		return errors.Join(run("../../tools/package-csharp", prefix), compileCSharp("testdata/csharp"))
	}
	return compilePlayer("player", "-fsanitize=address")
})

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

var buildArena = sync.OnceValues(func() ([]byte, error) {
	return toolchain.Build(context.Background(), "../../examples/arena/c", toolchain.Options{})
})

func arenaModule(t testing.TB) []byte {
	code, err := buildArena()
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

type entity struct {
	ID, Owner, X, Y, Angle, Field, Secret int
	Text                                  string
}

type report struct {
	State, Phase, Seat, Epoch, Sealed, Pending, Reconnects, Rollbacks int
	Hashes, Desyncs, Received, Issued, Moves, Level, Global, Frames   int

	RTT, Response, Confirm, P50, P99 float64
	Version, Gateway, Zone, Options  string
	View                             []entity
}

func (r report) playing() bool {
	return r.State == stateConnected && r.Phase == phaseRunning && r.Sealed > 0
}

type event struct {
	Type, Tick, Seq, Action, Fate int
	Kind, Data                    string
	Private                       bool
	Commands                      []string
}

type end struct {
	Code    int
	Message string
}

// cPlayer is a process that runs player.c, or Player.cs.
type cPlayer struct {
	t      testing.TB
	orders io.Writer
	exited chan struct{}

	mu     sync.Mutex
	last   report
	events []event
	end    end
	err    error
}

func play(t testing.TB, token []byte, options ...string) *cPlayer {
	if *csharp != "" {
		return start(t, []string{*csharp, prefix + "/csharp/out/player.dll"}, token, options...)
	}
	return start(t, []string{prefix + "/player"}, token, options...)
}

func start(t testing.TB, program []string, token []byte, options ...string) *cPlayer {
	t.Helper()
	cmd := exec.Command(program[0], slices.Concat(program[1:], []string{base64.StdEncoding.EncodeToString(token)}, options)...)
	cmd.Env = append(os.Environ(), "LD_LIBRARY_PATH="+prefix+"/lib")
	var stderr testkit.Buffer
	cmd.Stderr = &stderr
	orders, err := cmd.StdinPipe()
	check(t, err)
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	p := &cPlayer{t: t, orders: orders, exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		err := p.read(json.NewDecoder(out))
		_, _ = io.Copy(io.Discard, out) // after a malformed line
		p.err = errors.Join(err, cmd.Wait())
	}()
	t.Cleanup(func() {
		_ = orders.Close() // it closes its client, and the sanitizer then looks for leaks
		<-p.exited
		if p.err != nil || t.Failed() {
			t.Errorf("the C player: %v, %+v, %+v\n%s", p.err, p.end, p.last, stderr.String())
		}
	})
	return p
}

func (p *cPlayer) read(lines *json.Decoder) error {
	for lines.More() {
		var line struct {
			Report *report
			Event  *event
			End    *end
		}
		if err := lines.Decode(&line); err != nil {
			return err
		}
		p.mu.Lock()
		switch {
		case line.Report != nil:
			p.last = *line.Report
		case line.Event != nil:
			p.events = append(p.events, *line.Event)
		default:
			p.end = *line.End
		}
		p.mu.Unlock()
	}
	return nil
}

func (p *cPlayer) order(words ...any) {
	p.t.Helper()
	_, err := fmt.Fprintln(p.orders, words...)
	check(p.t, err)
}

func (p *cPlayer) report() report {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.last
}

// told returns the events of some types.
func (p *cPlayer) told(types ...int) []event {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.events), func(e event) bool { return !slices.Contains(types, e.Type) })
}

func (p *cPlayer) keyEvents() (list []string) {
	for _, e := range p.told(typeGame) {
		if e.Seq > 0 {
			list = append(list, fmt.Sprint(e.Seq, " ", e.Tick, " ", e.Kind, " ", e.Data))
		}
	}
	return list
}

func (p *cPlayer) gone() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// await returns the first report for which a condition holds.
func (p *cPlayer) await(what string, holds func(report) bool) (r report) {
	p.t.Helper()
	testkit.Await(p.t, what, func() bool {
		gone := p.gone()
		r = p.report()
		ok := holds(r)
		if gone && !ok {
			p.t.Fatalf("the player has ended before %s", what)
		}
		return ok
	})
	return r
}

func (p *cPlayer) ends(code int) (message string) {
	p.t.Helper()
	testkit.Await(p.t, "the player's end", p.gone)
	if p.end.Code != code || p.end.Message == "" {
		p.t.Fatalf("the player ended with %+v, want the code %d and a message", p.end, code)
	}
	return p.end.Message
}

// together runs subtests at once. They mostly wait, so the limit of -parallel would only slow them.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	var all sync.WaitGroup
	for name, test := range tests {
		all.Go(func() { t.Run(name, test) })
	}
	all.Wait()
}
