package actors

import (
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// seatsPerPhase tick together before the next phase is used. Their ticks take about 2 ms, for which the last has to wait.
const seatsPerPhase = 160

// A phase is a step of the scheduler's grid within a tick.
type phase struct{ tick, offset time.Duration }

// phases has the zones that other nodes watch tick in as few bursts as their load allows. Each burst costs a message to
// and from each of those nodes, however many zones it has.
type phases struct {
	mu    sync.Mutex
	seats map[phase]int
}

// A phaseClaim is one zone's share of a phase.
type phaseClaim struct {
	phases *phases
	phase  phase
	seats  int // 0 if it has none
}

// take returns the first time, from one on the grid, at which the zone's ticks should fall.
func (c *phaseClaim) take(from time.Duration, spec *pb.Spec, players int) time.Duration {
	tick := protocol.Micros(spec.Tick)
	if tick%scheduler.Grid != 0 || spec.TickNanos != 0 || tick > maxHold || spec.Turns {
		return from
	}
	if c.seats = players; spec.Zone != "" || players == 0 { // it is not known how many will come
		c.seats = int(spec.MaxPlayers)
	}
	p := c.phases
	p.mu.Lock()
	defer p.mu.Unlock()
	c.phase = phase{tick: tick}
	for next := c.phase; next.offset < tick; next.offset += scheduler.Grid {
		if p.seats[next]+c.seats <= seatsPerPhase {
			c.phase = next
			break
		}
		if p.seats[next] < p.seats[c.phase] {
			c.phase = next
		}
	}
	p.seats[c.phase] += c.seats
	return from + (c.phase.offset-from%tick+tick)%tick
}

func (c *phaseClaim) release() {
	c.phases.mu.Lock()
	defer c.phases.mu.Unlock()
	c.phases.seats[c.phase] -= c.seats
	c.seats = 0
}
