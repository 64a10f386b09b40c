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
}

func (e keyEvent) describe(tick game.Tick) string {
	if e.tick != tick {
		return "no event"
	}
	return fmt.Sprintf("%q of seat %d with the data %.200q", e.kind, e.seat, e.data)
}

// emitted is the key events of the ticks of one record, as they are executed again.
type emitted []keyEvent

func (got *emitted) add(t zones.Sealed) {
	for _, e := range t.Events {
		*got = append(*got, keyEvent{t.Tick, e.Seat, e.Kind, string(e.Data)})
	}
}

// compare returns the first difference from the record's own events.
func (got emitted) compare(r *pb.Record) *Mismatch {
	var want emitted
	for _, e := range r.Events {
		if e.Zone == "" && e.Kind != protocol.EventEnded && e.Kind != protocol.EventCheat {
			want = append(want, keyEvent{game.Tick(e.Tick), game.Seat(e.Seat), e.Kind, string(e.Data)})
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
