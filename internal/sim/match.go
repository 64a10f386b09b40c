package sim

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/cluster/capacity"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/runtime/request"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// Nodes is the usual size of the cluster that New makes.
const Nodes = 3

// Config describes a match of one zone, for New.
type Config struct {
	Game    game.Game
	Options string // JSON, for the game
	Zone    zones.Config
	Seed    uint64
	Nodes   int // if not the usual number
	// CPU is as in ClusterConfig.
	CPU func(*Node) capacity.Reading

	StateReplication bool
	Budget           uint32 // bytes of entities a second
	MinPlayers       int
	Mesh             bool

	// OnFrame, if set, is told of each frame that the zone publishes.
	OnFrame func(*pb.Frame)
	// OnUplink, if set, is lent each that a gateway sends to the zone.
	OnUplink func(*pb.Uplink)
}

// Match is a match and its clients, on a cluster.
type Match struct {
	*Cluster
	// Clients holds all who have joined, in that order.
	Clients []*Client

	id         string
	nonce      string // as a backend has been told it
	ended      bool   // a backend has asked for that
	next       *Match // its rematch
	config     Config
	main       *zoneHistory
	zones      []*zoneHistory
	stream     []*pb.Event // the key events that backends have been given
	commands   map[string]*backendCommand
	unanswered int
	ends       []*end // of the mesh's links
}

func (c *Cluster) addMatch(id string, config Config) *Match {
	m := &Match{Cluster: c, id: id, config: config, commands: map[string]*backendCommand{}}
	m.main = m.zone(protocol.MainZone)
	for _, earlier := range c.matches {
		if earlier.id == id { // the epochs go on
			m.main.tail.Epoch = earlier.main.tail.Epoch
		}
	}
	c.matches = append(c.matches, m)
	return m
}

func (m *Match) zone(name string) *zoneHistory {
	key := protocol.ZoneKey(m.id, name)
	for _, l := range m.zones {
		if l.name == key {
			return l
		}
	}
	m.zones = append(m.zones, &zoneHistory{Cluster: m.Cluster, name: key, epochs: map[protocol.Epoch]*epoch{}})
	return m.zones[len(m.zones)-1]
}

// Create has a backend make a match, and calls made once it is told so.
func (c *Cluster) Create(r api.Create, made func(*Match)) *Match {
	g := c.config.Games[slices.IndexFunc(c.config.Games, func(g game.Game) bool { return g.Name == r.Game })]
	m := c.addMatch(r.ID, Config{Game: g})
	Call(c, func(ctx context.Context, node *core.Core) (api.Match, error) { return node.Matches.Create(ctx, "", r) }, func(reply api.Match, err error) {
		if err != nil || m.main.spec == nil {
			c.Fault("a backend makes %s, and is told %s while the journal has %d records", m.id, outcome(err), len(m.main.records))
		} else if made != nil {
			m.nonce = reply.Nonce
			made(m)
			made = nil
		}
	})
	return m
}

// New starts a cluster with a store beside it, and a match on its first node, which waits for its players.
func New(config Config) (*Match, error) {
	create, err := config.request()
	if err != nil {
		return nil, err
	}
	g := config.Game
	g.Zones = nil
	c, err := NewCluster(ClusterConfig{Seed: config.Seed, Games: protocol.Games{g}, Nodes: cmp.Or(config.Nodes, Nodes), CPU: config.CPU})
	if err != nil {
		return nil, err
	}
	m, first := c.addMatch("sim", config), c.Nodes[0].run
	first.Go(func() {
		env := first.core.Env
		var answer *pb.Answer
		answer, err = request.Ask(context.Background(), env.System, first, actors.HostPID(env.Self), create, protocol.RequestTimeout)
		if refusal := answer.GetRefusal(); refusal != nil {
			err = errors.New(refusal.Detail)
		}
	})
	if !c.RunUntil(startWithin, func() bool { return err != nil || m.main.latest != nil }) || err != nil {
		c.Close()
		return nil, cmp.Or(err, errors.New("the match has published no frame"))
	}
	return m, nil
}

// request is made for a node's host, since the API would choose the node, and has narrower limits.
func (c Config) request() (*pb.Create, error) {
	z, err := c.Zone.Normalize()
	if err != nil {
		return nil, err
	}
	spec := &pb.Spec{Match: "sim", Nonce: 1, Game: c.Game.Name, GameVersion: c.Game.Version, Seed: c.Seed,
		Options: []byte(c.Options), Mesh: c.Mesh, StateReplication: c.StateReplication, Budget: c.Budget, MinPlayers: uint32(c.MinPlayers),
		MaxPlayers: uint32(cmp.Or(c.Game.MaxPlayers, protocol.MaxPlayers)), IdleTimeout: (24 * time.Hour).Microseconds()}
	protocol.SetConfig(spec, z)
	spec.TickNanos = uint32(z.Tick % time.Microsecond)
	settings, err := json.Marshal(api.Scheme{Replication: "inputs"}) // unless the spec says otherwise
	return &pb.Create{Spec: spec, Settings: settings}, err
}

// Zone returns the settings of the scheme, with their defaults.
func (m *Match) Zone() zones.Config { return m.main.scheme }

// ID returns the match's id.
func (m *Match) ID() string { return m.id }

// Master returns the main zone's latest epoch.
func (m *Match) Master() *master.Master { return m.main.latest.master }

// Frame returns the counters and times of the latest epoch's last frame.
func (m *Match) Frame() *pb.Frame {
	if m.main.latest == nil {
		return nil
	}
	return m.main.latest.frame
}

// Owner returns the node of the latest epoch, or before there is one the first node.
func (m *Match) Owner() *Node {
	if m.main.latest == nil {
		return m.Nodes[0]
	}
	return m.main.latest.run.node
}

// Ending returns why the match is over, once the journal has that.
func (m *Match) Ending() *pb.Status { return m.main.ending }

// Time returns the true match time, and whether the match is running.
func (m *Match) Time() (time.Duration, bool) {
	e := m.main.latest
	running := !e.run.Dead() && e.frame.GetStatus().GetPhase() == pb.Phase_PHASE_RUNNING
	return e.run.Now() - protocol.Micros(e.frame.Origin), running
}

// Started lets time pass until the match's time has begun, and reports whether it did in the limit.
func (m *Match) Started(limit time.Duration) bool {
	return m.RunUntil(limit, func() bool {
		t, running := m.Time()
		return running && t >= 0
	})
}

// HandOver asks the main zone to move to the next node in good order.
func (m *Match) HandOver() {
	from := m.Owner()
	to := m.nodeAfter(from)
	if !from.Serving() || to == from {
		return
	}
	env, move := from.run.core.Env, &pb.Call{Body: &pb.Call_Move{Move: to.run.core.Env.Self}}
	from.run.Go(func() { // a refusal is as good as any other outcome
		_, _ = request.Ask(context.Background(), env.System, env.Scheduler, actors.MatchPID(env.Self, m.id), move, time.Second)
	})
}

// Crash kills the main zone's node, with its connections. After the outage it is back, empty.
func (m *Match) Crash(outage time.Duration) { m.Owner().Crash(outage, false) }

// Depose cuts the main zone's node off for long enough that another takes over. It goes on serving its own players.
func (m *Match) Depose() { m.Partition(time.Second, m.Owner().Host) }

// Converged returns an error that names what is not in step: a zone without a living owner, a backend without an
// answer, or a client who lags or has actions that are not final. Ask after some seconds without faults or actions.
func (m *Match) Converged() error {
	for _, l := range m.zones {
		if e := l.latest; l.ending == nil && (e == nil || e.run.Dead() || protocol.Epoch(e.frame.Epoch) != l.tail.Epoch || e.frame.Status.GetPhase() == pb.Phase_PHASE_PAUSED) {
			return fmt.Errorf("%s is not running in epoch %d", l.name, l.tail.Epoch)
		}
	}
	if m.unanswered > 0 && m.Frame().GetStatus().GetPhase() != pb.Phase_PHASE_WAITING {
		return fmt.Errorf("%d commands of backends to %s have no answer", m.unanswered, m.id)
	}
	for _, c := range m.Clients {
		if err := c.inStep(); err != nil {
			return err
		}
	}
	return nil
}

// Reusable reports whether another match may take the id. A request for a seat cannot say which match it means.
func (m *Match) Reusable() bool {
	return m.main.closed() && !m.ManyZones() && !slices.ContainsFunc(m.Clients, func(c *Client) bool { return c.machine == nil && !c.Over() })
}

// Over reports whether every journal of the match is closed, and everybody has been told.
func (m *Match) Over() bool {
	return m.unanswered == 0 && !slices.ContainsFunc(m.zones, func(l *zoneHistory) bool { return !l.closed() }) &&
		!slices.ContainsFunc(m.Clients, func(c *Client) bool { return !c.Over() })
}

// Finish ends the match, waits until it is Over, and returns what the audit finds in the whole cluster.
func (m *Match) Finish() error {
	m.End()
	if !m.RunUntil(protocol.MaxDelay+2*protocol.SeatHold, m.Over) {
		m.Fault("%s has not come to its end: its journal is closed: %v; %v", m.id, m.main.closed(), m.Converged())
	}
	m.audit()
	return m.Err()
}
