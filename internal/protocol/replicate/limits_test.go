package replicate

import (
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

func TestTheLongestHeartbeat(t *testing.T) {
	const tick = 10 * time.Millisecond
	for asked, want := range map[int]game.Tick{126: 126, 127: 127, 128: 127} {
		s, r := NewSender(game.Reckoning{Heartbeat: time.Duration(asked) * tick}, tick), new(Receiver)
		coasting, at := game.Entity{ID: 1, Owner: game.Nobody, Vel: game.Vec{X: 1}}, game.Tick(0)
		for ; s.Stats().Entities < 2 && at < 1000; at++ {
			if _, _, err := r.Decode(s.Append(nil, at, []game.Entity{coasting}, 0, 1000)); err != nil {
				t.Fatal(err)
			}
			s.Ack(r.Ack())
			coasting.Coast(1)
		}
		if at-1 != want {
			t.Errorf("with a heartbeat of %d ticks, it is sent again after %d", asked, at-1)
		}
	}
}
