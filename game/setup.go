package game

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Prepared is a game whose level has been made for one zone. It makes that zone's states and its MoveFunc.
type Prepared struct {
	// Setup is what New gets.
	Setup Setup
	// Public is what NewMove gets, and what clients are sent: the Tick, the Zone, the Level, and of the
	// options only the PublicOptions.
	Public Setup

	game Game
}

// Prepare calls the game's Level, if it has one. Use the result in place of New, Move and NewMove, which
// may need the level.
func (g Game) Prepare(s Setup) (_ *Prepared, err error) {
	s.Level = nil
	if g.Level != nil {
		if s.Level, err = g.Level(s); err != nil {
			return nil, err
		}
	}
	switch n := len(s.Level); {
	case n > MaxLevel:
		return nil, fmt.Errorf("the level has %d bytes, and the limit is %d", n, MaxLevel)
	case n == 0:
		s.Level = nil
	}
	s.Level = slices.Clip(s.Level)
	public := Setup{Tick: s.Tick, Zone: s.Zone, Level: s.Level, Options: selectOptions(s.Options, g.PublicOptions)}
	return &Prepared{Setup: s, Public: public, game: g}, nil
}

// WithLevel returns the game with a level that has been made already, in place of its own Level.
func (g Game) WithLevel(level []byte) Game {
	g.Level = func(Setup) ([]byte, error) { return level, nil }
	return g
}

// NewState makes the state at tick 0.
func (p *Prepared) NewState() (State, error) { return p.game.New(p.Setup) }

// NewMove returns what the game's NewMove makes, or else its Move. It is nil for a game with neither.
func (p *Prepared) NewMove() (MoveFunc, error) {
	if p.game.NewMove != nil {
		return p.game.NewMove(p.Public)
	}
	move := p.game.Move
	if move == nil {
		return nil, nil
	}
	return func(e *Entity, _ *Extras, c Controls, tick time.Duration) { move(e, c, tick) }, nil
}

// selectOptions returns an object with the named options, or nil if there are none. As in DecodeOptions,
// a key may differ from its name in case, and the last of several counts.
func selectOptions(options json.RawMessage, names []string) json.RawMessage {
	if len(names) == 0 {
		return nil
	}
	d := json.NewDecoder(bytes.NewReader(options))
	if open, _ := d.Token(); open != json.Delim('{') {
		return nil
	}
	selected := map[string]json.RawMessage{}
	for d.More() {
		token, err := d.Token()
		var value json.RawMessage
		if err != nil || d.Decode(&value) != nil {
			return nil
		}
		key, _ := token.(string)
		i := slices.Index(names, key)
		if i < 0 {
			i = slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, key) })
		}
		if i >= 0 {
			selected[names[i]] = value
		}
	}
	if len(selected) == 0 {
		return nil
	}
	text, _ := json.Marshal(selected) // the values have been parsed
	return text
}
