package inspect

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/observe/telemetry"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	"github.com/tickmesh/tickmesh/zones"
)

const (
	maxActions = 8192
	// A capture keeps maxSlow actions of each of maxSlowPlayers, so that one bad link does not hide the others.
	maxSlow, maxSlowPlayers = 20, 256
	// maxShown bounds the actions of a report, and so the traces that a moment makes.
	maxShown = 50
)

// Action is one whose player has seen the end of it.
type Action struct {
	Player   string     `json:"player"`
	Zone     string     `json:"zone"`
	Tick     game.Tick  `json:"tick"`
	Kind     zones.Kind `json:"kind"`
	Took     float64    `json:"took_ms"`
	Uplink   float64    `json:"uplink_ms"`
	Downlink float64    `json:"downlink_ms"`
	Dropped  string     `json:"dropped,omitempty"`
	Trace    string     `json:"trace,omitempty"`
	Age      float64    `json:"age_ms"`
}

// Origin says whose an action is, and what becomes of its trace.
type Origin struct {
	Connection   string
	Nonce        uint64
	Player, Zone string
	// Traceparent is empty if it was not traced. Trace then does that, from any goroutine, and returns the traceparent.
	// It is nil on a node that exports no traces.
	Traceparent string
	Trace       func() string
}

type action struct {
	Action
	nonce uint64
	at    time.Time
	trace func() string
}

// Moment is some ticks of a zone.
type Moment struct {
	Zone     string
	From, To game.Tick
}

// TraceID returns the trace's part of a traceparent, or nothing.
func TraceID(traceparent string) string {
	if parts := strings.Split(traceparent, "-"); len(parts) == 4 {
		return parts[1]
	}
	return ""
}

// Confirmed notes an action that its player has seen the end of.
func (c *Capture) Confirmed(o Origin, j *gateway.ActionTrace) {
	took := j.Confirmed - j.Issued
	// Three clocks have a part in these, so each is held to what is possible.
	uplink := min(j.Arrived-j.Issued, took)
	a := &action{nonce: o.Nonce, at: time.Now(), trace: o.Trace, Action: Action{Player: o.Player, Zone: o.Zone, Tick: j.Tick, Kind: j.Kind, Took: millis(took),
		Uplink: millis(uplink), Downlink: millis(min(max(j.Confirmed-j.Sent, 0), took-uplink)), Dropped: j.Dropped.String(), Trace: TraceID(o.Traceparent)}}
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.links[o.Connection]; l != nil {
		l.confirms = keep(l.confirms, took, maxSamples)
	}
	c.actions = keep(c.actions, a, maxActions)
	if took > telemetry.Slow || j.Dropped != 0 {
		c.keepSlow(a)
	}
}

func (c *Capture) keepSlow(a *action) {
	own, known := c.slow[a.Player]
	if !known && len(c.slow) == maxSlowPlayers {
		last := func(player string) time.Time { return c.slow[player][len(c.slow[player])-1].at }
		delete(c.slow, slices.MinFunc(slices.Collect(maps.Keys(c.slow)), func(a, b string) int { return last(a).Compare(last(b)) }))
	}
	// Traces of slow commands are rationed, so one that has a trace outlasts those that have none.
	if i := slices.IndexFunc(own, func(a *action) bool { return a.Trace == "" }); len(own) == maxSlow && i >= 0 {
		own = slices.Delete(own, i, i+1)
	}
	c.slow[a.Player] = keep(own, a, maxSlow)
}

func (q Question) concerns(a *action) bool {
	return a.nonce == q.Nonce && (len(q.Players) == 0 || slices.Contains(q.Players, a.Player))
}

func (a *action) aged() Action {
	a.Age = millis(time.Since(a.at))
	return a.Action
}

func (c *Capture) slowest(q Question) (all []Action) {
	for _, own := range c.slow {
		for _, a := range own {
			if q.concerns(a) {
				all = append(all, a.aged())
			}
		}
	}
	return newest(all)
}

func newest(all []Action) []Action {
	slices.SortStableFunc(all, func(a, b Action) int { return cmp.Compare(a.Age, b.Age) })
	return all[:min(len(all), maxShown)]
}

// moment returns the last of some players' actions in some ticks, oldest first. A trace is made from an action's times
// after the fact, so those that were not sampled get theirs now.
func (c *Capture) moment(q Question) (all []Action) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range slices.Backward(c.actions) {
		if m := q.Moment; a.Zone != m.Zone || a.Tick < m.From || a.Tick > m.To || !q.concerns(a) {
			continue
		}
		if a.Trace == "" && a.trace != nil {
			a.Trace, a.trace = TraceID(a.trace()), nil
		}
		if all = append(all, a.aged()); len(all) == maxShown {
			break
		}
	}
	slices.Reverse(all)
	return all
}
