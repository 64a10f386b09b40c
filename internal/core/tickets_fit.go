package core

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// A node remembers for so long that a pool's settings work, for up to maxFits pools.
	fitFor  = 10 * time.Second
	maxFits = 1024
)

// A fit is a pool's settings, as its game has accepted them.
type fit struct {
	settings []byte
	version  string
	at       time.Duration
}

// fit has the game start once with a pool's settings, so that a ticket for which no match could be made is refused now.
// It returns the settings of the pool's matches.
func (t *Tickets) fit(ctx context.Context, r api.Enter, pool *pb.Pool, s api.Settings) ([]byte, error) {
	version, err := t.matches.version(s.Game, s.Version)
	if err != nil {
		return nil, err
	}
	now := t.env.Scheduler.Now()
	t.mu.Lock()
	known, ok := t.fits[pool.Id]
	t.mu.Unlock()
	if ok && known.version == version && now-known.at < fitFor {
		return known.settings, nil
	}
	fitted, err := t.check(ctx, s, version)
	if e := api.AsError(err); err != nil && e.Code == protocol.Invalid {
		if e.Limit == protocol.LimitSeats && (r.Settings == nil || r.Settings.MaxPlayers == nil) {
			e.Message = "team_size: the teams' players are " + strings.TrimPrefix(e.Message, "max_players: ")
		} else {
			e.Message = "settings." + e.Message
		}
		return nil, e
	}
	if err == nil {
		s, err = api.FitTeams(s, fitted, r.Teams*r.TeamSize)
	}
	if err != nil {
		return nil, err
	}
	settings, _ := s.Canonical()
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.fits) >= maxFits {
		clear(t.fits)
	}
	t.fits[pool.Id] = fit{settings, version, now}
	return settings, nil
}

// check returns the spec that a match with the settings would have.
func (t *Tickets) check(ctx context.Context, s api.Settings, version string) (*pb.Spec, error) {
	spec, _ := s.Spec() // Parse has checked it
	spec.Match, spec.GameVersion = "check", version
	if err := t.matches.placer.checkRegion(spec); err != nil {
		return nil, err
	}
	canonical, _ := s.Canonical()
	for {
		nodes := slices.DeleteFunc(t.cluster.Members(), func(m membership.Member) bool { return !m.Has(protocol.QueueID, "") || !m.Has(s.Game, version) })
		if len(nodes) == 0 {
			return nil, api.Errorf(protocol.Unavailable, "game: the nodes that have %s are starting, or must be upgraded for matchmaking", s.Game)
		}
		node := nodes[max(slices.IndexFunc(nodes, named(membership.NameOf(t.env.Self))), 0)]
		answer, err := t.calls.ask(ctx, actors.HostPID(node.Address()), &pb.Check{Create: &pb.Create{Spec: spec, Settings: canonical}})
		if api.Code(err) == protocol.Unavailable && !t.cluster.Alive(node.Address()) { // the settings may be what killed it
			return nil, api.Errorf(api.Timeout, "node %s died while it was checking the settings", node.Name)
		}
		if api.Code(err) != protocol.Unavailable || !t.env.Scheduler.Sleep(ctx, askAgain) {
			return answer.GetMatch().GetSpec(), err
		}
	}
}
