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

// Shortcut is a session's mesh.
type Shortcut interface {
	// Signal is Hooks.Mesh.
	Signal(now time.Duration, message []byte)
	// Draw may move the entities of a view.
	Draw(now time.Duration, view []render.Entity)
}

// direct is what team-mates say of their own actions. It only ever goes into guesses, so nothing
// that they say reaches a sealed tick.
type direct struct {
	shortcut Shortcut
	hints    []hint
	// recent holds every action that the zone has shown in the ticks after recentFrom. Entries carry
	// no numbers, so a hint is lined up with the history by counting them from a tick that is sealed.
	recent     []zones.Entry
	recentFrom game.Tick
	seats      []game.Seat
	// hinted says that a hint has gone into a guess in this epoch, and wary that the game has failed since.
	hinted, wary bool
}

type hint struct {
	seat           game.Seat
	after, consent game.Tick
	entries        []zones.Entry
}

// Attach gives the session a mesh, or with nil takes it away.
func (s *Session) Attach(m Shortcut) {
	// What was shown before is not in recent.
	if s.shortcut, s.hooks.Mesh, s.recent, s.recentFrom = m, nil, nil, s.shown; m != nil {
		s.hooks.Mesh = m.Signal
	}
}

func (s *Session) remember(e *zones.Entry) {
	if s.shortcut != nil && e.Kind.IsAction() && e.Tick > s.recentFrom {
		s.recent = append(s.recent, *e)
	}
}

// forgetHints is for a new epoch or zone, whose ticks are others.
func (s *Session) forgetHints(l *GatewayConn) {
	if s.hints, s.hinted, s.wary = nil, false, false; s.shortcut != nil {
		l.through = 0
	}
}

// sharing reports whether actions are of use between team-mates now.
func (s *Session) sharing() bool {
	return s.sim != nil && !s.parting && s.status.GetPhase() == pb.Phase_PHASE_RUNNING
}

// consent returns the last tick that the zone has been told this player will add nothing to.
func (s *Session) consent() game.Tick {
	if s.active.through <= 0 {
		return 0
	}
	next := s.config.TickAt(s.active.through)
	return min(s.pace.Place(next), s.pace.Place(max(next, s.pace.From))) - 1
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
	if n.Actions = s.first + uint32(s.gone()); !s.predicts() {
		n.Consent = s.consent()
	}
	return n
}

// gone returns how many of the pending actions have gone to the zone, and so no longer change.
func (s *Session) gone() int {
	n := s.confirmed
	for n < len(s.pending) && s.pending[n].stamped && s.pending[n].transmitted {
		n++
	}
	return n
}

// Acted returns the id of the last action that Avatar and Share account for.
func (s *Session) Acted() uint64 {
	if n := s.gone(); s.sharing() && n < len(s.pending) && s.pending[n].count > 0 {
		return s.pending[n].id - 1
	}
	return s.lastID
}

// Share returns the player's actions for a team-mate in the same zone, or nil. Heard is the last
// that came from that mate, if any.
func (s *Session) Share(heard *pb.Inputs) *pb.Inputs {
	if !s.sharing() {
		return nil
	}
	after := s.sealed
	if heard.GetEpoch() == s.epoch {
		after = min(after, game.Tick(heard.Sealed))
	}
	after = max(after, s.recentFrom)
	var own []zones.Entry
	for _, e := range s.recent {
		if e.Seat == s.seat && e.Tick > after {
			own = append(own, e)
		}
	}
	guesses := s.guess()
	own = append(own, guesses[:min(len(guesses), s.gone()-s.confirmed)]...)
	in := &pb.Inputs{Epoch: s.epoch, Sealed: uint32(s.sealed), After: uint32(after), Consent: uint32(s.consent())}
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
	if !s.sharing() || s.wary || seat == s.seat || in.Epoch != s.epoch || h.after < s.recentFrom || h.after > s.sealed || in.Base > uint32(s.shown+maxLeap) {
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
		floor, e.Rewind = e.Tick, s.config.CapRewind(e.Rewind)
	}
	s.hints = append(slices.DeleteFunc(s.hints, func(o hint) bool { return o.seat == seat }), h)
	return true
}

// withHints adds to the player's own guesses the team-mates' actions that the zone has not shown.
// One whose tick has been sealed without it is left out: the zone has put it elsewhere, or nowhere.
func (s *Session) withHints(guesses []zones.Entry) []zones.Entry {
	if s.shortcut == nil {
		return guesses
	}
	if kept := game.Tick(keepRecent/s.config.Tick) + 2; s.sealed > s.recentFrom+2*kept {
		s.recentFrom = s.sealed - kept
		s.recent = slices.DeleteFunc(s.recent, func(e zones.Entry) bool { return e.Tick <= s.recentFrom })
		s.hints = slices.DeleteFunc(s.hints, func(h hint) bool { return h.after < s.recentFrom })
	}
	for _, h := range s.hints {
		shown, floor := 0, game.Tick(0)
		for i := range s.recent {
			if e := &s.recent[i]; e.Seat == h.seat && e.Tick > h.after {
				shown, floor = shown+1, e.Tick
			}
		}
		for _, e := range h.entries[min(shown, len(h.entries)):] {
			if e.Tick = max(e.Tick, floor); e.Tick > s.sealed && e.Kind != zones.Dropped && h.after >= s.recentFrom {
				guesses, s.hinted = append(guesses, e), true
			}
		}
	}
	slices.SortStableFunc(guesses, func(a, b zones.Entry) int { return cmp.Or(cmp.Compare(a.Tick, b.Tick), cmp.Compare(a.Seat, b.Seat)) })
	s.guesses = guesses
	return guesses
}

// agreed returns the last tick of lockstep for which the client has every player's actions.
func (s *Session) agreed() game.Tick {
	tick := min(s.consent(), s.shown+s.config.Horizon()+s.pace.Delay)
	if s.config.Turns {
		tick = min(tick, s.shown+1)
	}
	if s.sim == nil {
		return s.shown
	}
	if s.seats = s.sim.Present(s.seats[:0]); !slices.Contains(s.seats, s.seat) {
		return s.shown
	}
	for _, seat := range s.seats {
		if i := slices.IndexFunc(s.hints, func(h hint) bool { return h.seat == seat && h.after >= s.recentFrom }); i >= 0 {
			tick = min(tick, s.hints[i].consent)
		} else if seat != s.seat {
			return s.shown
		}
	}
	return tick
}
