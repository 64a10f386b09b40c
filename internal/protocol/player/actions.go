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
	Epoch  protocol.Epoch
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

// An actionQueue holds all that the player has issued and that is not final: a successor of the zone may
// need any of it again.
type actionQueue struct {
	zone   *zoneState
	clock  *matchClock
	hooks  *Hooks
	rewind func(stamp time.Duration) uint8 // a command's lag compensation

	pending   []action
	first     uint32 // the sequence number of pending[0]
	confirmed int    // how many of them frames have shown
	inHistory uint32 // how many actions of this seat frames have shown
	seated    bool   // the history has reached this player's Join
	lastID    uint64
	controls  zones.Entry
	previous  zones.Entry // the action before pending[confirmed]
	reports   []latencyReport
	guesses   []zones.Entry

	held    game.Controls // after the last action that is final
	steered bool          // the scene has the latest controls

	leaving, over bool
	// betweenZones holds when the last zone has settled what it took, and no other can have taken any.
	betweenZones bool
}

type latencyReport struct {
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
	if e.SameAction(&s.actions.controls) {
		return 0, nil
	}
	e.Data = slices.Clone(c.Data)
	// A change that has not gone out yet gives way to the next, unless that would hide a press.
	if n := len(s.actions.pending); n > s.actions.confirmed && !s.actions.over && !s.actions.leaving {
		if a := &s.actions.pending[n-1]; a.Kind == zones.Input && !a.transmitted && a.count > 0 && a.Buttons == e.Buttons {
			a.Data, a.count, s.actions.controls, s.actions.steered = e.Data, a.count+1, e, false
			s.actions.lastID++
			return s.actions.lastID, nil
		}
	}
	id, err := s.actions.issue(now, e, 1)
	if err == nil {
		s.actions.controls = e
	}
	return id, err
}

// Command issues a single act, and returns its id.
func (s *Session) Command(now time.Duration, data []byte, key bool) (uint64, error) {
	if len(data) > protocol.MaxCommand {
		return 0, fmt.Errorf("the command has %d bytes, and the limit is %d", len(data), protocol.MaxCommand)
	}
	return s.actions.issue(now, zones.Entry{Kind: zones.Command, Data: slices.Clone(data), Key: key}, 1)
}

func (q *actionQueue) issue(now time.Duration, e zones.Entry, count int) (uint64, error) {
	if q.over || q.leaving {
		return 0, ErrOver
	}
	if q.zone.ended != nil {
		return 0, ErrIntermission
	}
	if q.zone.seat == game.Nobody {
		return 0, ErrSpectator
	}
	if len(q.pending) == protocol.MaxPending {
		return 0, ErrBacklog
	}
	q.lastID += uint64(count)
	q.pending = append(q.pending, action{Entry: e, id: q.lastID, count: count, issued: now})
	q.stampAll(now)
	return q.lastID, nil
}

// stampAll stamps the actions that lack one: the newest, and all after a change of epoch.
func (q *actionQueue) stampAll(now time.Duration) {
	n := len(q.pending)
	if n == q.confirmed || q.pending[n-1].stamped {
		return
	}
	stamp, ok := q.clock.stamp(now)
	for i := n - 1; ok && i >= q.confirmed && !q.pending[i].stamped; i-- {
		a := &q.pending[i]
		a.Seat, a.sent, a.stamped, q.steered = q.zone.seat, stamp, true, false
		if a.Kind == zones.Command {
			a.Rewind = q.zone.config.CapRewind(q.rewind(stamp))
		}
	}
}

func (q *actionQueue) unstamp() {
	q.confirmed = 0
	for i := range q.pending {
		// A stamp that names a turn holds in any epoch.
		q.pending[i].stamped = q.pending[i].stamped && q.zone.config.Turns
	}
}

// applyWelcome confirms the actions that a Welcome says are sealed. The rest are unconfirmed again.
func (q *actionQueue) applyWelcome(now time.Duration, w *pb.Welcome) {
	q.seated, q.inHistory = w.Accounted, w.SealedActions
	sealed := min(max(int(w.SealedActions)-int(q.first)+1, 0), len(q.pending))
	for q.confirmed = min(q.confirmed, sealed); q.confirmed < sealed; {
		seq, reason := q.first+uint32(q.confirmed), zones.Drop(0)
		for _, run := range w.Drops {
			if seq >= run.First && seq-run.First < run.Count {
				reason = zones.Drop(run.Reason)
			}
		}
		q.confirm(now, q.zone.sealed, reason)
	}
}

// matchEntry takes an entry of this seat. Entries carry no numbers, only their order, so each is checked
// against the action that it should be. It returns 1 for an entry that is a duplicate, and else 0.
func (q *actionQueue) matchEntry(now time.Duration, e *zones.Entry) (duplicates int) {
	if e.Kind == zones.Join {
		q.seated = protocol.Ticket(e.Ticket) == q.zone.ticket
	}
	// An older connection may still bring frames of the zone that has settled all that it took.
	if !q.seated || q.betweenZones || !e.Kind.IsAction() {
		return 0
	}
	q.inHistory++
	if q.inHistory < q.first+uint32(q.confirmed) {
		return 0 // an earlier session's, or final already
	}
	if q.confirmed == len(q.pending) {
		return 1
	}
	a := &q.pending[q.confirmed]
	a.Seat, a.misplaced = q.zone.seat, e.Kind != zones.Dropped && !e.SameAction(&a.Entry)
	if a.misplaced && e.SameAction(&q.previous) {
		duplicates = 1
	}
	q.confirm(now, e.Tick, e.Reason)
	return duplicates
}

func (q *actionQueue) confirm(now time.Duration, tick game.Tick, dropped zones.Drop) {
	a := &q.pending[q.confirmed]
	q.confirmed++
	a.Tick, a.dropped, a.transmitted, q.previous = tick, dropped, true, a.Entry
	if a.reported {
		return
	}
	a.reported = true
	if len(q.reports) < 4*protocol.MaxReports {
		q.reports = append(q.reports, latencyReport{seq: q.first + uint32(q.confirmed) - 1, issued: a.issued, took: now - a.issued})
	}
	if dropped == 0 {
		q.report(now, a, Confirmed)
	} else if a.Kind == zones.Input {
		q.repeatControls(now)
	}
}

// repeatControls is for a zone that holds controls which the player has let go of. A full backlog
// leaves that to the next change.
func (q *actionQueue) repeatControls(now time.Duration) {
	if !slices.ContainsFunc(q.pending[q.confirmed:], func(o action) bool { return o.Kind == zones.Input }) {
		_, _ = q.issue(now, q.controls, 0)
	}
}

// settle lets go of the actions that are final.
func (q *actionQueue) settle(now time.Duration) {
	n := 0
	for ; n < q.confirmed && q.pending[n].Tick <= q.zone.final; n++ {
		switch a := &q.pending[n]; {
		case a.misplaced:
			q.report(now, a, Unknown)
		case a.dropped != 0:
			q.report(now, a, Dropped)
		default:
			q.report(now, a, Final)
			if a.steers() {
				q.held = a.controls()
			}
		}
	}
	q.pending, q.first, q.confirmed = slices.Delete(q.pending, 0, n), q.first+uint32(n), q.confirmed-n
}

// abandon ends what is left. If the history is settled, none of it is in there.
func (q *actionQueue) abandon(now time.Duration, settled bool) {
	for i := range q.pending {
		if a := &q.pending[i]; settled || q.betweenZones || !a.transmitted {
			a.dropped = zones.Ended
			q.report(now, a, Dropped)
		} else {
			q.report(now, a, Unknown)
		}
	}
	q.pending, q.confirmed = nil, 0
}

// respond notes that the player's view now shows every action up to a tick.
func (q *actionQueue) respond(now time.Duration, upTo game.Tick, guessed bool) {
	for i := range q.pending {
		a := &q.pending[i]
		if i >= q.confirmed && (!guessed || !a.stamped) || a.Tick > upTo {
			return
		}
		q.respondTo(now, a)
	}
}

func (q *actionQueue) respondTo(now time.Duration, a *action) {
	if !a.responded && a.dropped == 0 {
		a.responded = true
		q.report(now, a, Responded)
	}
}

func (q *actionQueue) report(now time.Duration, a *action, stage Stage) {
	if q.hooks.Action != nil && a.count > 0 {
		q.hooks.Action(now, Progress{ID: a.id, Count: a.count, Stage: stage, Issued: a.issued,
			Epoch: q.zone.epoch, Tick: a.Tick, Shown: q.zone.shown, Reason: a.dropped})
	}
}
