package gateway

import (
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

const spectatorSeat = uint32(game.Nobody)

// clientState is what the client has been told. Each update is a difference from it.
type clientState struct {
	spectator bool
	player    string
	seat      game.Seat // in a match of many zones, the seat and the ticket change with each visit
	ticket    protocol.Ticket
	visit     uint32
	listener  protocol.Listener
	extras    bool   // it can read those of entities
	setupHash uint64 // of the public setup that it has, or will have after the Welcomes so far

	spec                 *pb.Spec
	welcomes             uint32
	epoch                protocol.Epoch
	origin               time.Duration // when match time is zero, on this node's clock
	shown, sealed, final uint32
	status               *pb.Status
	seated               bool      // the history has reached this player's Join
	actions              uint32    // how many of this player's are shown
	leftAt               game.Tick // of this player's Leave, once that is shown
	removedFor           string    // the reason, if a backend or the game has given one
}

func (c *clientState) welcome(w *pb.Welcome, origin time.Duration) {
	c.welcomes++
	c.player = w.Player
	c.listener = protocol.Listener{Visitor: w.Visitor}
	if w.Spec.GetZone() != "" {
		c.listener.Player, c.listener.Team = w.Player, w.Team
	}
	c.spec, c.epoch, c.origin = w.Spec, protocol.Epoch(w.Epoch), origin
	c.shown, c.sealed, c.final, c.status = w.Shown, w.Sealed, w.Final, w.Status
	c.seated, c.actions, c.leftAt = w.Accounted, w.SealedActions, 0
}

// localOrigin returns when match time is zero, on this node's clock, once the match has started.
func (c *clientState) localOrigin() (time.Duration, bool) {
	return c.origin, c.epoch != 0 && c.status.GetPhase() != pb.Phase_PHASE_WAITING
}

// track follows the entries of this player's seat, and reports whether e is one of its actions.
func (c *clientState) track(e *zones.Entry) bool {
	switch {
	case e.Seat != c.seat:
	case e.Kind == zones.Join:
		c.seated = protocol.Ticket(e.Ticket) == c.ticket
	case !c.seated:
	case e.Kind == zones.Leave:
		c.leftAt, c.listener.LeftAt = e.Tick, e.Tick
	case e.Kind.IsAction():
		c.actions++
		return true
	}
	return false
}

// appendOwn packs an entry if it is one that the player gets under state replication.
func (c *clientState) appendOwn(b []byte, shown uint32, e *zones.Entry) []byte {
	if c.spec.StateReplication && c.seated && e.Seat == c.seat {
		return protocol.AppendEntry(b, game.Tick(shown), e)
	}
	return b
}

// viewer returns the seat whose secrets the player may see. Before its Join and after its Leave they
// are another occupant's.
func (c *clientState) viewer() game.Seat {
	if c.seated && c.leftAt == 0 {
		return c.seat
	}
	return game.Nobody
}

// mayHear reports whether a cosmetic event is addressed to the player, or else gives nothing away about an avatar
// that is hidden.
func (c *clientState) mayHear(f *DecodedFrame, e *pb.Event) bool {
	if e.To != nil {
		return c.listener.Hears(e)
	}
	if f.Guessing && !c.spectator { // it gets the frame's PlayerEvents
		return false
	}
	if e.Seat == uint32(game.Nobody) {
		return true
	}
	for _, i := range f.secretAvatars {
		if avatar := &f.World[i]; uint32(avatar.Owner) == e.Seat && !avatar.VisibleTo(c.viewer()) {
			return false
		}
	}
	return f.HasWorld
}

// appendCosmetic appends a frame's cosmetic events for a player whose inputs its zone guesses.
func (c *clientState) appendCosmetic(events []*pb.Event, f *DecodedFrame) []*pb.Event {
	for _, e := range f.PlayerEvents {
		if c.spec.StateReplication && e.Event != nil && slices.Contains(e.Seats, uint32(c.viewer())) {
			events = append(events, e.Event)
		}
	}
	return events
}
