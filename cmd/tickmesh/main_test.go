package main

import (
	"encoding/binary"
	"encoding/json"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/storage/store"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

// With this variable, the test binary is a user's own program, with the game "tally".
const ownGame = "OWN_GAME"

// tally counts ticks. A command is its cue to panic with the command's text.
type tally struct {
	n     uint64
	slips bool
}

func (g *tally) Step(s *game.Step) {
	g.n++
	if g.slips && s.Tick == 7 {
		g.n++
	}
	for _, c := range s.Commands {
		if c.Seat == game.Nobody {
			panic(string(c.Data))
		}
	}
}

func (g *tally) AppendBinary(b []byte) ([]byte, error) {
	return binary.Append(b, binary.BigEndian, g.n)
}

func (g *tally) UnmarshalBinary(b []byte) error {
	_, err := binary.Decode(b, binary.BigEndian, &g.n)
	return err
}

func TestMain(m *testing.M) {
	if variant := os.Getenv(ownGame); variant != "" {
		tickmesh.Main(game.Game{Name: "tally", Version: "1", New: func(game.Setup) (game.State, error) { return &tally{slips: variant == "slips"}, nil }})
	}
	os.Exit(clitest.Main(m))
}

// program starts a command.
type program func(t *testing.T, args ...string) *clitest.Process

func run(t *testing.T, args ...string) *clitest.Process {
	t.Helper()
	return clitest.Start(t, nil, args...)
}

// insist runs a command to its end, and again while a busy machine makes it fail.
func insist(t *testing.T, start program, args ...string) *clitest.Process {
	t.Helper()
	return clitest.Insist(t, func() *clitest.Process { return start(t, args...) })
}

func own(variant string) program {
	return func(t *testing.T, args ...string) *clitest.Process {
		return clitest.StartProgram(t, must(os.Executable()), []string{ownGame + "=" + variant}, args...)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func needSignals(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send a signal to one process")
	}
}

// node is a running `serve`.
type node struct {
	*clitest.Process
	Msg, NATS, HTTP, Gossip string
}

func launch(t *testing.T, start program, name string, flags ...string) *clitest.Process {
	return start(t, append([]string{"serve", "--name", name, "--data", t.TempDir(), "--log-format", "json", "--max-store", "64MiB",
		"--udp-port", "0", "--http-port", "0", "--gossip-port", "0", "--nats-port", "0", "--route-port", "0"}, flags...)...)
}

func serve(t *testing.T, start program, name string, flags ...string) node {
	t.Helper()
	n := node{Process: launch(t, start, name, flags...).Says(`"msg":"ready"`)}
	for line := range strings.Lines(n.Stderr()) {
		if err := json.Unmarshal([]byte(line), &n); err != nil {
			t.Fatalf("%v: %s", err, line)
		}
		if n.Msg == "ready" {
			break
		}
	}
	return n
}

func connect(t *testing.T, url string) api.Client {
	nc := must(store.Connect(url, nil))
	t.Cleanup(nc.Close)
	return api.Client{Conn: nc}
}

// ticking creates a match without players, and waits until it has final ticks.
func ticking(t *testing.T, c api.Client, id, game string) {
	t.Helper()
	nodetest.Insist(t, c.Create, api.Create{ID: id, Settings: api.Settings{Game: game, Scheme: api.Scheme{MaxDefer: "10s"}, MinPlayers: new(0)}})
	clitest.Eventually(t, "final ticks", func() bool {
		m, err := c.Get(t.Context(), id)
		return err == nil && m.Final >= 10
	})
}
