package replay

import (
	"slices"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Event is one that the game has emitted, or a key event of tickmesh's own kinds, "ended" and "cheat".
type Event struct {
	game.Event
	Tick game.Tick
	// The rest is for key events. Seq is the zone's number, which with many zones is the match's only in the main one.
	Seq            uint64
	Player         string
	Reason, Detail string
}

// ofGame reports whether a game has emitted a key event.
func ofGame(kind string) bool { return kind != protocol.EventEnded && kind != protocol.EventCheat }

// appendKeyEvents appends those of a record that are its own zone's.
func appendKeyEvents(all []Event, zone string, r *pb.Record) []Event {
	for _, e := range r.Events {
		if protocol.OwnEvent(zone, e) {
			all = append(all, Event{Event: game.Event{Kind: e.Kind, Seat: game.Seat(e.Seat), Data: e.Data, Key: true, To: protocol.AudienceOf(e)},
				Tick: game.Tick(e.Tick), Seq: e.Seq, Player: e.Player, Reason: e.Reason, Detail: e.Detail})
		}
	}
	return all
}

// KeyEvents returns a zone's key events, as for a list of moments to seek to. It does not need the game. An empty name
// means the file's first zone.
func (f *File) KeyEvents(zone string) (all []Event, err error) {
	j, err := f.journal(zone)
	if err != nil {
		return nil, err
	}
	for _, at := range j.records {
		r, err := f.decode(at)
		if err != nil {
			return nil, err
		}
		all = appendKeyEvents(all, j.Name, r)
	}
	return all, nil
}

// mergeEvents returns a tick's events in the order of their emission. The key ones are those of the journal.
func mergeEvents(tick game.Tick, emitted []game.Event, journaled []Event) (all []Event) {
	for _, e := range emitted {
		if !e.Key {
			all = append(all, Event{Event: e, Tick: tick})
		} else if i := slices.IndexFunc(journaled, func(e Event) bool { return ofGame(e.Kind) }); i >= 0 {
			all = append(all, journaled[i])
			journaled = slices.Delete(journaled, i, i+1)
		}
	}
	return append(all, journaled...)
}
