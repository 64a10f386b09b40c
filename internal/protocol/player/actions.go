package player

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// Stage is how far an action has come.
type Stage uint8

// Each action ends in exactly one of Final, Dropped and Unknown.
const (
	Responded Stage = iota // the player's own view shows it
	Confirmed              // a frame shows it executed
	Final
	Dropped
	Unknown // the session ended first, or the history holds something else in its place
)

// Progress tells of one action, and of the changes of controls that were merged into it.
type Progress struct {
	ID     uint64 // of the first; the others follow it
	Count  int
	Stage  Stage
	Issued time.Duration
	Epoch  uint32
	Tick   game.Tick // in which it is executed, once Confirmed
	Shown  game.Tick // by the frame that brought this news
	Reason zones.Drop
}

// The reasons for which an action is refused.
var (
	ErrBacklog   = fmt.Errorf("%d actions are waiting to become final", protocol.MaxPending)
	ErrOver      = errors.New("the session is over")
	ErrSpectator = errors.New("a spectator cannot act")
)

type action struct {
	zones.Entry // Tick is the zone's once confirmed, and the last guess before
	id          uint64
	count       int // 0 for a repeat of the controls, which the game did not ask for
	issued      time.Duration
	sent        time.Duration // its stamp

	stamped, transmitted bool
	responded, reported  bool
	misplaced            bool // the history has another action under its number
	dropped              zones.Drop
}

// actions holds all that the player has issued and that is not final: a successor of the zone may
// need any of it again.
type actions struct {
	pending   []action
	first     uint32 // the sequence number of pending[0]
	confirmed int    // how many of them frames have shown
	inHistory uint32 // how many actions of this seat frames have shown
	seated    bool   // the history has reached this player's Join
	lastID    uint64
	controls  zones.Entry
	previous  zones.Entry // the action before pending[confirmed]
	reports   []report
}

type report struct {
	seq          uint32
	issued, took time.Duration
	ping         uint32 // the first that carried it
}

// Input changes the controls. It returns the change's id, or 0 if they are as they were.
func (s *Session) Input(now time.Duration, c game.Controls) (uint64, error) {
	if len(c.Data) > zones.MaxControls {
		return 0, fmt.Errorf("the controls have %d bytes of data, and the limit is %d", len(c.Data), zones.MaxControls)
	}
	e := zones.Entry{Kind: zones.Input, Buttons: c.Buttons, Data: c.Data}
	if e.SameAction(&s.controls) {
		return 0, nil
	}
	e.Data = slices.Clone(c.Data)
	// A change that has not gone out yet gives way to the next, unless that would hide a press.
	if n := len(s.pending); n > s.confirmed && s.refusal == nil && !s.leaving {
		if a := &s.pending[n-1]; a.Kind == zones.Input && !a.transmitted && a.count > 0 && a.Buttons == e.Buttons {
			a.Data, a.count, s.controls, s.steered = e.Data, a.count+1, e, false
			s.lastID++
			return s.lastID, nil
		}
	}
	id, err := s.issue(now, e, 1)
	if err == nil {
		s.controls = e
	}
	return id, err
}

// Command issues a single act, and returns its id.
func (s *Session) Command(now time.Duration, data []byte, key bool) (uint64, error) {
	if len(data) > protocol.MaxCommand {
		return 0, fmt.Errorf("the command has %d bytes, and the limit is %d", len(data), protocol.MaxCommand)
	}
	return s.issue(now, zones.Entry{Kind: zones.Command, Data: slices.Clone(data), Key: key}, 1)
}

func (s *Session) issue(now time.Duration, e zones.Entry, count int) (uint64, error) {
	if s.refusal != nil || s.leaving {
		return 0, ErrOver
	}
	if s.seat == game.Nobody {
		return 0, ErrSpectator
	}
	if len(s.pending) == protocol.MaxPending {
		return 0, ErrBacklog
	}
	s.lastID += uint64(count)
	s.pending = append(s.pending, action{Entry: e, id: s.lastID, count: count, issued: now})
	s.stampAll(now)
	return s.lastID, nil
}

// stampAll stamps the actions that lack one: the newest, and all after a change of epoch.
func (s *Session) stampAll(now time.Duration) {
	n := len(s.pending)
	if n == s.confirmed || s.pending[n-1].stamped {
		return
	}
	stamp, ok := s.stamp(now)
	for i := n - 1; ok && i >= s.confirmed && !s.pending[i].stamped; i-- {
		a := &s.pending[i]
		a.Seat, a.sent, a.stamped, s.steered = s.seat, stamp, true, false
		if a.Kind == zones.Command {
			a.Rewind = s.config.CapRewind(s.rewind(stamp))
		}
	}
}

func (s *Session) unstamp() {
	s.confirmed = 0
	for i := range s.pending {
		// A stamp that names a turn holds in any epoch.
		s.pending[i].stamped = s.pending[i].stamped && s.config.Turns
	}
}

// account takes a Welcome's word on the sealed actions. The rest are unconfirmed again.
func (s *Session) account(now time.Duration, w *pb.Welcome) {
	s.seated, s.inHistory = w.Accounted, w.SealedActions
	sealed := min(max(int(w.SealedActions)-int(s.first)+1, 0), len(s.pending))
	for s.confirmed = min(s.confirmed, sealed); s.confirmed < sealed; {
		seq, reason := s.first+uint32(s.confirmed), zones.Drop(0)
		for _, run := range w.Drops {
			if seq >= run.First && seq-run.First < run.Count {
				reason = zones.Drop(run.Reason)
			}
		}
		s.confirm(now, s.sealed, reason)
	}
}

// own takes an entry of this seat. Entries carry no numbers, only their order, so each is checked
// against the action that it should be.
func (s *Session) own(now time.Duration, e *zones.Entry) {
	if e.Kind == zones.Join {
		s.seated = e.Ticket == s.ticket
	}
	if !s.seated || !e.Kind.IsAction() {
		return
	}
	if s.inHistory++; s.inHistory < s.first+uint32(s.confirmed) {
		return // an earlier session's, or final already
	}
	if s.confirmed == len(s.pending) {
		s.Stats.Duplicates++
		return
	}
	a := &s.pending[s.confirmed]
	a.Seat = s.seat
	if a.misplaced = e.Kind != zones.Dropped && !e.SameAction(&a.Entry); a.misplaced && e.SameAction(&s.previous) {
		s.Stats.Duplicates++
	}
	s.confirm(now, e.Tick, e.Reason)
}

func (s *Session) confirm(now time.Duration, tick game.Tick, dropped zones.Drop) {
	a := &s.pending[s.confirmed]
	s.confirmed++
	a.Tick, a.dropped, a.transmitted, s.previous = tick, dropped, true, a.Entry
	if a.reported {
		return
	}
	a.reported = true
	if len(s.reports) < 4*protocol.MaxReports {
		s.reports = append(s.reports, report{seq: s.first + uint32(s.confirmed) - 1, issued: a.issued, took: now - a.issued})
	}
	if dropped == 0 {
		s.tell(now, a, Confirmed)
	} else if a.Kind == zones.Input {
		s.repeatControls(now)
	}
}

// repeatControls is for a zone that holds controls which the player has let go of. A full backlog
// leaves that to the next change.
func (s *Session) repeatControls(now time.Duration) {
	if !slices.ContainsFunc(s.pending[s.confirmed:], func(o action) bool { return o.Kind == zones.Input }) {
		_, _ = s.issue(now, s.controls, 0)
	}
}

// settle lets go of the actions that are final.
func (s *Session) settle(now time.Duration) {
	n := 0
	for ; n < s.confirmed && s.pending[n].Tick <= s.final; n++ {
		switch a := &s.pending[n]; {
		case a.misplaced:
			s.tell(now, a, Unknown)
		case a.dropped != 0:
			s.tell(now, a, Dropped)
		default:
			if s.tell(now, a, Final); a.steers() {
				s.held = a.controls()
			}
		}
	}
	s.pending, s.first, s.confirmed = slices.Delete(s.pending, 0, n), s.first+uint32(n), s.confirmed-n
}

// abandonActions ends what is left. If the history is settled, none of it is in there.
func (s *Session) abandonActions(now time.Duration, settled bool) {
	for i := range s.pending {
		if a := &s.pending[i]; settled || s.departed || !a.transmitted {
			a.dropped = zones.Ended
			s.tell(now, a, Dropped)
		} else {
			s.tell(now, a, Unknown)
		}
	}
	s.pending, s.confirmed = nil, 0
}

// respond notes that the player's view now shows every action up to a tick.
func (s *Session) respond(now time.Duration, upTo game.Tick, guessed bool) {
	for i := range s.pending {
		a := &s.pending[i]
		if i >= s.confirmed && (!guessed || !a.stamped) || a.Tick > upTo {
			return
		}
		s.respondTo(now, a)
	}
}

func (s *Session) respondTo(now time.Duration, a *action) {
	if !a.responded && a.dropped == 0 {
		a.responded = true
		s.tell(now, a, Responded)
	}
}

func (s *Session) tell(now time.Duration, a *action, stage Stage) {
	if s.hooks.Action != nil && a.count > 0 {
		s.hooks.Action(now, Progress{ID: a.id, Count: a.count, Stage: stage, Issued: a.issued,
			Epoch: s.epoch, Tick: a.Tick, Shown: s.shown, Reason: a.dropped})
	}
}
