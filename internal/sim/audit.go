package sim

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// observations is what a client's game did and was told, noted outside its Session.
type observations struct {
	issued   []zones.Entry // by id, from 1
	outcomes []player.Progress
	heard    heardEvents
	hashes   []sealedHash
}

type sealedHash struct {
	epoch protocol.Epoch
	hash  uint32
	tick  game.Tick
}

func (c *Client) hooks() player.Hooks {
	user := c.config.Hooks
	h := user
	h.Rematch = c.followRematch
	h.Action = func(now time.Duration, p player.Progress) {
		p.ID -= c.earlierActions
		if p.Stage >= player.Final {
			c.outcomes = append(c.outcomes, p)
		}
		if p.Stage == player.Final && !c.match.ManyZones() && int(p.Tick) >= len(c.match.main.ticks) {
			c.match.Fault("%s is told that tick %d is final, and the journal lacks it", c.name, p.Tick)
		}
		if user.Action != nil {
			user.Action(now, p)
		}
	}
	h.Event = func(e *pb.Event) {
		c.witness(e)
		if user.Event != nil {
			user.Event(e)
		}
	}
	return h
}

func (c *Client) noteHash() {
	tick, hash, ok := c.Session.Hash()
	h := sealedHash{c.Session.Info().Epoch, hash, tick}
	if n := len(c.hashes); ok && (n == 0 || c.hashes[n-1] != h) {
		c.hashes = append(c.hashes, h)
	}
}

// published checks a message of the event stream as it is stored: it must be the journal's next key event.
func (m *Match) published(message streams.Message) {
	next := len(m.stream)
	if next >= len(m.main.events) {
		m.Fault("a key event is published that the journal of %s does not have: %s", m.id, message.Data)
		return
	}
	e := m.main.events[next]
	if want, _ := json.Marshal(journal.EventOf(m.id, m.main.spec.Zone, e)); !bytes.Equal(want, message.Data) {
		m.Fault("the key event %s is published where the journal has %s", message.Data, want)
	}
	m.stream = append(m.stream, e)
}

// answered checks what a backend is told of a command, at that moment.
func (m *Match) answered(c *backendCommand, tick uint32, err error) {
	m.Note("backend", "is told of command %q to %s: tick %d, %s", c.key, m.id, tick, outcome(err))
	switch {
	case c.answered && tick != c.tick:
		m.Fault("command %q has two outcomes: tick %d, and then tick %d", c.key, c.tick, tick)
	case api.Code(err) == protocol.Invalid && m.main.owners > 2: // two owners that fail with it make a command the suspect
	case err != nil && (api.Code(err) != protocol.Ended || m.main.ending == nil):
		m.Fault("command %q is refused: %s", c.key, outcome(err))
	case err == nil && !m.main.hasCommand(game.Tick(tick), c.data):
		m.Fault("a backend is told that command %q is final at tick %d, and the journal lacks it", c.key, tick)
	}
	c.answered, c.tick = true, tick
}

func ofBackend(e zones.Entry) bool { return e.Kind == zones.Command && e.Seat == game.Nobody }

func (l *zoneHistory) hasCommand(tick game.Tick, data []byte) bool {
	for _, e := range slices.Backward(l.entries) {
		if e.Tick == tick && ofBackend(e) && bytes.Equal(e.Data, data) {
			return true
		}
	}
	return false
}

// auditCommands demands that the journal has each command that a backend was promised once, and no other.
func (m *Match) auditCommands() {
	surplus := map[string]int{}
	for _, e := range m.main.entries {
		if ofBackend(e) {
			surplus[string(e.Data)]++
		}
	}
	for _, c := range m.commands {
		if c.tick != 0 {
			surplus[string(c.data)]--
		}
	}
	for _, data := range slices.Sorted(maps.Keys(surplus)) {
		if n := surplus[data]; n != 0 {
			m.Fault("the journal has the command %.20q %d times more than backends were told", data, n)
		}
	}
}

func (m *Match) audit() {
	if len(m.main.events) != len(m.stream) {
		m.Fault("the journal of %s has %d key events, and %d are published", m.id, len(m.main.events), len(m.stream))
	}
	m.auditCommands()
	m.auditLifecycle()
	m.auditSetups()
	for _, c := range m.Clients {
		m.auditEvents(c)
	}
	if m.ManyZones() {
		m.auditZones()
		return
	}
	m.auditJournal()
	for _, c := range m.Clients {
		if c.config.Tamper == nil {
			m.auditActions(c)
		}
		if c.config.Game == nil {
			m.auditHashes(c)
		}
	}
}

// ManyZones reports whether the match has more zones than the main one.
func (m *Match) ManyZones() bool { return m.main.spec.GetZone() != "" }

// auditZones is for a match of many zones, whose players' numbers and ticks start afresh with every transfer. The main
// zone must have each key event of the others once, and every player the outcome of each action.
func (m *Match) auditZones() {
	for _, l := range m.zones[1:] {
		own := slices.DeleteFunc(slices.Clone(l.events), func(e *pb.Event) bool { return e.Kind == protocol.EventEnded })
		passed := slices.DeleteFunc(slices.Clone(m.main.events), func(e *pb.Event) bool { return e.Zone != l.spec.GetZone() })
		if !slices.EqualFunc(own, passed, func(a, b *pb.Event) bool {
			return a.Tick == b.Tick && a.Kind == b.Kind && bytes.Equal(a.Data, b.Data) && a.To.EqualVT(b.To)
		}) {
			m.Fault("%s has %d key events, and the %d that the main zone has of it are not those", l.name, len(own), len(passed))
		}
	}
	for _, c := range m.Clients {
		told := 0
		for _, p := range c.outcomes {
			if p.ID == uint64(told+1) && p.Stage != player.Unknown {
				told += p.Count
			}
		}
		if s := c.Session.Stats; told != len(c.issued) || s.Duplicates+s.Desyncs > 0 {
			m.Fault("%s is told of %d of its %d actions, with %d duplicates and %d desyncs: %v", c.name, told, len(c.issued), s.Duplicates, s.Desyncs, c.Session.Refusal())
		}
	}
}

// auditJournal checks that the journal has the hashes and the key events that serial execution gives.
func (m *Match) auditJournal() {
	j := m.main
	events := slices.DeleteFunc(slices.Clone(j.events), func(e *pb.Event) bool {
		return e.Kind == protocol.EventEnded || e.Kind == protocol.EventCheat
	})
	panicked := j.ending.GetReason() == protocol.EndPanic // its last events may be what was refused
	err := m.Replay(func(t zones.Sealed, _ game.State) {
		if t.Hash != j.ticks[t.Tick].hash {
			m.Fault("tick %d has another hash in the journal than in serial execution", t.Tick)
		}
		for _, e := range t.Events {
			if len(events) > 0 && events[0].Tick == uint32(t.Tick) && events[0].Kind == e.Kind && bytes.Equal(events[0].Data, e.Data) &&
				protocol.SameAudience(protocol.AudienceOf(events[0]), e.To) {
				events = events[1:]
			} else if !panicked {
				m.Fault("the journal lacks the key event %q of tick %d", e.Kind, t.Tick)
			}
		}
	})
	if err != nil || len(events) > 0 {
		m.Fault("serial execution leaves %d of the journal's key events over: %v", len(events), err)
	}
}

// auditActions walks through what a client issued and what the journal has of it, side by side.
func (m *Match) auditActions(c *Client) {
	history, next := m.Actions(c), uint64(1)
	// After a dropped input a client repeats its controls, which is an action that nobody issued.
	// A drop in an epoch that became void leaves no trace but that repeat.
	repeats, controls := 0, zones.Entry{Seat: c.pass.Seat}
	skipRepeats := func(until func(*zones.Entry) bool) {
		for len(history) > 0 && !until(&history[0]) && history[0].Kind != zones.Command {
			switch e := &history[0]; {
			case m.main.owners > 1 && e.SameAction(&controls):
			case repeats == 0:
				return
			case e.Kind != zones.Dropped:
				repeats--
			}
			history = history[1:]
		}
	}
	for _, p := range c.outcomes {
		if p.ID != next || p.ID+uint64(p.Count)-1 > uint64(len(c.issued)) {
			m.Fault("%s is told of action %d when %d is next", c.name, p.ID, next)
			return
		}
		next += uint64(p.Count)
		want := c.issued[next-2] // of merged changes, the last counts
		want.Seat = c.pass.Seat
		matches := func(e *zones.Entry) bool { return e.SameAction(&want) }
		switch {
		case p.Stage == player.Unknown:
			m.Fault("%s is not told what became of action %d: %v", c.name, p.ID, c.Session.Refusal())
			return
		case p.Stage == player.Dropped && p.Reason == zones.Ended:
			continue
		case p.Stage == player.Dropped:
			matches = func(e *zones.Entry) bool { return e.Kind == zones.Dropped && e.Reason == p.Reason }
		}
		skipRepeats(matches)
		if want.Kind == zones.Input {
			controls = want
		}
		if len(history) == 0 || !matches(&history[0]) || history[0].Tick > p.Tick {
			m.Fault("%s is told %+v of %+v, and the journal goes on with %+v", c.name, p, want, history[:min(1, len(history))])
			return
		}
		history = history[1:]
		if p.Stage == player.Dropped {
			repeats++
		}
	}
	skipRepeats(func(*zones.Entry) bool { return false })
	if len(history) > 0 {
		m.Fault("the journal has %d actions of %s that it was not told of, from %+v", len(history), c.name, history[0])
	}
	if told := int(next - 1); told != len(c.issued) || c.Session.Stats.Duplicates > 0 {
		m.Fault("%s is told of %d of its %d actions, and of %d duplicates", c.name, told, len(c.issued), c.Session.Stats.Duplicates)
	}
}

// auditHashes compares a client's sealed states with the journal, or with frames where they became void.
func (m *Match) auditHashes(c *Client) {
	if n := c.Session.Stats.Desyncs; n > 0 {
		m.Fault("%s has reported %d desyncs", c.name, n)
	}
	for _, h := range c.hashes {
		want, known := m.main.epochs[h.epoch].hashes[uint32(h.tick)]
		if ticks := m.main.ticks; int(h.tick) < len(ticks) && ticks[h.tick].epoch <= h.epoch {
			want, known = ticks[h.tick].hash, true
		}
		if hash, upgraded := m.main.hashAfterUpgrade(h.tick, h.epoch); upgraded {
			want = hash
		}
		if known && want != h.hash {
			m.Fault("%s has another state than the zone at tick %d of epoch %d", c.name, h.tick, h.epoch)
			return
		}
	}
}
