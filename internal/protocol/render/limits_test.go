package render

import (
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

func TestPredictionStopsAfterASecond(t *testing.T) {
	s := sceneOf(game.Game{Move: func(e *game.Entity, _ game.Controls, _ time.Duration) { e.Pos.X++ }}, 10*time.Millisecond, 0)
	s.Add(0, 0, []game.Entity{{Avatar: true}})
	for at, want := range map[time.Duration]float64{990 * time.Millisecond: 99, time.Second: 100, 1010 * time.Millisecond: 100} {
		if avatar, _ := s.Avatar(at); avatar.Pos.X != want {
			t.Errorf("after %v it has made %v moves", at, avatar.Pos.X)
		}
	}
}
