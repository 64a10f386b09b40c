package history

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/sim"
	"github.com/tickmesh/tickmesh/internal/sim/link"
)

func (h *history) createMatch(id string) {
	s := api.Settings{Game: relay.Game.Name, MinPlayers: new(h.Rand().IntN(2))}
	s.Mode, s.Tick = pick(h, "bucket", "timewarp", "trailing", "lockstep"), pick(h, "40ms", "100ms")
	switch h.Rand().IntN(8) {
	case 0: // four small zones, so that players often cross
		s.Game, s.Options, s.Mode, s.MinPlayers = plaza.Game.Name, json.RawMessage(`{"grid":2,"metres":2,"items":2,"trail":true}`), "bucket", nil
	case 1:
		s.Game, s.Options = arena.Game.Name, json.RawMessage(`{"frags":0}`)
	case 2:
		s.Game, s.Mode = sim.Chat.Name, pick(h, "bucket", "timewarp", "trailing")
	case 3:
		s.Game, s.Mode, s.MinPlayers, s.Zones = sim.Chat.Name, pick(h, "bucket", "timewarp"), nil, []api.Zone{{Name: "east"}, {Name: "west"}}
	case 4, 5:
		s.Game = refereeGame.Name
	}
	shortHanded := s.MinPlayers != nil && h.Chance(0.1)
	if shortHanded {
		s.MinPlayers = new(3)
	}
	h.Note("backend", "asks for %s: %s, %s, with a tick of %s", id, s.Game, s.Mode, s.Tick)
	h.matches = append(h.matches, h.Create(api.Create{ID: id, Key: fmt.Sprint(len(h.matches)), Settings: s}, func(m *sim.Match) {
		h.made++
		h.planUpgrades(m, s.Game)
		if shortHanded {
			h.After(h.Between(0, h.length/2), m.Start)
		}
		if h.Chance(0.3) {
			h.rematched[m] = h.Chance(0.5)
			h.After(h.Between(0, h.length), func() { h.endMatch(m) })
		}
		h.join(m, false)
		if s.Game == sim.Chat.Name {
			h.join(m, false)
		}
		if h.Chance(0.6) {
			h.After(h.Between(0, h.length/2), func() { h.join(m, h.Chance(0.2)) })
		}
		h.Every(h.Between(150*ms, 500*ms), func() bool {
			h.command(m)
			return h.Now() < h.end && !m.EndAsked()
		})
	}))
}

// endMatch ends a match amid the faults, and has a new one take its id as soon as it can.
func (h *history) endMatch(m *sim.Match) {
	if h.over {
		return
	}
	if h.Chance(0.4) { // its zone may then outlive it
		d := h.Between(2*time.Second, 6*time.Second)
		h.Note("FAULT", "%s, which runs %s, is cut off for %v", m.Owner().Name, m.ID(), d)
		h.Partition(d, m.Owner().Host)
		h.faults, h.calmAt = h.faults+1, max(h.calmAt, h.Now()+d)
	}
	h.Note("backend", "ends %s", m.ID())
	m.End()
	h.Every(20*ms, func() bool {
		switch {
		case !h.over && h.rematched[m] && m.CanRematch():
			h.matches = append(h.matches, m.Rematch(func(*sim.Match) { h.made++ }))
		case !h.over && !h.rematched[m] && m.Reusable():
			h.createMatch(m.ID())
		default:
			return !h.over
		}
		return false
	})
}

// command gives a backend's command under a new key, and sometimes the same one again later.
func (h *history) command(m *sim.Match) {
	h.commands++
	key := fmt.Sprint("k", h.commands)
	m.Command(key, []byte(key))
	if !h.over && h.Chance(0.3) {
		h.After(h.Between(0, h.length/2), func() { m.Command(key, []byte(key)) })
	}
}

func (h *history) join(m *sim.Match, spectator bool) {
	if h.over || m.EndAsked() {
		return
	}
	l, _ := link.Parse(pick(h, "rtt=20ms", "rtt=60ms,jitter=5ms,loss=1%", "rtt=150ms,jitter=30ms,loss=5%,dup=3%")) // all are valid
	// The players have the same names as those of an earlier match with the id, whose zone may still be running somewhere.
	var wait time.Duration
	if h.rematched[m] {
		wait = 8 * time.Second
	}
	c := m.Join(sim.Player{Link: l, RematchWait: wait, Node: h.Rand().IntN(len(h.Nodes)), Follows: h.Chance(0.6), Spectator: spectator, Team: pick(h, "red", "red", "blue"),
		Clock: sim.Clock{Offset: h.Between(0, time.Hour), Drift: (h.Rand().Float64() - 0.5) * 400e-6}})
	if m.ManyZones() && !spectator && h.Chance(0.5) { // it may be between two zones then, or several behind
		h.After(h.Between(0, h.length), func() {
			if !h.over {
				c.Cut(h.Between(0, time.Second))
				h.After(h.Between(0, time.Second), pick(h, c.Leave, func() { m.Kick(c) }))
			}
		})
	}
	if !m.ManyZones() && h.Chance(0.15) { // long enough for the game to be told
		h.After(h.Between(time.Second, h.length), func() {
			if !h.over {
				c.Cut(4500 * ms)
				h.calmAt = max(h.calmAt, h.Now()+4500*ms)
			}
		})
	}
	h.Every(h.Between(80*ms, 200*ms), func() bool {
		if r := h.Rand(); r.IntN(3) == 0 {
			c.Command([]byte{byte(r.Uint32())}, r.IntN(2) == 0)
		} else {
			c.Input(arena.Controls(int8(r.IntN(3)*25), 0, int8(r.IntN(41)-20), r.IntN(3) == 0))
		}
		return h.Now() < h.end && !c.Over()
	})
}
