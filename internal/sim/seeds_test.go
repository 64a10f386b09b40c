package sim_test

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/sim"
	"github.com/tickmesh/tickmesh/zones"
)

var seeds = flag.Int("seeds", 64, "how many random matches TestSeeds plays")

// TestSeeds plays matches of random settings, links, joins, leaves and outages. Then the faults stop,
// and everybody must converge. Repeat one with -seeds 1000 -run TestSeeds/^N$.
func TestSeeds(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			finish(t, storm(t, uint64(seed)))
		})
	}
}

func stormConfig(seed uint64) sim.Config {
	c := sim.Config{Seed: seed, Zone: zones.Config{Mode: modes[seed%4]}, MinPlayers: int(seed / 4 % 3)}
	c.Zone.Tick = []time.Duration{40 * ms, 40 * ms, 16 * ms, 100 * ms, 40 * ms}[seed%5]
	c.Zone.DropLate = seed%7 == 3
	if seed%11 < 3 {
		c.Game = relay.Game
	} else if seed%11 < 7 && c.Zone.Mode != zones.Lockstep {
		c.StateReplication, c.Budget = true, []uint32{0, 1500}[seed/16%2]
	}
	return c
}

func storm(t *testing.T, seed uint64) *sim.Match {
	const length = 12 * time.Second
	m := create(t, stormConfig(seed))
	r := m.Rand()
	m.Network.Loss = []float64{0, 0.002, 0.03}[r.IntN(3)]
	join := func(spectator bool) {
		rtt := m.Between(2*ms, 300*ms).Round(ms)
		l := parse(t, fmt.Sprintf("rtt=%v,jitter=%v,loss=%d%%,dup=%d%%", rtt, m.Between(0, rtt/2), r.IntN(4)*r.IntN(6), r.IntN(10)))
		p := sim.Player{Link: l, Node: r.IntN(sim.Nodes), Spectator: spectator,
			Clock: sim.Clock{Offset: m.Between(-time.Hour, time.Hour), Drift: (r.Float64() - 0.5) * 400e-6}}
		if spectator {
			p.Delay = time.Duration(r.IntN(3)) * time.Second
		}
		play(m, m.Join(p), length-m.Now())
	}
	for range 3 {
		join(false)
	}
	for i := range 4 + r.IntN(12) {
		m.At(m.Between(0, length), func() {
			c := m.Clients[r.IntN(len(m.Clients))]
			switch r.IntN(13) {
			case 0, 1:
				join(r.IntN(3) == 0)
			case 2:
				c.Session.Leave()
			case 3:
				m.Kick(c)
			case 4:
				c.Hold(m.Between(0, 5*time.Second))
			case 5:
				c.Cut(m.Between(0, 5*time.Second))
			case 6, 7:
				c.Move()
			case 8:
				m.HandOver()
			case 9:
				m.Crash(m.Between(200*ms, 3*time.Second))
			case 10:
				m.Depose()
			case 11:
				m.CutJournal(m.Between(0, time.Duration(1+r.IntN(4)*r.IntN(7))*time.Second))
			case 12:
				m.Command(fmt.Sprint(i), []byte{byte(i)})
			}
		})
	}
	m.Run(length)
	m.Network.Loss = 0
	m.Run(time.Second)
	return m
}
