package player

import (
	"cmp"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/render"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

const (
	// keepRecent is how far a team-mate's history may lag this client's, for their actions to be of
	// use to each other.
	keepRecent = time.Second
	// maxShared is the most bytes of actions in one message to a team-mate.
	maxShared = 900
)

// Mesh is a session's mesh.
type Mesh interface {
	// Signal is Hooks.Mesh.
	Signal(now time.Duration, message []byte)
	// Draw may move the entities of a view.
	Draw(now time.Duration, view []render.Entity)
}

// mateInputs is what team-mates say of their own actions. It only ever goes into guesses, so nothing
// that they say reaches a sealed tick.
type mateInputs struct {
	zone  *zoneState
	clock *matchClock

	mesh  Mesh
	hints []hint
	// recent holds every action that the zone has shown in the ticks after recentFrom. Entries carry
	// no numbers, so a hint is lined up with the history by counting them from a tick that is sealed.
	recent     []zones.Entry
	recentFrom game.Tick
	seats      []game.Seat
	// hintUsed says that a hint has gone into a guess in this epoch, and wary that the game has failed since.
	hintUsed, hintsOff bool
}

type hint struct {
	seat           game.Seat
	after, consent game.Tick
	entries        []zones.Entry
}

// Attach gives the session a mesh, or with nil takes it away.
func (s *Session) Attach(m Mesh) {
	// What was shown before is not in recent.
	s.mates.mesh, s.hooks.Mesh, s.mates.recent, s.mates.recentFrom = m, nil, nil, s.zone.shown
	if m != nil {
		s.hooks.Mesh = m.Signal
	}
}

func (m *mateInputs) remember(e *zones.Entry) {
	if m.mesh != nil && e.Kind.IsAction() && e.Tick > m.recentFrom {
		m.recent = append(m.recent, *e)
	}
}

// forget is for a new epoch or zone, whose ticks are others.
func (m *mateInputs) forget() {
	m.hints, m.hintUsed, m.hintsOff = nil, false, false
	if m.mesh != nil {
		m.clock.active.through = 0
	}
}

// sharing reports whether actions are of use between team-mates now.
func (s *Session) sharing() bool {
	return s.replica.sim != nil && !s.zone.closing && s.zone.running()
}

// consent returns the last tick that the zone has been told this player will add nothing to.
func (m *mateInputs) consent() game.Tick {
	if m.clock.active.through <= 0 {
		return 0
	}
	next := m.zone.config.TickAt(m.clock.active.through)
	return min(m.zone.pace.Place(next), m.zone.pace.Place(max(next, m.zone.pace.From))) - 1
}

// News is what makes a message to team-mates urgent, when it changes.
type News struct {
	Actions uint32
	Consent game.Tick
}

// News returns how far the player's actions have gone to the zone, if team-mates have a use for them.
func (s *Session) News() (n News) {
	if !s.sharing() {
		return n
	}
	n.Actions = s.actions.first + uint32(s.actions.sentCount())
	if !s.zone.predicts() {
		n.Consent = s.mates.consent()
	}
	return n
}

// Acted returns the id of the last action that Avatar and Share account for.
func (s *Session) Acted() uint64 {
	if n := s.actions.sentCount(); s.sharing() && n < len(s.actions.pending) && s.actions.pending[n].count > 0 {
		return s.actions.pending[n].id - 1
	}
	return s.actions.lastID
}

// Share returns the player's actions for a team-mate in the same zone, or nil. Heard is the last
// that came from that mate, if any.
func (s *Session) Share(heard *pb.Inputs) *pb.Inputs {
	if !s.sharing() {
		return nil
	}
	after := s.zone.sealed
	if protocol.Epoch(heard.GetEpoch()) == s.zone.epoch {
		after = min(after, game.Tick(heard.Sealed))
	}
	after = max(after, s.mates.recentFrom)
	var own []zones.Entry
	for _, e := range s.mates.recent {
		if e.Seat == s.zone.seat && e.Tick > after {
			own = append(own, e)
		}
	}
	if s.replica.guessing() {
		guesses := s.actions.place()
		own = append(own, guesses[:min(len(guesses), s.actions.sentCount()-s.actions.confirmed)]...)
	}
	in := &pb.Inputs{Epoch: uint32(s.zone.epoch), Sealed: uint32(s.zone.sealed), After: uint32(after), Consent: uint32(s.mates.consent())}
	for i := range own {
		in.Base = uint32(own[len(own)-1].Tick)
		packed := protocol.AppendEntry(in.Entries, game.Tick(in.Base), &own[i])
		if len(packed) > maxShared {
			in.Consent = min(in.Consent, uint32(own[i].Tick)-1)
			break
		}
		in.Entries = packed
	}
	return in
}

// Hint takes what the team-mate in a seat of this zone has shared, and keeps it. It reports whether
// that was of use.
func (s *Session) Hint(seat game.Seat, in *pb.Inputs) bool {
	h := hint{seat: seat, after: game.Tick(in.After), consent: game.Tick(in.Consent)}
	if !s.sharing() || s.mates.hintsOff || seat == s.zone.seat || protocol.Epoch(in.Epoch) != s.zone.epoch || h.after < s.mates.recentFrom || h.after > s.zone.sealed || in.Base > uint32(s.zone.shown+maxLeap) {
		return false
	}
	var err error
	if h.entries, err = protocol.ParseEntries(nil, game.Tick(in.Base), in.Entries); err != nil {
		return false
	}
	floor := h.after + 1
	for i := range h.entries {
		e := &h.entries[i]
		if e.Seat != seat || !e.Kind.IsAction() || e.Tick < floor {
			return false
		}
		floor, e.Rewind = e.Tick, s.zone.config.CapRewind(e.Rewind)
	}
	s.mates.hints = append(slices.DeleteFunc(s.mates.hints, func(o hint) bool { return o.seat == seat }), h)
	return true
}

// withHints adds to the player's own guesses the team-mates' actions that the zone has not shown.
// One whose tick has been sealed without it is left out: the zone has put it elsewhere, or nowhere.
func (m *mateInputs) withHints(guesses []zones.Entry) []zones.Entry {
	if m.mesh == nil {
		return guesses
	}
	if kept := game.Tick(keepRecent/m.zone.config.Tick) + 2; m.zone.sealed > m.recentFrom+2*kept {
		m.recentFrom = m.zone.sealed - kept
		m.recent = slices.DeleteFunc(m.recent, func(e zones.Entry) bool { return e.Tick <= m.recentFrom })
		m.hints = slices.DeleteFunc(m.hints, func(h hint) bool { return h.after < m.recentFrom })
	}
	for _, h := range m.hints {
		shown, floor := 0, game.Tick(0)
		for i := range m.recent {
			if e := &m.recent[i]; e.Seat == h.seat && e.Tick > h.after {
				shown, floor = shown+1, e.Tick
			}
		}
		for _, e := range h.entries[min(shown, len(h.entries)):] {
			if e.Tick = max(e.Tick, floor); e.Tick > m.zone.sealed && e.Kind != zones.Dropped && h.after >= m.recentFrom {
				guesses, m.hintUsed = append(guesses, e), true
			}
		}
	}
	slices.SortStableFunc(guesses, func(a, b zones.Entry) int { return cmp.Or(cmp.Compare(a.Tick, b.Tick), cmp.Compare(a.Seat, b.Seat)) })
	return guesses
}

// agreed returns the last tick of lockstep for which the client has every player's actions.
func (m *mateInputs) agreed(sim *zones.Simulation) game.Tick {
	tick := min(m.consent(), m.zone.shown+m.zone.config.Horizon()+m.zone.pace.Delay)
	if m.zone.config.Turns {
		tick = min(tick, m.zone.shown+1)
	}
	if sim == nil {
		return m.zone.shown
	}
	if m.seats = sim.Present(m.seats[:0]); !slices.Contains(m.seats, m.zone.seat) {
		return m.zone.shown
	}
	for _, seat := range m.seats {
		if i := slices.IndexFunc(m.hints, func(h hint) bool { return h.seat == seat && h.after >= m.recentFrom }); i >= 0 {
			tick = min(tick, m.hints[i].consent)
		} else if seat != m.zone.seat {
			return m.zone.shown
		}
	}
	return tick
}
