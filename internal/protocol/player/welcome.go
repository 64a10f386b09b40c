package player

import (
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// zoneState is what the session knows of the zone that the player is in.
type zoneState struct {
	spec                 *pb.Spec // nil before the first Welcome
	config               zones.Config
	seat                 game.Seat
	ticket               protocol.Ticket
	visitor, visit       uint32
	team, node           string
	epoch                protocol.Epoch
	status               *pb.Status
	pace                 zones.Pace
	shown, sealed, final game.Tick
	turn                 game.Tick   // the last turn that the player has ended
	closing              bool        // the last Welcome has come, and a Refusal follows it
	ended                *pb.Refusal // while the session waits for a rematch
}

func (z *zoneState) running() bool { return z.status.GetPhase() == pb.Phase_PHASE_RUNNING }
func (z *zoneState) waiting() bool { return z.status.GetPhase() == pb.Phase_PHASE_WAITING }

// predicts reports whether the player's view runs ahead of the zone.
func (z *zoneState) predicts() bool { return z.config.Mode != zones.Lockstep }

func (z *zoneState) setStatus(status *pb.Status) {
	z.status, z.pace = status, protocol.PaceOf(status.GetPace())
	z.pace.Delay, z.pace.Before = min(z.pace.Delay, maxLeap), min(z.pace.Before, maxLeap)
}

// welcome replaces all that the session knows of its zone.
func (s *Session) welcome(now time.Duration, l *GatewayConn, w *pb.Welcome) (err error) {
	if w.GetEpoch() == 0 {
		s.closingWelcome(now, l, w)
		return nil
	}
	l.welcomes++
	if err := l.takeSetup(w.Setup); err != nil {
		return err
	}
	s.beginRematch(l, w)
	if s.zone.closing || w.Visit < s.zone.visit || w.Visit == s.zone.visit && protocol.Epoch(w.Epoch) < s.zone.epoch || s.superseded(l) {
		return nil // from a zone that has been superseded, or on a connection that has
	}
	if w.Sealed > w.Shown || w.Shown-w.Sealed > maxLeap || w.Shown > maxTick {
		return fmt.Errorf("a welcome has shown %d and sealed %d", w.Shown, w.Sealed)
	}
	inherits := s.zone.spec == nil && w.AcceptedActions > 0
	if s.zone.spec == nil || w.Visit != s.zone.visit {
		if err := s.enterZone(w); err != nil {
			return err
		}
	} else if w.Spec != nil && (w.Spec.GameVersion != s.zone.spec.GameVersion || s.offersOther(w.Spec)) {
		s.changeRules(w.Spec)
	}
	if !s.view.prepared || l.setup.GetHash() != s.view.setup.GetHash() {
		g, ok := s.findGame()
		if !ok {
			g = game.Game{Reckoning: protocol.ReckoningOf(w.Reckoning)}
		} else if g.New == nil && !s.zone.spec.StateReplication && len(s.zone.spec.ClientHash) > 0 {
			s.Abandon(now, protocol.Refuse(protocol.WrongGame, "the match replicates inputs, and its module for players can only move an avatar"))
			return nil
		}
		if err := s.view.prepare(g, l.setup); err != nil {
			return err
		}
		s.replica.drop()
	}
	if s.zone.seat == game.Nobody {
		s.actions.abandon(now, true)
	}
	s.move, s.actions.betweenZones = s.move && l == s.clock.active, false
	s.clock.welcome(l, w)
	s.view.welcome(w)
	if protocol.Epoch(w.Epoch) != s.zone.epoch {
		s.steering.reset()
		s.actions.unstamp()
		s.mates.forget()
		// An earlier session's last actions, which this one's numbers went on from, may be void.
		s.actions.first = min(s.actions.first, w.AcceptedActions+1)
	}
	l.origin, s.zone.epoch, s.zone.node = protocol.Micros(w.Origin), protocol.Epoch(w.Epoch), w.Node
	s.zone.shown, s.zone.sealed, s.zone.final = game.Tick(w.Shown), game.Tick(w.Sealed), game.Tick(w.Final)
	s.zone.setStatus(w.Status)
	s.Stats.Welcomes++
	s.actions.applyWelcome(now, w)
	s.mates.recent, s.mates.recentFrom = s.mates.recent[:0], s.zone.sealed
	if err := s.view.failure.take(s.replica.load(w)); err != nil {
		return err
	}
	if err := s.addEntries(now, w.Entries); err != nil {
		return err
	}
	if inherits { // the seat has an earlier session's controls
		s.actions.repeatControls(now)
	}
	s.finishFrame(now, w.Events)
	s.events.advance(s.zone.spec.Zone, w.LastEvent)
	return nil
}

// enterZone begins a visit to a zone. Only the actions go on from the last one.
func (s *Session) enterZone(w *pb.Welcome) (err error) {
	if s.zone.config, err = protocol.ConfigOf(w.Spec); err != nil || w.Spec == nil {
		return fmt.Errorf("the match's settings are not ones that this client knows: %w", err)
	}
	if s.zone.spec == nil {
		s.actions.first = w.AcceptedActions + 1
		s.events.advance(w.Spec.Zone, w.LastEvent)
	}
	s.zone.spec, s.zone.seat, s.zone.ticket, s.zone.visitor, s.zone.visit = w.Spec, game.Seat(w.Seat), protocol.Ticket(w.Ticket), w.Visitor, w.Visit
	s.replica.drop()
	s.zone.team, s.zone.epoch, s.zone.turn, s.view.scene = w.Team, 0, 0, nil
	s.view.prepared, s.view.newestExtras = false, nil
	s.steering.reset()
	for i := range s.actions.pending {
		s.actions.pending[i].stamped = false
	}
	return nil
}

// changeRules follows an upgrade of the match. The rest of the Welcome makes the game and the scene afresh.
func (s *Session) changeRules(spec *pb.Spec) {
	s.replica.drop()
	s.zone.spec, s.view.scene, s.view.prepared = spec, nil, false
}

// leaveZone takes the Welcome that settles the actions of a player whom its game has sent away.
func (s *Session) leaveZone(now time.Duration, l *GatewayConn, w *pb.Welcome) {
	if s.zone.spec == nil || s.zone.closing || w == nil {
		return
	}
	if s.superseded(l) {
		w.Events = nil
	}
	if w.Visit != s.zone.visit || !w.Accounted {
		s.takeEvents("", slices.DeleteFunc(w.Events, func(e *pb.Event) bool { return e.Zone == "" }))
		return
	}
	final := s.zone.final
	s.zone.final = s.zone.sealed
	s.actions.unstamp()
	s.actions.applyWelcome(now, w)
	s.finishFrame(now, w.Events)
	s.zone.final, s.actions.betweenZones = final, true
}

// closingWelcome takes the Welcome that comes before a Refusal, and settles this player's actions.
func (s *Session) closingWelcome(now time.Duration, l *GatewayConn, w *pb.Welcome) {
	if s.zone.spec == nil || s.zone.ended != nil {
		return
	}
	s.zone.closing = true
	if w.GetStatus() != nil {
		s.zone.setStatus(w.Status)
	}
	if w.GetVisit() > s.zone.visit && len(w.Events) > 0 && w.Events[0].Zone == "" { // a node of 0.1.0 does not name the zone
		delete(s.events.last, s.zone.spec.Zone)
	}
	if w.GetAccounted() {
		s.clock.active, s.zone.sealed, s.zone.final = l, game.Tick(w.Final), game.Tick(w.Final)
		s.actions.unstamp()
		s.actions.applyWelcome(now, w)
	}
	s.finishFrame(now, w.GetEvents())
	if !w.GetAccounted() {
		s.actions.abandon(now, false)
	}
}
