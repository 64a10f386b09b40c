package client_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

func TestMain(m *testing.M) { testkit.MainWithoutLeaks(m) }

var games = []game.Game{arena.Game, relay.Game}

// rig is one match on real nodes.
type rig struct {
	*nodetest.Cluster
	t     *testing.T
	ctx   context.Context
	match api.Match
}

func newRig(t *testing.T, s api.Settings) *rig {
	t.Parallel()
	return rigOn(t, nodetest.Start(t, 1, node.Config{}, games...), s)
}

func rigOn(t *testing.T, c *nodetest.Cluster, s api.Settings) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	t.Cleanup(cancel)
	r := &rig{Cluster: c, t: t, ctx: ctx}
	// A busy machine must not make a command stale.
	s.MaxDefer = "10s"
	r.match = nodetest.Insist(t, r.Create, api.Create{ID: "m", Settings: s})
	return r
}

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func (r *rig) token(name string) []byte {
	return nodetest.Insist(r.t, r.Join, api.Join{ID: "m", Player: name}).Token
}

// player is a client with all that it has been told.
type player struct {
	*client.Client
	mu       sync.Mutex
	events   []client.Event // the key ones
	outcomes []client.Outcome
}

func (r *rig) connect(token []byte, o client.Options) *player {
	r.t.Helper()
	p := new(player)
	if o.Games == nil {
		o.Games = games
	}
	o.OnEvent = func(e client.Event) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if e.Key {
			p.events = append(p.events, e)
		}
	}
	o.OnOutcome = func(o client.Outcome) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.outcomes = append(p.outcomes, o)
	}
	p.Client = must(client.Connect(r.ctx, token, o))(r.t)
	r.t.Cleanup(func() {
		p.Close()
		<-p.Done()
	})
	return p
}

func (r *rig) join(name string) *player { return r.connect(r.token(name), client.Options{}) }

func (r *rig) await(what string, holds func() bool) {
	r.t.Helper()
	testkit.Await(r.t, what, holds)
}

func (r *rig) say(p *player, text string) { must(p.KeyCommand([]byte(text)))(r.t) }

// hears waits for as many messages as are wanted, and compares them.
func (r *rig) hears(p *player, want ...string) {
	r.t.Helper()
	var got []string
	r.await("the messages", func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		got = nil
		for _, e := range p.events {
			if e.Kind == relay.EventMessage {
				got = append(got, string(e.Data))
			}
		}
		return len(got) >= len(want)
	})
	if !slices.Equal(got, want) {
		r.t.Fatalf("got the messages %q, want %q", got, want)
	}
}

func (r *rig) ends(p *player, want client.Reason) {
	r.t.Helper()
	select {
	case <-p.Done():
	case <-r.ctx.Done():
	}
	if !errors.Is(p.Err(), want) {
		r.t.Fatalf("the client ended with %v, want %s", p.Err(), want)
	}
}

func (r *rig) refuses(token []byte, o client.Options, want client.Reason) {
	r.t.Helper()
	_, err := client.Connect(r.ctx, token, o)
	if e, ok := errors.AsType[*client.Error](err); !ok || e.Reason != want || e.Detail == "" {
		r.t.Fatalf("got %v, want %s with a sentence", err, want)
	}
}
