package inspect

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/zones"
)

// What a capture keeps. Past a limit the oldest goes.
const (
	maxMarks   = 4096
	maxSamples = 64 // of one connection's confirmations
	// maxSpectators of a gateway are listed; the rest are only counted.
	maxSpectators = 16
	// linkFor is how long a connection is listed after its last ping.
	linkFor = 3 * time.Second
)

// The fates of an action in its zone.
const (
	InTime     = "in_time"
	RolledBack = "rolled_back" // it went into a tick that had been shown
	Deferred   = "deferred"
	Dropped    = "dropped"
)

// Mark is an action as its zone placed it. Here and below, times are milliseconds.
type Mark struct {
	ID   int64   `json:"id"` // tells it from the player's others
	Fate string  `json:"fate"`
	Age  float64 `json:"age_ms"`

	player string
	at     time.Time
}

// Link is a connection, as its gateway sees it.
type Link struct {
	Player      string  `json:"player"` // empty for a spectator
	Gateway     string  `json:"gateway"`
	Transport   string  `json:"transport"`
	RTT         float64 `json:"rtt_ms"`
	Uncertainty float64 `json:"clock_uncertainty_ms"`
	// The time from an action's issue to the player's seeing it executed, over the latest ones.
	ConfirmP50 float64 `json:"confirm_p50_ms,omitempty"`
	ConfirmMax float64 `json:"confirm_max_ms,omitempty"`
	Age        float64 `json:"age_ms"`
}

// Capture is what one node has lately seen of one match, in any of its zones. It knows players by name, since a seat is
// one zone's, and passes to others. It is safe from any goroutine.
type Capture struct {
	expiry *time.Timer

	mu       sync.Mutex
	marks    []Mark
	lastMark int64
	links    map[string]*linkSamples
	actions  []*action
	slow     map[string][]*action // by player
}

type linkSamples struct {
	Link
	at       time.Time
	confirms []time.Duration
}

func newCapture() *Capture {
	return &Capture{links: map[string]*linkSamples{}, slow: map[string][]*action{}}
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// keep appends to a list of at most limit items.
func keep[T any](list []T, item T, limit int) []T {
	return append(list[max(0, len(list)+1-limit):], item)
}

// Placed notes what a zone did with an action that came when it had shown a tick.
func (c *Capture) Placed(player string, shown game.Tick, e zones.Entry, late bool) {
	m := Mark{Fate: InTime, player: player, at: time.Now()}
	switch {
	case e.Kind == zones.Dropped:
		m.Fate = Dropped
	case late:
		m.Fate = Deferred
	case e.Tick <= shown:
		m.Fate = RolledBack
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastMark = max(c.lastMark+1, m.at.UnixMicro())
	m.ID = c.lastMark
	c.marks = keep(c.marks, m, maxMarks)
}

// Pinged notes the link and clock of a connection, which has a name of its own on this node.
func (c *Capture) Pinged(connection, player, transport string, rtt, uncertainty time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.links[connection]
	if l == nil {
		l = new(linkSamples)
		c.links[connection] = l
	}
	l.Link, l.at = Link{Player: player, Transport: transport, RTT: millis(rtt), Uncertainty: millis(uncertainty)}, time.Now()
}

// Report is what was recorded of a match.
type Report struct {
	Marks      map[string][]Mark `json:"marks"` // by player
	Links      []Link            `json:"links"`
	Spectators int               `json:"spectators"`
	// Actions are the slow and dropped ones, newest first, or those of the Moment that was asked for.
	Actions []Action `json:"actions"`
}

func (c *Capture) report(gateway string, q Question) (r Report) {
	if q.Moment != nil {
		return Report{Actions: c.moment(q)}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	r.Marks, r.Actions = map[string][]Mark{}, c.slowest(q)
	for _, m := range c.marks {
		if age := time.Since(m.at); age <= q.Within {
			m.Age = float64(age.Milliseconds())
			r.Marks[m.player] = append(r.Marks[m.player], m)
		}
	}
	maps.DeleteFunc(c.links, func(_ string, l *linkSamples) bool { return time.Since(l.at) > linkFor })
	for _, name := range slices.Sorted(maps.Keys(c.links)) {
		l := c.links[name]
		if l.Player == "" {
			r.Spectators++
			if r.Spectators > maxSpectators {
				continue
			}
		}
		l.Gateway, l.Age = gateway, millis(time.Since(l.at))
		if sorted := slices.Sorted(slices.Values(l.confirms)); len(sorted) > 0 {
			l.ConfirmP50, l.ConfirmMax = millis(sorted[len(sorted)/2]), millis(sorted[len(sorted)-1])
		}
		r.Links = append(r.Links, l.Link)
	}
	return r
}
