package play

import (
	"maps"
	"math"
	"sync"
	"time"
)

// Meter measures the players of a run. It is safe from any goroutine.
type Meter struct {
	clock func() time.Duration

	mu       sync.Mutex
	matches  []*match
	byID     map[string]*match
	links    []*linkTally
	players  []*Player
	drops    map[string]int
	cheats   map[string]int
	failures map[string]int
	events   KeyEvents
	lateness Histogram
}

type linkTally struct {
	name                                string
	response, confirm, remote, keyEvent Histogram
}

// NewMeter makes a meter. Every time is read from the one clock given, and never from a session's
// own, so that times compare between players whose clocks differ.
func NewMeter(clock func() time.Duration) *Meter {
	return &Meter{clock: clock, byID: map[string]*match{},
		drops: map[string]int{}, cheats: map[string]int{}, failures: map[string]int{}}
}

// Player adds a player of a match, on the link with that name, if any.
func (m *Meter) Player(matchID, link string) *Player {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := &Player{meter: m, match: m.byID[matchID]}
	if p.match == nil {
		p.match = &match{id: matchID, zones: map[string]*zone{}}
		m.byID[matchID], m.matches = p.match, append(m.matches, p.match)
	}
	for _, l := range m.links {
		if l.name == link {
			p.link = l
		}
	}
	if p.link == nil {
		p.link = &linkTally{name: link}
		m.links = append(m.links, p.link)
	}
	m.players, p.match.players = append(m.players, p), append(p.match.players, p)
	p.move("")
	return p
}

// Latencies returns the histograms over all players, for plots.
func (m *Meter) Latencies() (response, confirm, remote, keyEvent *Histogram) {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := m.merged()
	return &all.response, &all.confirm, &all.remote, &all.keyEvent
}

// Lateness returns how long after their time the players have acted.
func (m *Meter) Lateness() Percentiles {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lateness.Percentiles()
}

func (m *Meter) merged() *linkTally {
	all := new(linkTally)
	for _, l := range m.links {
		all.response.Merge(&l.response)
		all.confirm.Merge(&l.confirm)
		all.remote.Merge(&l.remote)
		all.keyEvent.Merge(&l.keyEvent)
	}
	return all
}

func (l *linkTally) latency() Latency {
	return Latency{l.response.Percentiles(), l.confirm.Percentiles(), l.remote.Percentiles(), l.keyEvent.Percentiles()}
}

// Report returns the figures so far. An action that is still on its way counts as unaccounted.
func (m *Meter) Report() Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.clock()
	r := Report{Matches: []string{}, PerMatch: []MatchReport{}, KeyEvents: m.events,
		DropReasons: maps.Clone(m.drops), Cheats: maps.Clone(m.cheats), Failures: maps.Clone(m.failures)}
	r.Figures = sum(now, m.players, nil, m.merged())
	for _, l := range m.links {
		if l.name != "" {
			r.PerLink = append(r.PerLink, LinkReport{l.name, sum(now, m.players, l, l)})
		}
	}
	for _, match := range m.matches {
		mr := MatchReport{Match: match.id, Players: len(match.players), Ended: match.ending}
		if mr.Players == 0 {
			continue
		}
		for _, z := range match.zones {
			mr.KeyEvents += z.lastEvent
		}
		for _, p := range match.players {
			mr.LongestGap = max(mr.LongestGap, Millis(p.longestGap(now)))
			mr.Epoch, mr.Ticks = max(mr.Epoch, uint32(p.at.epoch)), max(mr.Ticks, uint32(p.at.shown))
		}
		r.Matches, r.PerMatch = append(r.Matches, match.id), append(r.PerMatch, mr)
	}
	return r
}

// sum adds up the players on a link, or all of them if that is nil.
func sum(now time.Duration, players []*Player, on, latencies *linkTally) Figures {
	f := Figures{Latency: latencies.latency()}
	var up, down uint64
	var played time.Duration
	for _, p := range players {
		if on != nil && p.link != on {
			continue
		}
		f.Players++
		if p.welcomed {
			f.Connected++
		}
		if p.elsewhere {
			f.Elsewhere++
		}
		f.Commands.Issued += p.commands.Issued
		f.Commands.Executed += p.commands.Executed
		f.Commands.Dropped += p.commands.Dropped
		f.Commands.Duplicated += p.commands.Duplicated + p.stats.Duplicates
		f.Rollbacks.Count += p.stats.Rollbacks
		f.Rollbacks.MaxDepth = max(f.Rollbacks.MaxDepth, p.stats.MaxRollback)
		f.HashesChecked += p.stats.HashesChecked
		f.Desyncs += p.stats.Desyncs
		f.Transfers += int(p.visit - p.firstVisit)
		f.Reconnects += p.traffic.Reconnects
		f.LongestGap = max(f.LongestGap, Millis(p.longestGap(now)))
		up, down = up+p.traffic.Up-p.idle.Up, down+p.traffic.Down-p.idle.Down
		played += p.trafficAt - p.idleAt
	}
	f.Commands.Unaccounted = f.Commands.Issued - f.Commands.Executed - f.Commands.Dropped
	if played > 0 {
		f.Bytes = Bytes{math.Round(float64(up) / played.Seconds()), math.Round(float64(down) / played.Seconds())}
	}
	return f
}
