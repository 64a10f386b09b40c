package native

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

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

type goPlayer struct {
	*client.Client
	mu     sync.Mutex
	events []string
}

func connect(t *testing.T, token []byte) *goPlayer {
	p := new(goPlayer)
	var err error
	p.Client, err = client.Connect(t.Context(), token, client.Options{ModuleDir: t.TempDir(), Listen: badLink(t), OnEvent: func(e client.Event) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if e.Key {
			p.events = append(p.events, fmt.Sprint(e.Seq, " ", e.Tick, " ", e.Kind, " ", string(e.Data)))
		}
	}})
	check(t, err)
	t.Cleanup(func() { _ = p.Close() })
	return p
}

func (p *goPlayer) entities() (list []entity) {
	for _, d := range p.View(nil) {
		e := d.State
		list = append(list, entity{ID: int(e.ID), Owner: int(e.Owner), X: int(e.Pos.X), Y: int(e.Pos.Y), Angle: int(e.Angle), Field: int(e.Fields[0])})
	}
	return list
}

// Each match has a C and a Go player on bad links. One node runs all the matches and is every player's gateway.
func TestCAndGoPlayersOutliveTheirNode(t *testing.T) {
	need(t)
	c := nodetest.Start(t, 3, node.Config{}, relay.Game)
	module, victim := push(t, c.Client, arenaModule(t)), c.Nodes[2]
	var ready sync.WaitGroup
	kill := sync.OnceValue(func() error {
		ready.Wait()
		return victim.Close()
	})
	tests := map[string]func(*testing.T){}
	for _, name := range strings.Fields(`bucket-state timewarp-state trailing-state bucket-inputs timewarp-inputs trailing-inputs
		lockstep-inputs timewarp-relay lockstep-relay`) {
		s, id := module, ""
		if s.Mode, s.Replication, _ = strings.Cut(name, "-"); s.Replication == "relay" {
			s.Game, s.Version, s.Replication = "relay", "", ""
		}
		s.MinPlayers = new(2)
		for n := 0; id == ""; n++ { // matches go to the node that has the least to do
			if m := create(t, c.Client, fmt.Sprint(name, n), s); m.Node == victim.Name() {
				id = m.ID
			} else if n > 100 {
				t.Fatal("no match goes to the third node")
			}
		}
		ready.Add(1)
		tests[name] = func(t *testing.T) {
			arrive := sync.OnceFunc(ready.Done)
			defer arrive()
			ann := play(t, join(t, c.Client, id, "ann", victim.Name()), "rtt=100", "loss=0.05")
			bob := connect(t, join(t, c.Client, id, "bob", victim.Name()))
			outliveNode(t, c.Client, id, s, ann, bob, func() {
				arrive()
				check(t, kill())
			})
		}
	}
	together(t, tests)
}

func outliveNode(t *testing.T, c api.Client, id string, s api.Settings, ann *cPlayer, bob *goPlayer, kill func()) {
	var said []string
	act := func(rounds int) {
		for range rounds {
			n := len(said)
			said = append(said, fmt.Sprint("word", n))
			ann.order("input", 0, 50-n%3*20, n%2*40, n%5)
			ann.order("say", said[n])
			_, err := bob.Input(arena.Controls(int8(n%4*15), 0, 3, false))
			check(t, err)
			bob.View(nil)
			time.Sleep(80 * time.Millisecond)
		}
	}
	before, seat := ann.await("the start", report.playing), bob.Info().Seat
	act(8)
	kill()
	act(12)
	ann.await("another node", func(r report) bool { return r.playing() && r.Epoch > 1 && r.Reconnects > 0 })
	act(8)
	ann.order("input", 0)
	ann.order("say", "last")
	_, err := bob.Input(arena.Controls(0, 0, 0, false))
	check(t, err)
	said = append(said, "last")
	r := ann.await("an outcome for each action", func(r report) bool { return r.Issued == 2*len(said) && r.Pending == 0 })
	if s.Game != "relay" {
		ann.await("the same entities", func(r report) bool { return len(r.View) == 2 && slices.Equal(r.View, bob.entities()) })
		nodetest.Insist(t, c.Command, api.Command{ID: id, Key: "finish", Data: []byte(arena.CommandFinish)})
	} else {
		nodetest.Insist(t, c.End, id)
	}
	ann.ends(codeEnded)
	testkit.Await(t, "the Go player's end", func() bool { return bob.Err() != nil })
	<-bob.Done()

	if r.Seat != before.Seat || bob.Info().Seat != seat || r.Desyncs > 0 || r.Hashes <= before.Hashes || r.RTT < 0.1 || r.Confirm < 0.1 {
		t.Errorf("it began with %+v, and ends with %+v", before, r)
	}
	if s.Replication == "inputs" && (r.Rollbacks == 0) != (s.Mode == "lockstep") {
		t.Errorf("%d rollbacks", r.Rollbacks)
	}
	if got := ann.keyEvents(); len(got) < 2 || !slices.Equal(got, bob.events) {
		t.Errorf("the key events are %q in C, and %q in Go", got, bob.events)
	}
	outcomes := ann.told(typeOutcome)
	for i, o := range outcomes {
		if o.Action != i+1 || o.Fate != fateFinal || len(outcomes) != r.Issued {
			t.Fatalf("of %d actions, the outcomes are %+v", r.Issued, outcomes)
		}
	}
	if s.Game == "relay" {
		if got := commandsInTicks(t, ann); !slices.Equal(got, said) {
			t.Errorf("the ticks hold %q, want %q", got, said)
		}
	}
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
