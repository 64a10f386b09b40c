package playground

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/zones"
)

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

func sceneOf(name, mode string) (scene, error) {
	switch name {
	case "", arena.Game.Name:
		return arenaScene(mode)
	case plaza.Game.Name:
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
		settings:  api.Settings{Game: arena.Game.Name, Scheme: api.Scheme{Mode: mode, Replication: "state"}, MinPlayers: new(0), Options: json.RawMessage(`{"frags":0}`)},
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
		name: plaza.Game.Name, game: plaza.Game, team: teams[0], zone: "x1y1",
		settings:  api.Settings{Game: plaza.Game.Name, Options: json.RawMessage(`{"grid":3,"metres":24,"items":16,"duel":true}`)},
		behaviour: stroll, reaction: 250 * time.Millisecond,
	}
	for i := range 30 {
		s.bots = append(s.bots, api.Join{Player: fmt.Sprint("Bot ", i+1), Team: teams[i%len(teams)]})
	}
	return s
}
