package core

import (
	"cmp"
	"context"
	"slices"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/storage/registry"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Upgrade answers match.upgrade, once every zone of the match has the version in its journal.
func (m *Matches) Upgrade(ctx context.Context, _ string, r api.Upgrade) (api.Match, error) {
	nonce, err := api.ParseNonce(r.Nonce)
	if err := cmp.Or(err, checkName("version", r.Version)); err != nil {
		return api.Match{}, err
	}
	d, err := m.calls.describe(ctx, r.ID, "", getOf(nonce))
	if err == nil && d.Spec.GameVersion != r.Version {
		d, err = m.upgrade(ctx, d.Spec, r.Version)
	}
	if err == nil && d.Status.GetPhase() != pb.Phase_PHASE_ENDED {
		err = m.eachZone(d.Spec, func(zone string) error { return m.awaitVersion(ctx, d.Spec, zone) })
	}
	return asMatch(d, err)
}

func (m *Matches) upgrade(ctx context.Context, spec *pb.Spec, version string) (*pb.Description, error) {
	if _, err := m.version(spec.Game, version); err != nil {
		return nil, err
	}
	if err := m.games.checkPlayersFollow(spec, version); err != nil {
		return nil, err
	}
	call := func(zone string, trial bool) (*pb.Answer, error) {
		return m.calls.callLive(ctx, spec.Match, zone, &pb.Call{Nonce: spec.Nonce, Body: &pb.Call_Upgrade{Upgrade: &pb.UpgradeCall{Version: version, Trial: trial}}})
	}
	// No zone stops before all have loaded a copy of their state.
	err := m.eachZone(spec, func(zone string) error {
		answer, err := call(zone, true)
		if d := answer.GetMatch(); d != nil { // it has taken the call for a match.get
			return tooOld(d)
		}
		return err
	})
	if err == nil {
		err = m.noteModule(ctx, spec, version)
	}
	if err != nil {
		return nil, err
	}
	answer, err := call("", false)
	if d := answer.GetMatch(); d != nil && d.Spec.GameVersion != version {
		return nil, tooOld(d)
	}
	return answer.GetMatch(), err
}

// checkPlayersFollow refuses an upgrade that would leave players without the module from which they compute the match.
func (g *Games) checkPlayersFollow(spec *pb.Spec, version string) error {
	inputs := func(z *pb.Zone) bool { return z.Scheme != nil && !z.Scheme.StateReplication }
	if g.store == nil || spec.StateReplication && !slices.ContainsFunc(spec.Zones, inputs) {
		return nil
	}
	x := g.store.Index()
	old, _ := x.Find(registry.Name{Game: spec.Game, Version: spec.GameVersion})
	if next, ok := x.Find(registry.Name{Game: spec.Game, Version: version}); ok && !next.CompiledIn && old.Public() && !next.Public() {
		return api.Errorf(protocol.Invalid, "version: match %s replicates inputs, so its players run the module of %q, and %q is not public; push a version that is",
			spec.Match, spec.GameVersion, version)
	}
	return nil
}

func tooOld(d *pb.Description) error {
	return api.Errorf(protocol.Conflict, "node %s, which runs %s, has a release of tickmesh without upgrades; drain it", describe(d).Node, protocol.KeyOf(d.Spec))
}

func (m *Matches) noteModule(ctx context.Context, spec *pb.Spec, version string) error {
	hash, err := m.games.hashOf(ctx, spec.Game, version)
	if err != nil {
		return err
	}
	return m.eachZone(spec, func(zone string) error {
		id, err := m.env.Journal.Locate(ctx, actors.ZoneID(protocol.ZoneKey(spec.Match, zone)))
		if err != nil {
			return err
		}
		return m.env.Journal.NoteModule(ctx, id, hash)
	})
}

// awaitVersion waits until a zone has heard of the main zone's upgrade.
func (m *Matches) awaitVersion(ctx context.Context, main *pb.Spec, zone string) error {
	for zone != protocol.MainZone {
		d, err := m.calls.describe(ctx, main.Match, zone, getOf(main.Nonce))
		if err != nil || d.Spec.GameVersion != main.GetUpgradedFrom() || main.UpgradedFrom == nil || d.Status.GetPhase() == pb.Phase_PHASE_ENDED {
			return err
		}
		if !m.env.Scheduler.Sleep(ctx, askAgain) {
			return api.Errorf(api.Timeout, "the match has been upgraded, and its zone %s has yet to follow", zone)
		}
	}
	return nil
}

// eachZone calls a function for all of a match's zones at once, and returns the first zone's error.
func (m *Matches) eachZone(spec *pb.Spec, do func(zone string) error) error {
	if len(spec.Zones) == 0 {
		return do(protocol.MainZone)
	}
	errs := make([]error, len(spec.Zones))
	var all scheduler.Group
	for i, z := range spec.Zones {
		all.Go(m.env.Scheduler, func() { errs[i] = do(z.Name) })
	}
	all.Wait(m.env.Scheduler)
	return cmp.Or(errs...)
}
