package replay

import (
	"cmp"
	"fmt"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// keyEvent is what a game decides of a key event.
type keyEvent struct {
	tick       game.Tick
	seat       game.Seat
	kind, data string
	to         game.Audience
}

func (e keyEvent) describe(tick game.Tick) string {
	if e.tick != tick {
		return "no event"
	}
	text := fmt.Sprintf("%q of seat %d with the data %.200q", e.kind, e.seat, e.data)
	if e.to.Everybody() {
		return text
	}
	var seats []game.Seat
	for seat := range game.Seat(game.MaxSeats) {
		if e.to.Seats.Has(seat) {
			seats = append(seats, seat)
		}
	}
	return fmt.Sprintf("%s, to the seats %v and the team %q", text, seats, e.to.Team)
}

func keyEventOf(tick game.Tick, e game.Event) keyEvent {
	e.To.Private = !e.To.Everybody()
	return keyEvent{tick, e.Seat, e.Kind, string(e.Data), e.To}
}

// emitted is the key events of the ticks of one record, as they are executed again.
type emitted []keyEvent

func (got *emitted) add(t zones.Sealed) {
	for _, e := range t.Events {
		*got = append(*got, keyEventOf(t.Tick, e))
	}
}

// compare returns the first difference from the record's own events.
func (got emitted) compare(zone string, r *pb.Record) *Mismatch {
	var want emitted
	for _, e := range appendKeyEvents(nil, zone, r) {
		if ofGame(e.Kind) {
			want = append(want, keyEventOf(e.Tick, e.Event))
		}
	}
	if r.Ending.GetReason() == protocol.EndPanic { // a zone keeps no event from the game's fault on
		got = got[:min(len(got), len(want))]
	}
	for i := range max(len(got), len(want)) {
		if a, b := want.at(i), got.at(i); a != b {
			tick := min(cmp.Or(a.tick, b.tick), cmp.Or(b.tick, a.tick))
			return &Mismatch{Tick: tick, Journal: a.describe(tick), Replay: b.describe(tick), KeyEvent: true}
		}
	}
	return nil
}

func (got emitted) at(i int) keyEvent {
	if i < len(got) {
		return got[i]
	}
	return keyEvent{}
}
