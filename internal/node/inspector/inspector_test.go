package inspector

import (
	"fmt"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/zones"
)

func TestALeaseEndsWhenItIsNotRenewedOrHasNoRoom(t *testing.T) {
	ended := make(chan string, 4)
	l := leases[string]{limit: 2, term: time.Hour, end: func(name string) { ended <- name }}
	for _, name := range []string{"a", "b", "a"} {
		l.renew(name, func() string { return name })
	}
	l.held["b"].usedAt = time.Time{} // whatever the clock's resolution
	l.term = time.Millisecond
	l.renew("c", func() string { return "c" })
	if got := map[string]bool{<-ended: true, <-ended: true}; !got["b"] || !got["c"] {
		t.Errorf("%v have ended", got)
	}
	l.endAll()
	if got := <-ended; got != "a" {
		t.Errorf("%s has ended last", got)
	}
}

func TestAReplayNamesWhoHadASeatThen(t *testing.T) {
	history := []zones.Entry{{Tick: 1, Kind: zones.Join, Player: "ada"}, {Tick: 3, Kind: zones.Command}, {Tick: 4, Kind: zones.Leave},
		{Tick: 6, Kind: zones.Join, Player: "bob"}, {Tick: 7, Kind: zones.Command}}
	r := recording{records: []packed{{0, 8, protocol.AppendEntries(nil, 8, history)}}, seatings: []seating{{1, 0, "ada"}, {6, 0, "bob"}}}
	if got := fmt.Sprint(r.namesAt(2, 8)); got != "map[2:map[0:ada] 6:map[0:bob]]" {
		t.Errorf("the names are %s", got)
	}
	var got string
	for _, e := range r.entries(3, 7) {
		got += fmt.Sprint(e.Tick, e.Player, " ")
	}
	if got != "3ada 4ada 6bob 7bob " {
		t.Errorf("the entries are %s", got)
	}
}

func TestAPictureWithoutRoomKeepsTheAvatars(t *testing.T) {
	var s scene
	s.draw([]game.Entity{{ID: 1}, {ID: 2}, {ID: 3, Avatar: true}}, []game.Extras{{ID: 3, More: game.NumbersOf(7)}}, game.Globals{}, 2)
	if len(s.Entities) != 2 || s.Omitted != 1 || s.Entities[0].ID != 3 || s.Entities[0].Fields[game.EntityFields] != 7 {
		t.Errorf("got %+v", s)
	}
}
