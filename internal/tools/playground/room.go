package playground

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// idleFor is how long a room outlasts its last visitor. A hidden tab calls once a minute.
const idleFor = 90 * time.Second

// A room is the match of one scene, and its bots. Every tab that picks that scene meets there.
type room struct {
	match   string
	visited time.Time
	close   context.CancelFunc
}

// open returns the id of a scene's match, which it makes if there is none.
func (p *playground) open(ctx context.Context, s scene) (string, error) {
	p.opening.Lock()
	defer p.opening.Unlock()
	p.mu.Lock()
	r := p.rooms[s.name]
	if r != nil {
		r.visited = time.Now()
	}
	p.mu.Unlock()
	if r != nil {
		if m, err := repeat(ctx, p.api.Get, r.match); err != nil || m.Status != api.StatusOf(pb.Phase_PHASE_ENDED) {
			return r.match, err
		}
		r.close()
	}
	p.opened++
	m, err := repeat(ctx, p.api.Create, api.Create{ID: fmt.Sprintf("%s-%d", s.name, p.opened), Settings: s.settings})
	if err != nil {
		return "", err
	}
	life, cancel := context.WithCancel(p.life)
	for _, join := range s.bots {
		join.ID = m.ID
		p.work.Go(func() { p.keepBot(life, join, s) })
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rooms[s.name] = &room{match: m.ID, visited: time.Now(), close: cancel}
	return m.ID, nil
}

// closeIdleRooms runs for as long as the playground.
func (p *playground) closeIdleRooms() {
	for retry.Sleep(p.life, idleFor/10) {
		var idle []*room
		p.opening.Lock()
		p.mu.Lock()
		for name, r := range p.rooms {
			if time.Since(r.visited) > idleFor {
				idle = append(idle, r)
				delete(p.rooms, name)
			}
		}
		p.mu.Unlock()
		p.opening.Unlock()
		for _, r := range idle {
			r.close()
			_, _ = p.api.End(p.life, r.match) // or else it ends by its own idle timeout
		}
	}
}

// A scene is what a tab can choose: arena under one scheme, or plaza.
type scene struct {
	name     string
	game     game.Game
	settings api.Settings
	// team and zone are where tabs begin.
	team, zone string

	bots      []api.Join // without the match's id
	behaviour func() behaviour
	reaction  time.Duration // how often a bot looks
}

// Games returns the names of those of a program's games that the page can draw.
func Games(games protocol.Games) (names []string) {
	for _, g := range []game.Game{arena.Game, plaza.V2} {
		if _, ok := games.Find(g.Name, g.Version); ok {
			names = append(names, g.Name)
		}
	}
	return names
}

func sceneOf(name, mode string) (scene, error) {
	switch name {
	case "", arena.Game.Name:
		return arenaScene(mode)
	case plaza.V2.Name:
		return plazaScene(), nil
	}
	return scene{}, api.Errorf(protocol.Invalid, "game: %q is neither arena nor plaza", name)
}

func arenaScene(mode string) (scene, error) {
	if mode == "" {
		return scene{}, api.Errorf(protocol.Invalid, "mode: give a scheme")
	}
	s := scene{
		name: mode, game: arena.Game,
		settings:  api.Settings{Game: arena.Game.Name, Version: arena.Game.Version, Scheme: api.Scheme{Mode: mode, Replication: "state"}, MinPlayers: new(0), Options: json.RawMessage(`{"frags":0}`)},
		bots:      []api.Join{{Player: "Bot Amber"}, {Player: "Bot Birch"}, {Player: "Bot Cobalt"}},
		behaviour: fight, reaction: 120 * time.Millisecond, // slow enough for a person to beat it
	}
	if mode == string(zones.Lockstep) {
		s.settings.Replication = "inputs"
	}
	if _, err := s.settings.Spec(); err != nil {
		return s, api.Errorf(protocol.Invalid, "%v", err)
	}
	return s, nil
}

// plazaScene has zones that are smaller than a player sees, so that a border is always in sight.
func plazaScene() scene {
	teams := [...]string{"blue", "orange"}
	s := scene{
		name: plaza.V2.Name, game: plaza.V2, team: teams[0], zone: "x1y1",
		settings:  api.Settings{Game: plaza.V2.Name, Version: plaza.V2.Version, Options: json.RawMessage(`{"grid":3,"metres":24,"items":16,"duel":true}`)},
		behaviour: stroll, reaction: 250 * time.Millisecond,
	}
	for i := range 30 {
		s.bots = append(s.bots, api.Join{Player: fmt.Sprint("Bot ", i+1), Team: teams[i%len(teams)]})
	}
	return s
}
