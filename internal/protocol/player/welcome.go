package player

import (
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// welcome replaces all that the session knows of its zone.
func (s *Session) welcome(now time.Duration, l *GatewayConn, w *pb.Welcome) (err error) {
	if w.GetEpoch() == 0 {
		s.farewell(now, l, w)
		return nil
	}
	if l.welcomes++; s.parting || w.Visit < s.visit || w.Visit == s.visit && w.Epoch < s.epoch || l.opened < s.active.order() {
		return nil // from a zone that has been superseded, or on a link that has
	}
	if w.Sealed > w.Shown || w.Shown-w.Sealed > maxLeap || w.Shown > maxTick {
		return fmt.Errorf("a welcome has shown %d and sealed %d", w.Shown, w.Sealed)
	}
	inherits := s.spec == nil && w.AcceptedActions > 0
	if s.spec == nil || w.Visit != s.visit {
		if err := s.arrive(w); err != nil {
			return err
		}
	}
	if s.seat == game.Nobody {
		s.abandonActions(now, true)
	}
	s.keepTime(l, w)
	if s.setStage(w, w.Epoch != s.epoch); w.Epoch != s.epoch {
		s.unstamp()
		s.forgetHints(l)
		// An earlier session's last actions, which this one's numbers went on from, may be void.
		s.first = min(s.first, w.AcceptedActions+1)
	}
	s.move, s.departed = s.move && l == s.active, false
	s.active, l.origin, s.epoch, s.node = l, protocol.Micros(w.Origin), w.Epoch, w.Node
	s.shown, s.sealed, s.final = game.Tick(w.Shown), game.Tick(w.Sealed), game.Tick(w.Final)
	s.setStatus(w.Status)
	s.Stats.Welcomes++
	s.account(now, w)
	s.recent, s.recentFrom = s.recent[:0], s.sealed
	if err := s.load(w); err != nil {
		return err
	}
	if err := s.enter(now, w.Entries); err != nil {
		return err
	}
	if inherits { // the seat has an earlier session's controls
		s.repeatControls(now)
	}
	s.conclude(now, w.Events)
	s.lastEvent = max(s.lastEvent, w.LastEvent)
	return nil
}

// arrive begins a visit to a zone. Only the actions go on from the last one.
func (s *Session) arrive(w *pb.Welcome) (err error) {
	if s.config, err = protocol.ConfigOf(w.Spec); err != nil || w.Spec == nil {
		return fmt.Errorf("the match's settings are not ones that this client knows: %w", err)
	}
	if s.lastEvent = 0; s.spec == nil {
		s.first, s.lastEvent = w.AcceptedActions+1, w.LastEvent
	}
	s.spec, s.seat, s.ticket, s.visitor, s.visit = w.Spec, game.Seat(w.Seat), w.Ticket, w.Visitor, w.Visit
	s.team, s.epoch, s.turn, s.sim, s.scene = w.Team, 0, 0, nil, nil
	s.track, s.applied = s.track[:0], 0
	for i := range s.pending {
		s.pending[i].stamped = false
	}
	return nil
}

// depart takes a zone's last word on a player whom its game has sent away.
func (s *Session) depart(now time.Duration, w *pb.Welcome) {
	if s.spec == nil || s.parting || w.GetVisit() != s.visit || !w.GetAccounted() {
		return
	}
	final := s.final
	s.final = s.sealed
	s.unstamp()
	s.account(now, w)
	s.conclude(now, w.Events)
	s.final, s.departed = final, true
}

// farewell takes the Welcome that comes before a Refusal: the last word on this player's actions.
func (s *Session) farewell(now time.Duration, l *GatewayConn, w *pb.Welcome) {
	if s.spec == nil {
		return
	}
	if s.parting = true; w.GetStatus() != nil {
		s.setStatus(w.Status)
	}
	if w.GetVisit() > s.visit {
		s.lastEvent = 0
	}
	if w.GetAccounted() {
		s.active, s.sealed, s.final = l, game.Tick(w.Final), game.Tick(w.Final)
		s.unstamp()
		s.account(now, w)
	}
	s.conclude(now, w.GetEvents())
	if !w.GetAccounted() {
		s.abandonActions(now, false)
	}
}
