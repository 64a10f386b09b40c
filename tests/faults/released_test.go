//go:build faults && linux

package faults

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// releasedCommit is the last release, 0.1.0.
const releasedCommit = "54da140"

// A release is the programs that are built from releasedCommit.
type release struct{ node, clients string }

func buildRelease(t *testing.T) release {
	if unfit != nil {
		clitest.Skip(t, unfit.Error())
	}
	archive, err := exec.Command("git", "-C", "../..", "archive", releasedCommit).Output()
	if err != nil {
		clitest.Skip(t, "it needs git, and a clone that has commit "+releasedCommit+": "+err.Error())
	}
	dir := t.TempDir()
	r := release{filepath.Join(dir, "node.bin"), filepath.Join(dir, "clients.bin")}
	run := func(input []byte, command ...string) {
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Dir, cmd.Stdin = dir, bytes.NewReader(input)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", command, err, out)
		}
	}
	run(archive, "tar", "-x")
	clients, err := os.ReadFile("testdata/released_clients_test.go")
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "tests/faults/clients_test.go"), clients, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	run(nil, "go", "build", "-buildvcs=false", "-ldflags=-s", "-o", r.node, "./cmd/tickmesh")
	run(nil, "go", "test", "-c", "-vet=off", "-ldflags=-s", "-tags=faults", "-o", r.clients, "./tests/faults")
	return r
}

// news is what the release's backend and bots have been told since their last report.
type news struct {
	Orders []struct {
		Data string
		Sent time.Time
		Tick uint32
	}
	Refusal string
	Bots    []botNews
}

type botNews struct {
	Name  string
	Fates []struct {
		Command string
		Stage   player.Stage
	}
	Events []*pb.Event
	Finals []struct {
		Epoch uint32
		Tick  game.Tick
	}
	Wrong                     []string
	Stats                     player.Stats
	Issued, Settled, LastDone uint64
	Final, EpochAt            game.Tick
	Ended                     *connection.Error
}

// elsewhere is the transport of a bot that plays in another process.
type elsewhere struct {
	transport
	ended atomic.Pointer[connection.Error]
}

func (e *elsewhere) Err() *connection.Error { return e.ended.Load() }

// playReleased is play with the release's clients, in a process for each match.
func (c *cluster) playReleased(r release, settings ...api.Settings) {
	c.t.Helper()
	for _, s := range settings {
		s.MinPlayers = new(0)
		m := c.track(api.Match{ID: c.newID()})
		request, err := json.Marshal(api.Create{ID: m.id, Settings: s})
		c.check(err)
		cmd := exec.CommandContext(m.life, r.clients, filepath.Join(c.dir, "secret"), string(request), c.nodes[0].ip, c.nodes[1].ip, c.nodes[2].ip)
		cmd.Env, cmd.Stderr, cmd.SysProcAttr = []string{roleVariable + "=clients"}, os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		out, err := cmd.StdoutPipe()
		c.check(err)
		c.check(cmd.Start())
		reports, first := json.NewDecoder(out), news{}
		if err := reports.Decode(&first); err != nil {
			c.t.Fatalf("the released clients of %s have not begun: %v", m.id, errors.Join(err, cmd.Wait()))
		}
		for _, b := range first.Bots {
			m.bots = append(m.bots, &bot{name: b.Name, conn: new(elsewhere), told: told{finals: map[reign]game.Tick{}}})
		}
		c.playing.Go(func() {
			for n, err := first, error(nil); err == nil; err = reports.Decode(&n) {
				m.hear(n)
				n = news{}
			}
			if err := cmd.Wait(); m.life.Err() == nil {
				c.t.Errorf("the released clients of %s have exited: %v", m.id, err)
			}
		})
	}
	c.progress(5)
}

func (m *match) hear(n news) {
	for i, b := range m.bots {
		b.hear(n.Bots[i])
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, o := range n.Orders {
		m.orders = append(m.orders, order{o.Data, o.Sent, o.Tick})
	}
	if n.Refusal != "" {
		m.refusal = &api.Error{Code: n.Refusal}
	}
}

func (b *bot) hear(n botNews) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, f := range n.Fates {
		b.fates = append(b.fates, fate{command: f.Command, stage: f.Stage})
	}
	for _, e := range n.Events {
		b.events = append(b.events, heard{Event: e})
	}
	for _, f := range n.Finals {
		b.finals[reign{epoch: protocol.Epoch(f.Epoch)}] = f.Tick
	}
	b.wrong = nil
	for _, text := range n.Wrong {
		b.wrong = append(b.wrong, errors.New(text))
	}
	b.stats, b.issued, b.settled, b.lastDone, b.info.Final, b.epochAt = n.Stats, n.Issued, n.Settled, n.LastDone, n.Final, n.EpochAt
	b.conn.(*elsewhere).ended.Store(n.Ended)
}
