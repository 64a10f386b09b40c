package lab

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tickmesh/tickmesh/zones"
)

// A Setting is one thing that a comparison was played with, for people to read.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// settings lists all that a result depends on, with the defaults filled in.
func (p *plan) settings() (all []Setting) {
	add := func(name, format string, args ...any) { all = append(all, Setting{name, fmt.Sprintf(format, args...)}) }
	z, _ := p.zone(p.Modes[0]).Normalize() // newPlan has checked it
	add("game", "%s", strings.TrimSpace(p.Game.Name+" "+p.Options))
	add("played", "%d x %d players for %v, seed %d", p.Matches, p.Players, p.Duration, p.Seed)
	add("inputs", "%s", cmp.Or(strings.Join(p.Inputs, "; "), "a model of a player"))
	add("links", "%s", strings.Join(p.Links, "; "))
	if p.Mesh {
		add("topology", "star, and again as a mesh of one team, with %s between mates", p.MateLink)
	} else {
		add("topology", "star")
	}
	if p.StateReplication {
		add("replication", "state, within %d bytes a second", p.Budget)
	} else {
		add("replication", "inputs")
	}
	late, playout := "defer", "auto"
	if z.DropLate {
		late = "drop"
	}
	if p.Zone.Playout > 0 {
		playout = p.Zone.Playout.String()
	}
	add("timing", "tick %v, late %s, window %v, max_defer %v, timeout %v, max_rewind %v", z.Tick, late, z.Window, z.MaxDefer, z.Timeout, z.MaxRewind)
	if slices.Contains(p.Modes, zones.Bucket) || slices.Contains(p.Modes, zones.Lockstep) {
		add("playout", "%s", playout)
	}
	if z, err := p.zone(zones.Trailing).Normalize(); err == nil && slices.Contains(p.Modes, zones.Trailing) {
		add("trailing's delays", "%s", strings.Trim(fmt.Sprint(z.Delays), "[]"))
	}
	return all
}
