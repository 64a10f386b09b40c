package player

import (
	"errors"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// ErrIntermission refuses an action between a match and its rematch.
var ErrIntermission = errors.New("the match is over, and the client waits for a rematch")

// AwaitRematch has the session outlast its match by up to so long, and go on in the rematch if there is one by then.
// Call it before Open.
func (s *Session) AwaitRematch(wait time.Duration) { s.rematchWait = wait }

// beginIntermission takes the end of the match, on a connection that stays.
func (s *Session) beginIntermission(now time.Duration, l *GatewayConn, ended *pb.Refusal) {
	if s.superseded(l) {
		return
	}
	settled := l == s.clock.active && s.zone.status.GetPhase() == pb.Phase_PHASE_ENDED
	if s.zone.spec == nil || s.actions.leaving {
		s.end(now, ended, settled)
		return
	}
	if s.zone.status.GetPhase() != pb.Phase_PHASE_ENDED {
		s.zone.setStatus(&pb.Status{Phase: pb.Phase_PHASE_ENDED})
	}
	s.move = s.move && l == s.clock.active
	s.zone.ended, s.zone.closing, s.clock.active = protocol.Refuse(protocol.Ended, ended.GetDetail()), true, l
	s.actions.abandon(now, settled)
}

// beginRematch forgets the last match, if a Welcome is that of its rematch. Only the actions' ids go on.
func (s *Session) beginRematch(l *GatewayConn, w *pb.Welcome) {
	if s.zone.ended == nil || w.Spec.GetNonce() == s.zone.spec.Nonce || s.superseded(l) {
		return
	}
	s.Stats.Rematches++
	l.rematches, s.zone = s.Stats.Rematches, zoneState{}
	s.actions = actionQueue{zone: &s.zone, clock: &s.clock, hooks: &s.hooks, rewind: s.actions.rewind, lastID: s.actions.lastID}
	s.events = keyEvents{last: map[string]uint64{}}
	s.view.newest, s.view.newestTick = s.view.newest[:0], 0
	if s.hooks.Rematch != nil {
		s.hooks.Rematch()
	}
}
