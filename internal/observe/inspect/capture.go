package inspect

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/observe/telemetry"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	"github.com/tickmesh/tickmesh/zones"
)

// What a capture keeps. Past a limit the oldest goes.
const (
	maxCommands = 4096
	maxSlow     = 20
	maxSamples  = 64 // of one connection's confirmations
	// maxSpectators of a gateway are listed; the rest are only counted.
	maxSpectators = 16
	// linkFor is how long a connection is listed after its last ping.
	linkFor = 3 * time.Second
)

// The fates of a command in its zone.
const (
	InTime     = "in_time"
	RolledBack = "rolled_back" // it went into a tick that had been shown
	Deferred   = "deferred"
	Dropped    = "dropped"
)

// Command is an input or a command, as its zone placed it.
type Command struct {
	Seat  game.Seat `json:"seat"`
	Shown game.Tick `json:"shown"` // when it arrived
	Tick  game.Tick `json:"tick"`
	Fate  string    `json:"fate"`
}

// ConnStats is a connection, as its gateway sees it. Times are milliseconds.
type ConnStats struct {
	Seat        game.Seat `json:"seat"`
	Gateway     string    `json:"gateway"`
	Transport   string    `json:"transport"`
	RTT         float64   `json:"rtt_ms"`
	Uncertainty float64   `json:"clock_uncertainty_ms"`
	// The time from an action's issue to the player's seeing it executed, over the latest ones.
	ConfirmP50 float64 `json:"confirm_p50_ms,omitempty"`
	ConfirmMax float64 `json:"confirm_max_ms,omitempty"`
	Age        float64 `json:"age_ms"`
}

// Slow is an action that was dropped, or took longer than telemetry.Slow. Times are milliseconds.
type Slow struct {
	Seat     game.Seat `json:"seat"`
	Tick     game.Tick `json:"tick"`
	Took     float64   `json:"took_ms"`
	Uplink   float64   `json:"uplink_ms"`
	Downlink float64   `json:"downlink_ms"`
	Dropped  string    `json:"dropped,omitempty"`
	Trace    string    `json:"trace,omitempty"`
	Age      float64   `json:"age_ms"`

	at time.Time
}

// Capture is what one node has seen of one match lately. It is safe from any goroutine.
type Capture struct {
	expiry *time.Timer

	mu       sync.Mutex
	epoch    protocol.Epoch // of commands
	commands []Command
	links    map[string]*connSamples
	slow     []Slow
}

type connSamples struct {
	ConnStats
	at       time.Time
	confirms []time.Duration
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// keep appends to a list of at most limit items.
func keep[T any](list []T, item T, limit int) []T {
	return append(list[max(0, len(list)+1-limit):], item)
}

// Placed notes what a zone did with an action that came when it had shown a tick.
func (c *Capture) Placed(epoch protocol.Epoch, shown game.Tick, e zones.Entry, late bool) {
	placed := Command{Seat: e.Seat, Shown: shown, Tick: e.Tick, Fate: InTime}
	switch {
	case e.Kind == zones.Dropped:
		placed.Fate = Dropped
	case late:
		placed.Fate = Deferred
	case e.Tick <= shown:
		placed.Fate = RolledBack
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if epoch != c.epoch {
		c.epoch, c.commands = epoch, nil
	}
	c.commands = keep(c.commands, placed, maxCommands)
}

// Pinged notes the link and clock of a connection, which has a name of its own on this node.
func (c *Capture) Pinged(connection string, seat game.Seat, transport string, rtt, uncertainty time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.links[connection]
	if l == nil {
		l = new(connSamples)
		c.links[connection] = l
	}
	l.ConnStats, l.at = ConnStats{Seat: seat, Transport: transport, RTT: millis(rtt), Uncertainty: millis(uncertainty)}, time.Now()
}

// Confirmed notes an action that its player has seen the end of. The traceparent is empty if it was
// not traced.
func (c *Capture) Confirmed(connection string, seat game.Seat, j *gateway.ActionTrace, traceparent string) {
	took := j.Confirmed - j.Issued
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.links[connection]; l != nil {
		l.confirms = keep(l.confirms, took, maxSamples)
	}
	if took <= telemetry.Slow && j.Dropped == 0 {
		return
	}
	// Three clocks have a part in these, so each is held to what is possible.
	uplink := min(j.Arrived-j.Issued, took)
	s := Slow{Seat: seat, Tick: j.Tick, Took: millis(took), Uplink: millis(uplink),
		Downlink: millis(min(max(j.Confirmed-j.Sent, 0), took-uplink)), Dropped: j.Dropped.String(), at: time.Now()}
	if parts := strings.Split(traceparent, "-"); len(parts) == 4 {
		s.Trace = parts[1]
	}
	// Traces of slow commands are rationed, so one that has a trace outlasts those that have none.
	if i := slices.IndexFunc(c.slow, func(s Slow) bool { return s.Trace == "" }); len(c.slow) == maxSlow && i >= 0 {
		c.slow = slices.Delete(c.slow, i, i+1)
	}
	c.slow = keep(c.slow, s, maxSlow)
}

// Report is what was recorded of a match.
type Report struct {
	Commands   []Command   `json:"commands"`
	Links      []ConnStats `json:"links"`
	Spectators int         `json:"spectators"`
	Slow       []Slow      `json:"slow"`
}

// report has the commands of an epoch that arrived when a tick or a later one had been shown.
func (c *Capture) report(gateway string, epoch protocol.Epoch, from game.Tick) (r Report) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.IndexFunc(c.commands, func(placed Command) bool { return placed.Shown >= from }); i >= 0 && epoch == c.epoch {
		r.Commands = slices.Clone(c.commands[i:])
	}
	maps.DeleteFunc(c.links, func(_ string, l *connSamples) bool { return time.Since(l.at) > linkFor })
	for _, name := range slices.Sorted(maps.Keys(c.links)) {
		l := c.links[name]
		if l.Seat == game.Nobody {
			r.Spectators++
			if r.Spectators > maxSpectators {
				continue
			}
		}
		l.Gateway, l.Age = gateway, millis(time.Since(l.at))
		if sorted := slices.Sorted(slices.Values(l.confirms)); len(sorted) > 0 {
			l.ConfirmP50, l.ConfirmMax = millis(sorted[len(sorted)/2]), millis(sorted[len(sorted)-1])
		}
		r.Links = append(r.Links, l.ConnStats)
	}
	for _, s := range c.slow {
		s.Age = millis(time.Since(s.at))
		r.Slow = append(r.Slow, s)
	}
	return r
}
