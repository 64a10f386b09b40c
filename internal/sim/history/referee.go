package history

import (
	"fmt"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/relay"
)

// refereeGame is relay with a key event for each notice of a connection and of the end, so that the audit compares
// them with those of a serial execution. It also keeps changing its admission.
var refereeGame = game.Game{Name: "referee", New: func(s game.Setup) (game.State, error) {
	state, err := relay.Game.New(s)
	return referee{state}, err
}}

type referee struct{ game.State }

func (r referee) Step(s *game.Step) {
	r.State.Step(s)
	if s.Ending || len(s.Disconnects)+len(s.Reconnects) > 0 {
		s.Emit(game.Event{Kind: "notice", Seat: game.Nobody, Data: fmt.Append(nil, s.Disconnects, s.Reconnects, s.Ending), Key: true})
	}
	s.Admission = [...]game.Admission{game.Open, game.Backfill}[s.Tick/20%2]
}
