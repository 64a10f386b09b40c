package master

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// checkpointRoom is what an upgraded state must leave of a record, for the roster and the key events.
const checkpointRoom = 256 << 10

// A conversion takes a zone's state at one tick to another version of its game. It shares nothing with the zone.
type conversion struct {
	rules    protocol.Rules
	spec     *pb.Spec // after the upgrade
	snapshot []byte   // before it
	limit    int      // of the snapshot after it; 0 for none

	sim *zones.Simulation // once it has run
}

// planConversion says why the zone cannot go to a version, as far as that is known without calling the game.
func (m *Master) planConversion(version string) (*conversion, *pb.Refusal) {
	old := m.State.Spec
	seats := old.MaxPlayers
	if old.Zone != "" {
		seats = old.Seats
	}
	rules, ok := m.State.games.Lookup(old.Game, version)
	switch {
	case !ok:
		return nil, protocol.Refuse(protocol.Conflict, fmt.Sprintf("version: the node that runs %s does not have %q; drain that node, or give it the version",
			protocol.KeyOf(old), version))
	case !slices.Contains(rules.UpgradesFrom, old.GameVersion):
		return nil, protocol.Refuse(protocol.Invalid, fmt.Sprintf("version: %q upgrades from %q, and the match runs %q", version, rules.UpgradesFrom, old.GameVersion))
	case rules.MaxPlayers > 0 && int(seats) > rules.MaxPlayers:
		return nil, protocol.Refuse(protocol.Invalid, fmt.Sprintf("version: %q has room for %d players, and the match has %d seats", version, rules.MaxPlayers, seats))
	}
	tick, _ := m.State.sim.Sealed()
	c := &conversion{rules: rules, spec: proto.CloneOf(old), snapshot: slices.Clone(m.State.sim.Snapshot())}
	rules.Stamp(c.spec)
	c.spec.UpgradedFrom, c.spec.UpgradedAt = new(old.GameVersion), uint32(tick)
	if m.MaxRecord != nil {
		c.limit = max(m.MaxRecord()-checkpointRoom, len(c.snapshot))
	}
	return c, nil
}

// convert loads the old state in the new version.
func (c *conversion) convert() (err error) {
	if c.sim, err = protocol.Simulate(c.rules.Game, c.spec); err != nil {
		return err
	}
	return c.sim.Upgrade(c.spec.GetUpgradedFrom(), game.Tick(c.spec.UpgradedAt), c.snapshot)
}

// run converts the state, and checks that the zone could go on from the result.
func (c *conversion) run() *pb.Refusal {
	err := c.convert()
	if err == nil {
		err = c.check()
	}
	if err != nil {
		c.sim.Release()
		return protocol.Refuse(protocol.Invalid, clip(fmt.Sprintf("version: %q cannot load the state of %s, which goes on as it was: %v",
			c.spec.GameVersion, protocol.KeyOf(c.spec), err), 1024))
	}
	return nil
}

// check does on a copy what the next epoch will do first: it loads the checkpoint, runs a tick and shows it.
func (c *conversion) check() (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("its View failed: %v", cause)
		}
	}()
	snapshot, tick := c.sim.Snapshot(), game.Tick(c.spec.UpgradedAt)
	if c.limit > 0 && len(snapshot) > c.limit {
		return fmt.Errorf("the state would take %d bytes, and the journal has room for %d", len(snapshot), c.limit)
	}
	next, err := protocol.Simulate(c.rules.WithLevel(c.sim.Prepared().Setup.Level), c.spec)
	if err != nil {
		return err
	}
	defer next.Release()
	if _, err := next.NewMove(); err != nil {
		return err
	}
	if err := protocol.CheckReplication(c.spec, next.State()); err != nil {
		return err
	}
	if err := next.Load(tick, snapshot); err != nil {
		return err
	}
	if _, err := next.Run(tick + 1); err != nil {
		return err
	}
	if viewer, ok := next.State().(game.Viewer); ok {
		view := viewer.View(nil)
		return cmp.Or(game.CheckView(view), game.CheckExtras(view, game.ExtrasOf(next.State(), nil)), game.CheckGlobals(game.GlobalsOf(next.State())))
	}
	return nil
}

// adopt puts the result of a conversion in the place of the game.
func (s *State) adopt(c *conversion) {
	s.Spec = c.spec
	s.setGame(c.rules.Game, c.sim)
	_, s.Hash = c.sim.Sealed()
}

// applyUpgrade follows a record's part in an upgrade, after its ticks. With both versions of the game it converts the
// state again, and so checks the checkpoint.
func (s *State) applyUpgrade(r *pb.Record) error {
	s.upgrade = r.Upgrade
	spec := r.Checkpoint.GetSpec()
	if spec == nil || spec.GameVersion == s.Spec.GameVersion {
		if spec != nil && spec.UpgradedFrom != nil && spec.UpgradedAt == r.Last {
			s.Hash = r.Checkpoint.Hash // a takeover may begin with the upgrade's record, whose ticks have the old version's hashes
		}
		return nil
	}
	if spec.GetUpgradedFrom() != s.Spec.GameVersion || spec.UpgradedAt != r.Last || !onlyRulesDiffer(s.Spec, spec) {
		return fmt.Errorf("the upgrade after tick %d is damaged", r.Last)
	}
	old := s.sim
	defer old.Release()
	s.Spec, s.Hash, s.game, s.sim = spec, r.Checkpoint.Hash, game.Game{}, nil
	g, ok := protocol.GameOf(s.games, spec)
	if !ok || old == nil {
		return nil
	}
	c := &conversion{rules: protocol.Rules{Game: g}, spec: spec, snapshot: old.Snapshot()}
	defer s.releaseUnlessOwn(&c.sim)
	if err := c.convert(); err != nil {
		return fmt.Errorf("the upgrade to version %q after tick %d fails: %w", spec.GameVersion, r.Last, err)
	}
	if err := checkLevel(c.sim, r.Checkpoint); err != nil {
		return fmt.Errorf("the upgrade to version %q after tick %d fails: %w", spec.GameVersion, r.Last, err)
	}
	if s.adopt(c); s.Hash != r.Checkpoint.Hash {
		return &Mismatch{Tick: s.Final, Journal: r.Checkpoint.Hash, Replay: s.Hash}
	}
	return nil
}

func onlyRulesDiffer(old, next *pb.Spec) bool {
	s := proto.CloneOf(old)
	s.GameVersion, s.GameHash, s.ClientHash, s.UpgradedFrom, s.UpgradedAt = next.GameVersion, next.GameHash, next.ClientHash, next.UpgradedFrom, next.UpgradedAt
	return s.EqualVT(next)
}

// Versions returns the versions of its game that a node needs to run the zone: the present one, and the one that it may
// have promised to go to.
func (s *State) Versions() []string {
	if s.upgrade.GetPrepared() {
		return []string{s.Spec.GetGameVersion(), s.upgrade.Version}
	}
	return []string{s.Spec.GetGameVersion()}
}

// RunsWith reports whether a node with these games can take the zone over.
func (s *State) RunsWith(games protocol.Catalog) bool {
	_, ok := protocol.GameOf(games, s.Spec)
	if ok && s.upgrade.GetPrepared() {
		_, ok = games.Lookup(s.Spec.Game, s.upgrade.Version)
	}
	return ok
}

// newestFormat is the highest Record.version that this program reads.
const newestFormat = 2

// format returns the version of the zone's next record. A node that knows only the first takes no zone over that has a
// later one, and can still describe a match that is over.
func (s *State) format() uint32 {
	if s.Ending == nil && (len(s.Spec.GameHash) > 0 || s.Spec.UpgradedFrom != nil || s.upgrade != nil || s.barsPlayers()) {
		return newestFormat
	}
	return protocol.Version
}
