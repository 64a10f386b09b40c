// Package sim plays one match on a simulated clock and network, through the real master, roster,
// gateway and player. It stands in for the actors, NATS, the journal and the sockets, can break each
// of them, and audits the result against the journal. The same seed gives the same run.
package sim

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// Nodes is the size of the simulated cluster.
const Nodes = 3

// Config describes a match.
type Config struct {
	Game    game.Game
	Options string // JSON, for the game
	Zone    zones.Config
	Seed    uint64

	StateReplication bool
	Budget           uint32 // bytes of entities a second
	MinPlayers       int
	Mesh             bool

	// OnFrame, if set, is told of each frame that the zone publishes.
	OnFrame func(*pb.Frame)
	// OnUplink, if set, is told of each that reaches the zone.
	OnUplink func(*pb.Uplink)
}

// Match is a match, the cluster that runs it, and its clients.
type Match struct {
	agenda
	// BusLoss is the share of messages between nodes that are lost.
	BusLoss float64
	// Clients holds all who have joined, in that order.
	Clients []*Client

	config  Config
	spec    *pb.Spec
	games   protocol.Games
	random  *rand.Rand
	nodes   []*node
	hosts   []*host // by epoch, from 1
	journal journal
	ending  bool
	faults  []error
	ends    []*end // of the mesh's links
}

// New makes a match on the first node, which waits for its players.
func New(c Config) (_ *Match, err error) {
	if c.Zone, err = c.Zone.Normalize(); err != nil {
		return nil, err
	}
	m := &Match{config: c, games: protocol.Games{c.Game}, random: rand.New(rand.NewPCG(c.Seed, 0))}
	m.spec = &pb.Spec{Match: "sim", Nonce: 1, Game: c.Game.Name, GameVersion: c.Game.Version, Seed: c.Seed,
		Options: []byte(c.Options), Mesh: c.Mesh, StateReplication: c.StateReplication, Budget: c.Budget, MinPlayers: uint32(c.MinPlayers),
		MaxPlayers: uint32(cmp.Or(c.Game.MaxPlayers, protocol.MaxPlayers)), IdleTimeout: time.Hour.Microseconds()}
	protocol.SetConfig(m.spec, c.Zone)
	m.spec.TickNanos = uint32(c.Zone.Tick % time.Microsecond)
	m.config.Zone.Tick -= time.Duration(m.spec.TickNanos)
	genesis, err := master.FirstRecord(c.Game, m.spec, &pb.Roster{})
	if err != nil {
		return nil, err
	}
	for i := range Nodes {
		m.nodes = append(m.nodes, &node{match: m, name: fmt.Sprint("node", i), phase: m.Between(0, pulse),
			clock: Clock{Offset: m.Between(time.Second, time.Hour), Drift: (m.random.Float64() - 0.5) * 40e-6}})
	}
	m.store(1, genesis, true)
	m.adopt(m.nodes[0])
	return m, errors.Join(m.faults...)
}

// Rand returns the simulation's random numbers.
func (m *Match) Rand() *rand.Rand { return m.random }

// Between returns a random duration.
func (m *Match) Between(low, high time.Duration) time.Duration {
	return low + time.Duration(m.random.Int64N(int64(high-low)+1))
}

// Zone returns the settings of the scheme, with their defaults.
func (m *Match) Zone() zones.Config { return m.config.Zone }

func (m *Match) owner() *host { return m.hosts[len(m.hosts)-1] }

// Master returns the zone's latest epoch.
func (m *Match) Master() *master.Master { return m.owner().master }

// Frame returns the last frame of the latest epoch.
func (m *Match) Frame() *pb.Frame { return m.owner().frame }

// Time returns the true match time, and whether the match is running.
func (m *Match) Time() (time.Duration, bool) {
	h := m.owner()
	running := !h.gone && h.frame.GetStatus().GetPhase() == pb.Phase_PHASE_RUNNING
	return h.node.now() - protocol.Micros(h.frame.GetOrigin()), running
}

// Started lets time pass until the match's time has begun, and reports whether it did in the limit.
func (m *Match) Started(limit time.Duration) bool {
	return m.RunUntil(limit, func() bool {
		t, running := m.Time()
		return running && t >= 0
	})
}

// Published returns the key events that backends have been given.
func (m *Match) Published() []*pb.Event { return m.journal.published }

func (m *Match) fault(format string, args ...any) {
	const enough = 10
	if len(m.faults) < enough {
		m.faults = append(m.faults, fmt.Errorf("at %v: %w", m.now, fmt.Errorf(format, args...)))
	}
}

// HandOver moves the zone to the next node in good order.
func (m *Match) HandOver() {
	if h := m.owner(); !h.gone {
		h.master.HandOver()
		h.work()
	}
}

// Crash kills the zone's node, with its connections. After the outage another node takes the zone
// over, and the dead one is back, empty.
func (m *Match) Crash(outage time.Duration) {
	if h := m.owner(); !h.gone {
		h.node.crash(outage)
	}
}

// Depose has another node take the zone over from an owner that is alive, and goes on publishing
// until an append fails.
func (m *Match) Depose() {
	if h := m.owner(); !h.gone {
		m.succeed(h)
	}
}

// CutJournal makes the journal unreachable for a while.
func (m *Match) CutJournal(d time.Duration) { m.journal.backAt = max(m.journal.backAt, m.now+d) }

// Kick takes a player's seat away.
func (m *Match) Kick(c *Client) {
	m.withOwner(func(h *host) bool {
		_, refusal := h.master.Kick(h.node.now(), c.name)
		return refusal != master.Moving
	})
}

// Command gives a backend's command, and repeats it until it is final, as a backend does.
func (m *Match) Command(key string, data []byte) {
	m.withOwner(func(h *host) bool {
		m.keepKeys(h.master)
		_ = h.master.Command(h.node.now(), master.KeyOf(key), data) // a refusal is tried again
		_, _, final := h.master.State.Outcome(master.KeyOf(key), data)
		return final
	})
}

// withOwner calls a function with the zone's owner of the moment, until it succeeds or the match ends.
func (m *Match) withOwner(try func(*host) bool) {
	h := m.owner()
	done := h.master.Phase() == pb.Phase_PHASE_ENDED || !h.gone && try(h)
	if h.work(); !done {
		m.After(20*time.Millisecond, func() { m.withOwner(try) })
	}
}

// Converged returns an error that names a client who is not in step with the zone: one who lags, or
// has actions that are not final. Ask after some seconds without faults or actions.
func (m *Match) Converged() error {
	f := m.Frame()
	for _, c := range m.Clients {
		i := c.Session.Info()
		behind := m.config.Zone.End(game.Tick(f.GetShown()-min(uint32(i.Shown), f.GetShown()))) - c.config.Delay
		stuck := i.Pending > 0 && f.GetStatus().GetPhase() != pb.Phase_PHASE_WAITING
		if c.Session.Refusal() == nil && (i.Epoch != f.GetEpoch() || behind > time.Second || stuck) {
			return fmt.Errorf("%s is at tick %d of epoch %d with %d actions pending, and the zone at tick %d of epoch %d",
				c.name, i.Shown, i.Epoch, i.Pending, f.GetShown(), f.GetEpoch())
		}
	}
	return nil
}

// Finish ends the match, waits until every client has been told, and returns what the audit finds.
func (m *Match) Finish() error {
	m.ending = true
	m.owner().work()
	waiting := "the zone"
	over := m.RunUntil(5*time.Minute, func() bool {
		for _, c := range m.Clients {
			if c.Session.Refusal() == nil {
				waiting = c.name
				return false
			}
		}
		return m.Master().Closing() != nil
	})
	if !over {
		m.fault("%s has not come to the end of the match", waiting)
	}
	m.audit()
	if err := errors.Join(m.faults...); err != nil {
		return fmt.Errorf("seed %d: %w", m.config.Seed, err)
	}
	return nil
}
