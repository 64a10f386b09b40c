package typescript

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

var web, _ = filepath.Abs("../../web")

// project is a folder that was empty until the package was installed in it.
var project string

func TestMain(m *testing.M) {
	var err error
	if project, err = os.MkdirTemp("", "tickmesh-npm-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(project)
	m.Run()
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(dir, program string, args ...string) ([]byte, error) {
	var stderr strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %v: %w\n%s%s", program, args, err, out, &stderr)
	}
	return out, err
}

// install packs the package and installs it, beside the checkout's copy of ws. It returns the tarball.
var install = sync.OnceValues(func() (string, error) {
	out, err := run(web, "npm", "pack", "--silent", "--pack-destination", project)
	if err != nil {
		return "", err
	}
	tarball := filepath.Join(project, strings.TrimSpace(string(out)))
	if err := os.WriteFile(filepath.Join(project, "package.json"), []byte(`{"type": "module"}`), 0o600); err != nil {
		return "", err
	}
	if _, err := run(project, "npm", "install", "--offline", "--no-audit", "--no-fund", tarball); err != nil {
		return "", err
	}
	for _, path := range []string{"player.mjs", "../../examples/relay-ts/race.ts"} {
		script, err := os.ReadFile(path)
		if err == nil {
			err = os.WriteFile(filepath.Join(project, filepath.Base(path)), script, 0o600)
		}
		if err != nil {
			return "", err
		}
	}
	return tarball, os.CopyFS(filepath.Join(project, "node_modules", "ws"), os.DirFS(filepath.Join(web, "node_modules", "ws")))
})

func needPackage(t *testing.T) (tarball string) {
	t.Helper()
	if _, err := exec.LookPath("node"); err != nil {
		clitest.Skip(t, "node is not installed")
	}
	if _, err := os.Stat(filepath.Join(web, "node_modules")); err != nil {
		clitest.Skip(t, "web/node_modules is missing: run npm ci in web")
	}
	tarball, err := install()
	check(t, err)
	return tarball
}

// report is a line of player.mjs.
type report struct {
	Sums     map[int]int32 // of the game's state, at every fifth sealed tick
	Commands map[int]int   // that the game has seen, by seat
	Events   []string
	Desyncs  []desync
	Outcomes map[string]int
	Error    string

	Detail  string
	Notices []string

	Issued, Repeats, Drawn, Rematches int

	Info struct {
		Seat, Epoch, Sealed, Pending, Reconnects int
		Rollbacks, HashesChecked, HashesCompared int
		CatchingUp, Reconnecting                 bool
		Node, Gateway                            string
		RTT, Response, Confirm                   float64
	}
}

type desync struct {
	Kind       string
	Tick, Seat int
}

// tsPlayer is a process that runs player.mjs.
type tsPlayer struct {
	t      *testing.T
	orders io.Writer
	exited chan struct{}

	mu   sync.Mutex
	last report
}

func play(t *testing.T, seat api.Seat, options row) *tsPlayer {
	t.Helper()
	if options == nil {
		options = row{}
	}
	options["ticket"] = seat
	argument, err := json.Marshal(options)
	check(t, err)
	cmd := exec.CommandContext(t.Context(), "node", filepath.Join(project, "player.mjs"), string(argument))
	cmd.Stderr = t.Output()
	p := &tsPlayer{t: t, exited: make(chan struct{})}
	p.orders, err = cmd.StdinPipe()
	check(t, err)
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	go func() {
		defer close(p.exited)
		for lines := json.NewDecoder(bufio.NewReader(out)); ; {
			var r report
			if lines.Decode(&r) != nil {
				break
			}
			p.mu.Lock()
			p.last = r
			p.mu.Unlock()
		}
		_ = cmd.Wait() // the test's end kills it
	}()
	t.Cleanup(func() {
		<-p.exited
		if t.Failed() {
			r := p.report()
			r.Sums, r.Events = nil, nil
			t.Logf("%+v", r)
		}
	})
	return p
}

func (p *tsPlayer) report() report {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.last
}

func (p *tsPlayer) order(order string) {
	_, err := fmt.Fprintln(p.orders, order)
	check(p.t, err)
}

// await returns the first report for which a condition holds.
func (p *tsPlayer) await(what string, holds func(report) bool) report {
	p.t.Helper()
	for limit := time.After(testkit.Patience); ; {
		select {
		case <-limit:
			p.t.Fatalf("gave up waiting for %s", what)
		case <-p.exited:
			if !holds(p.report()) {
				p.t.Fatalf("the player has ended before %s", what)
			}
		case <-time.After(20 * time.Millisecond):
		}
		if r := p.report(); holds(r) {
			return r
		}
	}
}

// agree waits until all have the same state at a tick that none of them has reached yet.
func agree(players ...*tsPlayer) {
	players[0].t.Helper()
	from := 0
	for _, p := range players {
		from = max(from, p.report().Info.Sealed+10)
	}
	players[0].await("the same state in all", func(first report) bool {
		for tick, sum := range first.Sums {
			if tick > from && !slices.ContainsFunc(players, func(p *tsPlayer) bool {
				own, ok := p.report().Sums[tick]
				return !ok || own != sum
			}) {
				return true
			}
		}
		return false
	})
}

// settle stops a player acting, and checks that every action and key event was told exactly once.
func (p *tsPlayer) settle() report {
	p.t.Helper()
	p.await("a key event", func(r report) bool { return len(r.Events) > 0 && r.Outcomes["final"] > 0 })
	p.order("rest")
	r := p.await("an outcome for each action", func(r report) bool {
		return r.Info.Pending == 0 && r.Outcomes["final"]+r.Outcomes["dropped"] == r.Issued
	})
	if r.Repeats > 0 || r.Outcomes["unknown"] > 0 || r.found("zone") {
		p.t.Errorf("%d outcomes were repeated; outcomes %v; desyncs %v", r.Repeats, r.Outcomes, r.Desyncs)
	}
	for i, first := 0, 0; i < len(r.Events); i++ {
		var seq int
		_, err := fmt.Sscan(r.Events[i], &seq)
		check(p.t, err)
		if i == 0 {
			first = seq
		} else if seq != first+i {
			p.t.Fatalf("key event %q follows %q", r.Events[i], r.Events[i-1])
		}
	}
	return r
}

func (r report) found(kind string) bool {
	return slices.ContainsFunc(r.Desyncs, func(d desync) bool { return d.Kind == kind })
}

func create(t *testing.T, c api.Client, id string, s api.Settings) api.Match {
	t.Helper()
	s.MaxDefer = "10s" // a busy machine must not make a command stale
	return nodetest.Insist(t, c.Create, api.Create{ID: id, Settings: s})
}

func join(t *testing.T, c api.Client, match, player, via string) api.Seat {
	t.Helper()
	return nodetest.Insist(t, c.Join, api.Join{ID: match, Player: player, Via: via})
}

// together runs subtests at once. They mostly wait, so the limit of -parallel would only slow them.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	var all sync.WaitGroup
	for name, test := range tests {
		all.Go(func() { t.Run(name, test) })
	}
	all.Wait()
}
