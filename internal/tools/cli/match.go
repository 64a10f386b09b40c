package cli

import (
	"encoding/json"

	"github.com/tickmesh/tickmesh/internal/api"
)

// matchFlags is what bots and lab share. Each has its own --mode and --duration.
type matchFlags struct {
	Matches     int    `group:"Matches" default:"1" help:"How many matches to create."`
	Players     int    `group:"Matches" default:"8" help:"Players in each."`
	Game        string `group:"Matches" default:"${game}" help:"The game to play: its name, or a module's file."`
	Tick        string `group:"Matches" placeholder:"40ms" help:"The length of a tick."`
	Replication string `group:"Matches" placeholder:"KIND" help:"state or inputs (default: as in match.create; the lab's is inputs, which all four schemes have)."`
	Playout     string `group:"Matches" placeholder:"auto" help:"The playout delay, or auto."`
	Late        string `group:"Matches" placeholder:"defer" help:"What becomes of a late command: defer or drop."`
	Window      string `group:"Matches" placeholder:"400ms" help:"How far a rollback may go."`
	Options     string `group:"Matches" placeholder:"JSON" help:"Options for the game."`
	playerFlags
}

// playerFlags says what bots do, and over which links.
type playerFlags struct {
	Inputs []string `group:"Players" sep:"none" placeholder:"FILE" help:"Recorded controls; repeatable. Players take the files in turn (default: a model of a player)."`
	Link   []string `group:"Players" sep:"none" placeholder:"SPEC-or-FILE" help:"A model such as rtt=60ms,jitter=5ms,loss=1%, or a recorded link; repeatable. Players take them in turn."`
	Seed   uint64   `group:"Players" default:"1" help:"Seeds the matches, the bots and the links."`
}

// settings returns the flags as match.create takes them, unchecked.
func (f *matchFlags) settings(mode string) api.Settings {
	s := api.Settings{Game: f.Game, Scheme: api.Scheme{Mode: mode, Tick: f.Tick, Replication: f.Replication, Playout: f.Playout, Late: f.Late, Window: f.Window}}
	if f.Options != "" {
		s.Options = json.RawMessage(f.Options)
	}
	return s
}
