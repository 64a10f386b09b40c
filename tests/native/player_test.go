package native

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"

	"github.com/tickmesh/tickmesh/internal/testkit"
)

// The numbers of tickmesh_client.h.
const (
	codeBadToken, codeExpired, codeWrongGame, codeFull = 2, 3, 4, 6
	codeUnavailable, codeEnded, codeRemoved            = 7, 9, 10
	codeReplaced                                       = 11

	typeGame, typeOutcome, typeRematch, typeTick, typeRewind, typeGap = 3, 4, 6, 7, 8, 9

	stateConnected, phaseRunning, fateFinal = 1, 1, 0
)

type entity struct {
	ID, Owner, X, Y, Angle, Field, Secret int
	Text                                  string
}

type report struct {
	State, Phase, Seat, Epoch, Sealed, Pending, Reconnects, Rollbacks int
	Hashes, Desyncs, Received, Issued, Moves, Level, Global, Frames   int

	Predicted []string // the commands of the steps that relay predicts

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
	return start(t, program(t, *runner), token, options...)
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

// commandsInTicks follows a relay match as a game would, which keeps a state for each tick.
func commandsInTicks(t *testing.T, p *cPlayer) []string {
	var ticks [][]string
	for _, e := range p.told(typeTick, typeRewind, typeGap) {
		switch {
		case e.Type == typeRewind && e.Tick < len(ticks):
			ticks = ticks[:e.Tick]
		case e.Type == typeTick && e.Tick == len(ticks)+1:
			ticks = append(ticks, e.Commands)
		default:
			t.Fatalf("%+v follows tick %d", e, len(ticks))
		}
	}
	return slices.Concat(ticks...)
}
