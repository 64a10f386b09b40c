// Package player is the client's end of the protocol. It is pure: package client and the lab give it
// payloads and the local clock, and send what it writes.
package player

import (
	"fmt"
	"math"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// Hooks tell of what happens, as it happens. Any may be nil. None may call the Session.
type Hooks struct {
	// Event is called with each key event, once and in its zone's order, and with cosmetic ones. One that has a
	// ZoneSeq is from a zone that the player was not in.
	Event func(*pb.Event)
	// Frame is called when the zone's `shown` has been learnt, whether or not it has advanced.
	Frame func(now time.Duration, epoch protocol.Epoch, shown game.Tick)
	// Picture is called when the player has a later tick of the others to draw.
	Picture func(Picture)
	// Action is called as an action reaches each Stage.
	Action func(now time.Duration, p Progress)
	// Desync is called with a sealed tick whose hash is not the zone's. It is healed by itself.
	Desync func(game.Tick)
	// Rematch is called when the session goes on in a rematch, before anything of that is told.
	Rematch func()
	// Mesh is lent each message that the gateway has for the mesh.
	Mesh func(now time.Duration, message []byte)
}

// Stats counts over a session's life.
type Stats struct {
	Rollbacks, MaxRollback int
	HashesChecked, Desyncs int
	// Duplicates counts entries of this seat that repeat an action, or that nobody issued.
	Duplicates int
	Welcomes   int
	Rematches  int
}

// Session is one player's part in one match, over any number of connections and epochs.
type Session struct {
	Stats Stats

	games protocol.Games
	id    uint64
	hooks Hooks

	rematchWait time.Duration

	conns   uint64
	refusal *pb.Refusal
	spares  [][]byte
	move    bool
	entries []zones.Entry // of the last frame

	zone     zoneState
	events   keyEvents
	clock    matchClock
	actions  actionQueue
	replica  replica
	steering steering
	view     view
	mates    mateInputs
	module   moduleState
}

// NewSession makes a session. Its id must be random, and not zero.
func NewSession(games protocol.Games, id uint64, hooks Hooks) *Session {
	s := &Session{games: games, id: id, hooks: hooks, events: keyEvents{last: map[string]uint64{}}}
	s.clock = matchClock{zone: &s.zone}
	s.actions = actionQueue{zone: &s.zone, clock: &s.clock, hooks: &s.hooks, rewind: s.replica.rewind}
	s.view = view{zone: &s.zone, clock: &s.clock, hooks: &s.hooks}
	s.mates = mateInputs{zone: &s.zone, clock: &s.clock}
	s.steering = steering{zone: &s.zone, actions: &s.actions, view: &s.view}
	s.replica = replica{zone: &s.zone, clock: &s.clock, actions: &s.actions, view: &s.view, mates: &s.mates, hooks: &s.hooks, stats: &s.Stats}
	return s
}

// Info is where a session stands.
type Info struct {
	Spec                 *pb.Spec // nil before the first Welcome
	Status               *pb.Status
	Seat                 game.Seat
	Visitor, Visit       uint32 // the player's number in the match, and its changes of zone
	Team                 string
	Node                 string
	Epoch                protocol.Epoch
	Shown, Sealed, Final game.Tick
	Pending              int // actions that are not final
	RTT, Uncertainty     time.Duration
}

// Info returns where the session stands.
func (s *Session) Info() Info {
	i := Info{Spec: s.zone.spec, Status: s.zone.status, Seat: s.zone.seat, Visitor: s.zone.visitor, Visit: s.zone.visit, Team: s.zone.team, Node: s.zone.node, Epoch: s.zone.epoch,
		Shown: s.zone.shown, Sealed: s.zone.sealed, Final: s.zone.final}
	for j := range s.actions.pending {
		i.Pending += s.actions.pending[j].count
	}
	if s.clock.active != nil {
		i.RTT, i.Uncertainty = s.clock.active.clock.RTT(), s.clock.active.clock.Uncertainty()
	}
	return i
}

// Active returns the connection that brought the latest Welcome. Any older one can be closed.
func (s *Session) Active() *GatewayConn { return s.clock.active }

// Refusal returns why the session is over, or nil.
func (s *Session) Refusal() *pb.Refusal { return s.refusal }

// TakeSpare returns an unused connect token, less its trailing zeroes, or nil.
func (s *Session) TakeSpare() []byte {
	if len(s.spares) == 0 {
		return nil
	}
	token := s.spares[0]
	s.spares = s.spares[1:]
	return token
}

// ShouldMove reports whether the active connection's gateway has asked the player to go elsewhere.
func (s *Session) ShouldMove() bool { return s.move }

// Leave gives the seat up. The session ends with a Refusal once that is final.
func (s *Session) Leave() {
	s.actions.leaving = true
	if s.refusal == nil {
		s.refusal = s.zone.ended // between two matches there is no seat
	}
}

// Abandon ends the session from this side. The fate of what is not final stays unknown.
func (s *Session) Abandon(now time.Duration, r *pb.Refusal) { s.end(now, r, false) }

func (s *Session) end(now time.Duration, r *pb.Refusal, settled bool) {
	if s.refusal == nil {
		s.refusal, s.actions.over = r, true
		s.actions.abandon(now, settled)
	}
}

// SendMesh sends the gateway a message for the mesh, of at most protocol.MaxMesh bytes. It may be lost.
func (s *Session) SendMesh(message []byte) {
	if l := s.clock.active; l != nil && s.refusal == nil && len(message) > 0 && len(message) <= protocol.MaxMesh {
		l.send(protocol.Marshal(nil, &pb.Up{Mesh: message}))
	}
}

// EndTurn consents to the open tick of a turn-based match.
func (s *Session) EndTurn() { s.zone.turn = s.zone.shown + 1 }

func (s *Session) update(now time.Duration, l *GatewayConn, u *pb.Update) error {
	switch n := u.Notice.GetBody().(type) {
	case *pb.Notice_Welcome:
		return s.welcome(now, l, n.Welcome)
	case *pb.Notice_Departure:
		s.leaveZone(now, l, n.Departure)
	case *pb.Notice_Module:
		return s.takeChunk(l, n.Module)
	case *pb.Notice_Relayed:
		s.takeRelayed(l, n.Relayed)
	case *pb.Notice_Intermission:
		s.beginIntermission(now, l, n.Intermission)
	case *pb.Notice_Refusal:
		// A node that is full refuses a connection, not the session, if there is another connection to stay on.
		l.refused = true
		if s.clock.active == nil || n.Refusal.GetReason() != protocol.Full {
			settled := n.Refusal.GetReason() == protocol.Removed || n.Refusal.GetReason() == protocol.WrongGame && s.zone.closing ||
				s.zone.status.GetPhase() == pb.Phase_PHASE_ENDED
			s.end(now, n.Refusal, l == s.clock.active && settled)
		}
	case *pb.Notice_Spares:
		if l.opened >= s.clock.active.order() { // also on a new connection, which is waiting for its Welcome
			s.spares, s.move = n.Spares.GetTokens(), s.move || l == s.clock.active && n.Spares.GetMove()
		}
	case nil:
		if u.Notice == nil && l == s.clock.active && !s.zone.closing {
			return s.frame(now, u)
		}
	}
	return nil
}

func (s *Session) frame(now time.Duration, u *pb.Update) error {
	shown := s.zone.shown + game.Tick(u.Skipped+1)
	sealed := shown - game.Tick(u.Unsealed)
	if shown < s.zone.shown || shown-s.zone.shown > maxLeap || shown > maxTick || sealed > shown || sealed < s.zone.sealed || shown-sealed > maxLeap {
		return fmt.Errorf("a frame has shown %d and sealed %d, after %d and %d", shown, sealed, s.zone.shown, s.zone.sealed)
	}
	s.zone.shown = shown
	if u.Status != nil {
		s.zone.setStatus(u.Status)
		s.clock.active.origin = protocol.Micros(u.Origin)
	}
	if err := s.addEntries(now, u.Entries); err != nil {
		return err
	}
	s.replica.seal(sealed, u.Hash)
	if u.Unfinal != nil {
		s.zone.final = shown - game.Tick(*u.Unfinal)
	}
	if !s.zone.spec.StateReplication {
		s.clock.active.arrived(now, shown, &s.zone.config)
	}
	s.finishFrame(now, u.Events)
	return nil
}

const (
	// maxLeap is more ticks than any frame advances by or leaves unsealed, and than any playout delay.
	maxLeap = 1 << 12
	// maxTick leaves room to predict without overflow.
	maxTick = math.MaxUint32 - 4*maxLeap
)

// addEntries adds a frame's entries to the history.
func (s *Session) addEntries(now time.Duration, packed []byte) (err error) {
	if s.entries, err = protocol.ParseEntries(s.entries[:0], s.zone.shown, packed); err != nil {
		return err
	}
	for i := range s.entries {
		e := &s.entries[i]
		if e.Tick <= s.zone.sealed {
			return fmt.Errorf("an entry for tick %d came after that was sealed", e.Tick)
		}
		if e.Seat == s.zone.seat {
			s.Stats.Duplicates += s.actions.matchEntry(now, e)
		}
		if s.replica.sim != nil {
			s.replica.sim.Add(*e)
			s.mates.remember(e)
		}
	}
	return nil
}

func (s *Session) finishFrame(now time.Duration, events []*pb.Event) {
	s.actions.settle(now)
	s.actions.steered = false
	if s.view.scene != nil && s.replica.sim != nil {
		s.replica.predict(now) // so that the scene gets each tick at the moment when it is shown
	}
	s.announceFrame(now)
	s.takeEvents(s.zone.spec.GetZone(), events)
	if s.hooks.Frame != nil && s.refusal == nil {
		s.hooks.Frame(now, s.zone.epoch, s.zone.shown)
	}
}
