package lab

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/internal/sim/recording"
	"github.com/tickmesh/tickmesh/zones"
)

// plan is a Config that has been checked, and whose files are loaded.
type plan struct {
	Config
	recordings []*recording.Recording
	links      []*link.Link
	mateLink   *link.Link
	meshed     bool // this run
}

func newPlan(c Config) (*plan, error) {
	room := cmp.Or(c.Game.MaxPlayers, game.MaxSeats)
	c.Matches, c.Players, c.Duration = cmp.Or(c.Matches, 1), cmp.Or(c.Players, min(8, room)), cmp.Or(c.Duration, time.Minute)
	c.Budget = cmp.Or(c.Budget, 16_000)
	switch {
	case c.Game.New == nil:
		return nil, errors.New("game: there is none")
	case c.Players < 1 || c.Players > room:
		return nil, fmt.Errorf("players: %d is not from 1 to %d", c.Players, room)
	case c.Matches < 1 || c.Matches > MaxMatches:
		return nil, fmt.Errorf("matches: %d is not from 1 to %d", c.Matches, MaxMatches)
	case c.Duration < time.Second || c.Duration > MaxPlay/time.Duration(c.Players):
		return nil, fmt.Errorf("duration: %v is not from 1s to %v, the most for %d players", c.Duration, MaxPlay/time.Duration(c.Players), c.Players)
	case c.MateLink != "" && !c.Mesh:
		return nil, errors.New("mate-link: it is for the topology mesh")
	case c.Zone.Turns:
		return nil, errors.New("turns: the lab's players act in real time")
	}
	if len(c.Modes) == 0 {
		c.Modes = []zones.Mode{zones.Bucket, zones.Timewarp, zones.Trailing}
		if !c.StateReplication {
			c.Modes = append(c.Modes, zones.Lockstep)
		}
	}
	if len(c.Links) == 0 {
		c.Links = []string{DefaultLink}
	}
	c.MateLink = cmp.Or(c.MateLink, DefaultMateLink)
	p := &plan{Config: c}
	p.Game = adapt(c)
	for i, mode := range c.Modes {
		if slices.Contains(c.Modes[:i], mode) || mode == "" {
			return nil, fmt.Errorf("mode: %q is empty, or given twice", mode)
		}
		m, err := p.newMatch(mode, 0, nil)
		if err != nil {
			return nil, err
		}
		m.Close()
	}
	return p, p.load()
}

func (p *plan) load() (err error) {
	if p.recordings, err = recording.LoadAll(p.Inputs, p.Seed); err != nil {
		return err
	}
	if p.links, err = link.ParseAll(p.Links); err != nil {
		return err
	}
	p.mateLink, err = link.Parse(p.MateLink)
	return err
}
