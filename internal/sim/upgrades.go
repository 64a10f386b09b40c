package sim

import (
	"context"
	"fmt"
	"slices"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/registry"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// An upgrade is a record with which a zone has gone to another version.
type upgrade struct {
	tick    game.Tick
	epoch   protocol.Epoch // the last of the earlier version
	version string
	hash    uint32 // of the converted state
}

// Upgrade has a backend ask for match.upgrade. Like that of Call, done may be called more than once.
func (m *Match) Upgrade(version string, done func(api.Match, error)) {
	Call(m.Cluster, func(ctx context.Context, node *core.Core) (api.Match, error) {
		return node.Matches.Upgrade(ctx, "", api.Upgrade{ID: m.id, Nonce: m.nonce, Version: version})
	}, func(reply api.Match, err error) {
		m.Note("backend", "has upgraded %s to version %s: %s", m.id, version, outcome(err))
		for _, l := range m.zones {
			if err == nil && (reply.Version != version || m.main.ending == nil && l.ending == nil && l.spec != nil && !l.hasHad(version)) {
				m.Fault("a backend is told that %s has version %s, and the journal of %s has %s", m.id, reply.Version, l.name, l.version())
			}
		}
		done(reply, err)
	})
}

// Versions returns the version that the journal has for each zone, the main one first.
func (m *Match) Versions() (all []string) {
	for _, l := range m.zones {
		all = append(all, l.version())
	}
	return all
}

// Upgrades counts those in the main zone's journal.
func (m *Match) Upgrades() int { return len(m.main.upgrades) }

func (l *zoneHistory) version() string {
	if n := len(l.upgrades); n > 0 {
		return l.upgrades[n-1].version
	}
	return l.spec.GetGameVersion()
}

func (l *zoneHistory) hasHad(version string) bool {
	return l.spec.GetGameVersion() == version || slices.ContainsFunc(l.upgrades, func(u upgrade) bool { return u.version == version })
}

// checkVersion demands that no tick becomes final in another version than the main zone has, and that no zone is
// upgraded without it.
func (l *zoneHistory) checkVersion(r *pb.Record, epoch protocol.Epoch) {
	main := l
	if m := l.match(l.spec.GetMatch(), l.spec.GetNonce()); m != nil {
		main = m.main
	}
	if len(r.Hashes) > 0 && l.version() != main.version() {
		l.Fault("%s runs tick %d in version %s, and its main zone has version %s", l.name, r.Last, l.version(), main.version())
	}
	spec := r.Checkpoint.GetSpec()
	if spec.GetGame() == "" {
		return
	}
	l.checkModule(registry.Name{Game: spec.Game, Version: spec.GameVersion}, registry.Hash(fmt.Sprintf("%x", spec.GameHash)))
	if spec.GameVersion == l.version() {
		return
	}
	l.Note("journal", "%s goes from version %s to %s after tick %d", l.name, l.version(), spec.GameVersion, r.Last)
	l.upgrades = append(l.upgrades, upgrade{game.Tick(r.Last), epoch, spec.GameVersion, r.Checkpoint.Hash})
	if !r.HandedOver || spec.GameVersion != main.version() {
		l.Fault("%s is upgraded to version %s within an epoch, or while its main zone has %s", l.name, spec.GameVersion, main.version())
	}
}

// hashAfterUpgrade returns the hash that an epoch began with, if the zone was upgraded at that tick.
func (l *zoneHistory) hashAfterUpgrade(tick game.Tick, epoch protocol.Epoch) (hash uint32, ok bool) {
	for _, u := range l.upgrades {
		if u.tick == tick && u.epoch < epoch {
			hash, ok = u.hash, true
		}
	}
	return hash, ok
}

// versions returns the match's game in every version that the cluster has or can be given.
func (m *Match) versions() protocol.Games {
	all := slices.Concat(m.Cluster.config.Games, m.Cluster.config.Modules)
	return slices.DeleteFunc(all, func(g game.Game) bool { return g.Name != m.config.Game.Name })
}

// cross makes the upgrades that follow a Replay's sealed tick.
func (m *Match) cross(s *zones.Simulation, setup game.Setup) (*zones.Simulation, error) {
	tick, _ := s.Sealed()
	from := m.main.spec.GameVersion
	for _, u := range m.main.upgrades {
		if u.tick == tick {
			g, _ := m.versions().Find(m.config.Game.Name, u.version)
			next, err := zones.NewSimulation(g, setup, zones.Config{})
			if err == nil {
				err = next.Upgrade(from, tick, s.Snapshot())
			}
			if err != nil {
				return nil, err
			}
			if _, hash := next.Sealed(); hash != u.hash {
				return nil, fmt.Errorf("the upgrade after tick %d has another hash in the journal", tick)
			}
			s.Release()
			s = next
		}
		from = u.version
	}
	return s, nil
}
