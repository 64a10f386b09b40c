//go:build (faults || soak) && linux

package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

const (
	commandEvery = 250 * time.Millisecond
	// proofOfLife is the ticks of play that clear a match's strikes. Waiting for provenTicks keeps the
	// next fault from being blamed on its game.
	proofOfLife = 50
	provenTicks = proofOfLife + 10
)

var endless = json.RawMessage(`{"frags":0,"seconds":0}`)

// mix has every scheme and both kinds of replication. Lockstep is last, as it waits for any player.
var mix = []api.Settings{
	{Game: "relay", Scheme: api.Scheme{Mode: "timewarp"}},
	{Game: "arena", Scheme: api.Scheme{Mode: "timewarp", Replication: "inputs"}, Options: endless},
	{Game: "relay", Scheme: api.Scheme{Mode: "bucket"}},
	{Game: "arena", Scheme: api.Scheme{Mode: "bucket", Replication: "state"}, Options: endless},
	{Game: "relay", Scheme: api.Scheme{Mode: "trailing"}},
	{Game: "relay", Scheme: api.Scheme{Mode: "lockstep"}},
}

// A match is its bots, and a backend that sends it numbered commands, each until it is answered.
type match struct {
	*cluster
	id      string
	bots    []*bot
	stop    context.CancelFunc
	life    context.Context
	endsFor string // the reason for which it is meant to end
	warmUp  bool   // it comes before the soak, and is not counted

	mu      sync.Mutex
	orders  []order
	refusal error // that stopped the backend
}

// An order is a backend's command that has been answered.
type order struct {
	data string
	sent time.Time
	tick uint32
}

// newID takes the journal's shards in turn.
func (c *cluster) newID() string {
	c.made++
	for n := 0; ; n++ {
		if id := fmt.Sprintf("m%d-%d", c.made, n); schema.Shard(id) == c.made%schema.Shards {
			return id
		}
	}
}

func (c *cluster) create(s api.Settings) api.Match {
	s.MinPlayers = new(0)
	return must(c, api.Client.Create, api.Create{ID: c.newID(), Settings: s})
}

// play starts matches with a bot on each node, and waits until they are under way.
func (c *cluster) play(settings ...api.Settings) {
	c.t.Helper()
	for _, s := range settings {
		c.enter(c.create(s))
	}
	c.progress(5)
}

func (c *cluster) enter(created api.Match) *match {
	m := c.track(created)
	m.populate()
	return m
}

func (c *cluster) track(created api.Match) *match {
	m := &match{cluster: c, id: created.ID}
	m.life, m.stop = context.WithCancel(c.life)
	c.matches = append(c.matches, m)
	return m
}

func (m *match) populate() {
	m.addBots("a", "b", "c")
	m.playing.Go(m.command)
}

func (m *match) command() {
next:
	for n := 1; pause(m.life, commandEvery); n++ {
		o := order{data: fmt.Sprint("backend ", n), sent: time.Now()}
		for {
			done, err := try(m.cluster, api.Client.Command, api.Command{ID: m.id, Key: o.data, Data: []byte(o.data)})
			if o.tick = done.Tick; err == nil {
				break
			}
			// A node that is killed during the trial run of a command has that command refused, with no effect.
			if m.cascade && api.Code(err) == protocol.Invalid {
				continue next
			}
			if api.Code(err) != "" && !api.Transient(err) {
				m.mu.Lock()
				m.refusal = err
				m.mu.Unlock()
				return
			}
			if !pause(m.life, 50*time.Millisecond) {
				return
			}
		}
		m.mu.Lock()
		m.orders = append(m.orders, o)
		m.mu.Unlock()
	}
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func (m *match) answered() ([]order, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.orders, m.refusal
}

func (m *match) get() api.Match { return must(m.cluster, api.Client.Get, m.id) }

func (m *match) owner() *process { return m.node(m.get().Node) }

// progress waits until, in every match that is not meant to end, a command that the backend and each
// bot has sent from now on is final, and so are a number of ticks in the present epoch.
func (c *cluster) progress(ticks uint32) {
	c.t.Helper()
	since := time.Now()
	for _, m := range c.matches {
		for _, b := range m.bots {
			b.mark()
		}
	}
	for _, m := range c.matches {
		if m.endsFor != "" {
			continue
		}
		await(c.t, "play in "+m.id, func() error {
			orders, refusal := m.answered()
			if refusal != nil {
				c.t.Fatalf("the backend of %s was refused: %v", m.id, refusal)
			}
			for _, b := range m.bots {
				if c.stranded(b) {
					continue
				}
				if err := b.ended(); err != nil {
					c.t.Fatalf("%s has lost its seat in %s: %v", b.name, m.id, err)
				}
				if err := b.progressed(ticks); err != nil {
					return fmt.Errorf("%s: %w", b.name, err)
				}
			}
			return unless(len(orders) > 0 && orders[len(orders)-1].sent.After(since), "the backend has no answer")
		})
	}
}

// stranded reports whether a bot has spent its tokens in a cascade. A game would ask for a new one.
func (c *cluster) stranded(b *bot) bool {
	err := b.ended()
	return c.cascade && err != nil && err.Reason == protocol.Unavailable
}

// awaitEnd waits until the match, its backend and its bots all know that it is over, and why.
func (m *match) awaitEnd(reason string) {
	m.t.Helper()
	m.endsFor = reason
	await(m.t, "the end of "+m.id, func() error {
		if _, refusal := m.answered(); api.Code(refusal) != protocol.Ended {
			return fmt.Errorf("the backend's refusal is %v", api.Code(refusal))
		}
		for _, b := range m.bots {
			if err := b.ended(); err == nil {
				return fmt.Errorf("%s plays on", b.name)
			} else if err.Reason != protocol.Ended && !m.stranded(b) {
				m.t.Fatalf("%s has lost its seat: %v", b.name, err)
			}
		}
		return nil
	})
	if got := m.get(); got.Status != "ended" || got.Reason != reason {
		m.t.Fatalf("%s is %s for %q (%s), and should have ended for %q", m.id, got.Status, got.Reason, got.Detail, reason)
	}
}

func (m *match) end() { must(m.cluster, api.Client.End, m.id) }

// finish ends every match, and audits each once more from the journal's first record.
func (c *cluster) finish() {
	c.t.Helper()
	running := slices.DeleteFunc(slices.Clone(c.matches), func(m *match) bool { return m.endsFor != "" })
	for _, m := range running {
		m.end()
	}
	for _, m := range running {
		m.awaitEnd(protocol.EndBackend)
	}
	c.history = history{}
	c.audit()
	for _, p := range c.nodes {
		log, err := os.ReadFile(p.log)
		if c.check(err); bytes.Contains(log, []byte("an actor failed")) {
			c.t.Errorf("an actor has failed on %s", p.name)
		}
	}
}

// recover waits for the cluster and its matches to be whole again, and audits them.
func (c *cluster) recover() {
	c.t.Helper()
	c.settle()
	c.progress(provenTicks)
	c.audit()
}
