package gametest

import (
	"encoding/json"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// An Option changes what is played.
type Option func(*config)

type config struct {
	inputs                  bool // the zone replicates inputs
	setup                   game.Setup
	matches, ticks, players int
	controls                func(*game.Rand, game.Seat) game.Controls
	command                 func(*game.Rand, game.Seat) []byte
	join                    func(*game.Rand, game.Seat) game.Join
}

// Seed sets the seed of the first match; each further match takes the next. The default is 1.
func Seed(seed uint64) Option { return func(c *config) { c.setup.Seed = seed } }

// Matches sets how many matches are played. The default is 3.
func Matches(n int) Option { return func(c *config) { c.matches = n } }

// Ticks sets how long a match is played, unless the game ends it sooner. The default is 500.
func Ticks(n int) Option { return func(c *config) { c.ticks = n } }

// Players sets the number of seats. The default is 8, or the game's MaxPlayers if that is less.
func Players(n int) Option { return func(c *config) { c.players = n } }

// Tick sets the length of a tick. The default is 40 ms.
func Tick(d time.Duration) Option { return func(c *config) { c.setup.Tick = d } }

// Zone sets which zone is played, of a game that has Zones. The default is game.MainZone. A player
// whom the game sends away later comes back from there, with what it carried.
func Zone(name string) Option { return func(c *config) { c.setup.Zone = name } }

// Options sets the game's own options, as JSON.
func Options(text string) Option { return func(c *config) { c.setup.Options = json.RawMessage(text) } }

// Joins sets what a player joins with, as match.join would: the result's Team and Data, and its Player
// unless that is empty. The default is no team, "red" or "blue", and arbitrary bytes.
func Joins(f func(r *game.Rand, seat game.Seat) game.Join) Option {
	return func(c *config) { c.join = f }
}

// Controls sets what a player changes its controls to, which it does in about one tick of three.
// The default is arbitrary buttons and bytes. Real controls reach more of a game, so check with both.
func Controls(f func(r *game.Rand, seat game.Seat) game.Controls) Option {
	return func(c *config) { c.controls = f }
}

// Commands sets the data of a command, or nil for none. Each player, and the backend as
// game.Nobody, is asked in about one tick of ten. The default is arbitrary bytes.
func Commands(f func(r *game.Rand, seat game.Seat) []byte) Option {
	return func(c *config) { c.command = f }
}

// InputReplication is for a game whose matches replicate inputs though it has a View. It then fails if it addresses
// an event.
func InputReplication() Option { return func(c *config) { c.inputs = true } }
