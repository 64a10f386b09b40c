package gametest

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/tickmesh/tickmesh/game"
)

// layOut puts the game's zones in the setup, as a match would have them.
func (c *config) layOut(g game.Game) error {
	if g.Zones != nil {
		zones, err := g.Zones(game.Setup{Seed: c.setup.Seed, Tick: c.setup.Tick, Options: c.setup.Options})
		if err != nil {
			return fmt.Errorf("the game refuses its setup: %w", err)
		}
		for _, z := range zones {
			if z.Name == cmp.Or(c.setup.Zone, game.MainZone) && (z.Replication == "inputs" || z.Mode == "lockstep") {
				c.inputs = true
			}
			c.setup.Zones = append(c.setup.Zones, game.Zone{Name: z.Name, Area: z.Area, Entrance: z.Entrance})
		}
	}
	if len(c.setup.Zones) > 0 {
		c.setup.Zone = cmp.Or(c.setup.Zone, game.MainZone)
		if !c.hasZone(game.MainZone) {
			c.setup.Zones = slices.Insert(c.setup.Zones, 0, game.Zone{Name: game.MainZone})
		}
	}
	if c.setup.Zone != "" && !c.hasZone(c.setup.Zone) {
		return fmt.Errorf("the option Zone is %q, which the game does not have", c.setup.Zone)
	}
	return nil
}

func (c *config) hasZone(name string) bool {
	return slices.ContainsFunc(c.setup.Zones, func(z game.Zone) bool { return z.Name == name })
}

// sendAway rewrites the script from a step on, for a player who has gone to another zone: the seat
// is empty until its next Join, which is that player's return.
func (m *match) sendAway(t game.Transfer, from int) {
	if !m.hasZone(t.Zone) || t.Zone == m.setup.Zone || len(t.Carry) > game.MaxCarry {
		m.fail(causeTransfer, "a player was sent to the zone %q with %d bytes", t.Zone, len(t.Carry))
	}
	var gone game.Join
	for _, step := range m.steps[:from] {
		if i := joinOf(&step, t.Seat); i >= 0 {
			gone = step.Joins[i]
		}
	}
	if step := m.vacate(t.Seat, from); step != nil {
		gone.Data, gone.From = bytes.Clone(t.Carry), t.Zone
		step.Joins[joinOf(step, t.Seat)] = gone
	}
}

// vacate takes a seat's player out of the script from a step on, and returns the step that has its next Join, if any.
func (m *match) vacate(seat game.Seat, from int) *game.Step {
	is := func(s game.Seat) bool { return s == seat }
	for i := range m.steps[from:] {
		step := &m.steps[from+i]
		step.Leaves = slices.DeleteFunc(step.Leaves, is)
		if joinOf(step, seat) >= 0 {
			return step
		}
		step.Disconnects, step.Reconnects = slices.DeleteFunc(step.Disconnects, is), slices.DeleteFunc(step.Reconnects, is)
		step.Inputs = slices.DeleteFunc(step.Inputs, func(in game.Input) bool { return in.Seat == seat })
		step.Commands = slices.DeleteFunc(step.Commands, func(c game.Command) bool { return c.Seat == seat })
	}
	return nil
}

func joinOf(step *game.Step, seat game.Seat) int {
	return slices.IndexFunc(step.Joins, func(j game.Join) bool { return j.Seat == seat })
}

func sameTransfer(a, b game.Transfer) bool {
	return a.Seat == b.Seat && a.Zone == b.Zone && bytes.Equal(a.Carry, b.Carry)
}
