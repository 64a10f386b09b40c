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
	// Event is called with each key event, once and in order, and with cosmetic ones.
	Event func(*pb.Event)
	// Frame is called when the zone's `shown` has been learnt, whether or not it has advanced.
	Frame func(now time.Duration, epoch uint32, shown game.Tick)
	// Action is called as an action reaches each Stage.
	Action func(now time.Duration, p Progress)
	// Desync is called with a sealed tick whose hash is not the zone's. It is healed by itself.
	Desync func(game.Tick)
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
}

// Session is one player's part in one match, over any number of links and epochs.
type Session struct {
	Stats Stats

	games protocol.Games
	id    uint64
	hooks Hooks

	links   uint64
	active  *GatewayConn
	refusal *pb.Refusal
	spares  [][]byte
	move    bool
	leaving bool
	parting bool // the last word has come, and a Refusal follows it
	// departed holds between two zones: the last has settled what it took, and no other can have taken any.
	departed bool

	spec                 *pb.Spec
	config               zones.Config
	seat                 game.Seat
	ticket               uint32
	visitor, visit       uint32
	team, node           string
	epoch                uint32
	status               *pb.Status
	pace                 zones.Pace
	shown, sealed, final game.Tick
	lastEvent            uint64

	turn game.Tick // the last turn that the player has ended

	matchClock
	actions
	replica
	steering
	picture
	direct
}

// NewSession makes a session. Its id must be random, and not zero.
func NewSession(games protocol.Games, id uint64, hooks Hooks) *Session {
	return &Session{games: games, id: id, hooks: hooks}
}

// Info is where a session stands.
type Info struct {
	Spec                 *pb.Spec // nil before the first Welcome
	Status               *pb.Status
	Seat                 game.Seat
	Visitor, Visit       uint32 // the player's number in the match, and its changes of zone
	Team                 string
	Node                 string
	Epoch                uint32
	Shown, Sealed, Final game.Tick
	Pending              int // actions that are not final
	RTT, Uncertainty     time.Duration
}

// Info returns where the session stands.
func (s *Session) Info() Info {
	i := Info{Spec: s.spec, Status: s.status, Seat: s.seat, Visitor: s.visitor, Visit: s.visit, Team: s.team, Node: s.node, Epoch: s.epoch,
		Shown: s.shown, Sealed: s.sealed, Final: s.final}
	for j := range s.pending {
		i.Pending += s.pending[j].count
	}
	if s.active != nil {
		i.RTT, i.Uncertainty = s.active.clock.RTT(), s.active.clock.Uncertainty()
	}
	return i
}

// Active returns the link that brought the latest Welcome. Any older one can be closed.
func (s *Session) Active() *GatewayConn { return s.active }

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

// ShouldMove reports whether the active link's gateway has asked the player to go elsewhere.
func (s *Session) ShouldMove() bool { return s.move }

// Leave gives the seat up. The session ends with a Refusal once that is final.
func (s *Session) Leave() { s.leaving = true }

// Abandon ends the session from this side. The fate of what is not final stays unknown.
func (s *Session) Abandon(now time.Duration, r *pb.Refusal) { s.end(now, r, false) }

func (s *Session) end(now time.Duration, r *pb.Refusal, settled bool) {
	if s.refusal == nil {
		s.refusal = r
		s.abandonActions(now, settled)
	}
}

// SendMesh sends the gateway a message for the mesh, of at most protocol.MaxMesh bytes. It may be lost.
func (s *Session) SendMesh(message []byte) {
	if l := s.active; l != nil && s.refusal == nil && len(message) > 0 && len(message) <= protocol.MaxMesh {
		l.send(protocol.Marshal(nil, &pb.Up{Mesh: message}))
	}
}

// EndTurn consents to the open tick of a turn-based match.
func (s *Session) EndTurn() { s.turn = s.shown + 1 }

func (s *Session) update(now time.Duration, l *GatewayConn, u *pb.Update) error {
	switch n := u.Notice.GetBody().(type) {
	case *pb.Notice_Welcome:
		return s.welcome(now, l, n.Welcome)
	case *pb.Notice_Departure:
		s.depart(now, n.Departure)
	case *pb.Notice_Refusal:
		// A node that is full refuses a link, not the session, if there is another link to stay on.
		if l.refused = true; s.active == nil || n.Refusal.GetReason() != protocol.Full {
			settled := n.Refusal.GetReason() == protocol.Removed || s.status.GetPhase() == pb.Phase_PHASE_ENDED
			s.end(now, n.Refusal, l == s.active && settled)
		}
	case *pb.Notice_Spares:
		if l.opened >= s.active.order() { // also on a new link, which is waiting for its Welcome
			s.spares, s.move = n.Spares.GetTokens(), s.move || l == s.active && n.Spares.GetMove()
		}
	case nil:
		if u.Notice == nil && l == s.active && !s.parting {
			return s.frame(now, u)
		}
	}
	return nil
}

func (s *Session) frame(now time.Duration, u *pb.Update) error {
	shown := s.shown + game.Tick(u.Skipped+1)
	sealed := shown - game.Tick(u.Unsealed)
	if shown < s.shown || shown-s.shown > maxLeap || shown > maxTick || sealed > shown || sealed < s.sealed || shown-sealed > maxLeap {
		return fmt.Errorf("a frame has shown %d and sealed %d, after %d and %d", shown, sealed, s.shown, s.sealed)
	}
	s.shown = shown
	if u.Status != nil {
		s.setStatus(u.Status)
		s.active.origin = protocol.Micros(u.Origin)
	}
	if err := s.enter(now, u.Entries); err != nil {
		return err
	}
	s.seal(sealed, u.Hash)
	if u.Unfinal != nil {
		s.final = shown - game.Tick(*u.Unfinal)
	}
	s.conclude(now, u.Events)
	return nil
}

const (
	// maxLeap is more ticks than any frame advances by or leaves unsealed, and than any playout delay.
	maxLeap = 1 << 12
	// maxTick leaves room to predict without overflow.
	maxTick = math.MaxUint32 - 4*maxLeap
)

func (s *Session) setStatus(status *pb.Status) {
	s.status, s.pace = status, protocol.PaceOf(status.GetPace())
	s.pace.Delay, s.pace.Before = min(s.pace.Delay, maxLeap), min(s.pace.Before, maxLeap)
}

// enter adds a frame's entries to the history.
func (s *Session) enter(now time.Duration, packed []byte) (err error) {
	if s.entries, err = protocol.ParseEntries(s.entries[:0], s.shown, packed); err != nil {
		return err
	}
	for i := range s.entries {
		e := &s.entries[i]
		if e.Tick <= s.sealed {
			return fmt.Errorf("an entry for tick %d came after that was sealed", e.Tick)
		}
		if e.Seat == s.seat {
			s.own(now, e)
		}
		if s.sim != nil {
			s.sim.Add(*e)
			s.remember(e)
		}
	}
	return nil
}

func (s *Session) conclude(now time.Duration, events []*pb.Event) {
	s.settle(now)
	if s.steered = false; s.scene != nil && s.sim != nil {
		s.predict(now) // so that the scene gets each tick at the moment when it is shown
	}
	for _, e := range events {
		if e.Seq == 0 || e.Seq > s.lastEvent {
			s.lastEvent = max(s.lastEvent, e.Seq)
			if s.hooks.Event != nil {
				s.hooks.Event(e)
			}
		}
	}
	if s.hooks.Frame != nil && s.refusal == nil {
		s.hooks.Frame(now, s.epoch, s.shown)
	}
}
