package history

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/sim"
)

// squad is a game that always asks for backfill, and refuses a player who brings data.
var squad = game.Game{Name: "squad", Version: "1", New: func(game.Setup) (game.State, error) { return squadState{}, nil }}

type squadState struct{}

func (squadState) Step(s *game.Step)                     { s.Admission = game.Backfill }
func (squadState) AppendBinary(b []byte) ([]byte, error) { return b, nil }
func (squadState) UnmarshalBinary([]byte) error          { return nil }

func (squadState) Admit(j game.Join, _ []game.Join) error {
	if len(j.Data) > 0 {
		return errors.New("it brings data")
	}
	return nil
}

var squadSettings = api.Settings{Scheme: api.Scheme{Mode: "bucket", Tick: "250ms"}, MinPlayers: new(0), MaxPlayers: new(4)}

// enterTickets has parties come to the queue, and sometimes a player to quick play, until the faults stop.
func (h *history) enterTickets() {
	var players []string
	h.Every(h.Between(150*ms, 400*ms), func() bool {
		id := fmt.Sprint("ticket", len(players))
		r := api.Enter{Ticket: id, Game: squad.Name, Settings: &squadSettings, Teams: 2, TeamSize: 2, Timeout: pick(h, "1s", "4s")}
		for range pick(h, 1, 1, 2) {
			players = append(players, fmt.Sprint("entrant", len(players)))
			r.Party = append(r.Party, api.Entrant{Player: players[len(players)-1], Rating: new(float64(h.Rand().IntN(120)))})
		}
		switch h.Rand().IntN(12) {
		case 0:
			r.Party[0].Data = []byte{1}
		case 1: // one who may be waiting in another pool
			r.Party[0].Player, r.Labels = pick(h, players[max(len(players)-5, 0):]...), api.Labels{"region": "other"}
		case 2:
			h.quickPlay(r.Party[0].Player)
			return h.Now() < h.end
		}
		h.Enter(r, nil)
		switch later := pick(h, h.Between(0, 150*ms), h.Between(0, 2*time.Second)); h.Rand().IntN(6) {
		case 0:
			h.After(later, func() { h.Enter(r, nil) })
		case 1:
			h.After(later, func() { h.Cancel(id) })
		default:
			h.After(later, func() { h.GetTicket(id, h.makeRoom) })
		}
		return h.Now() < h.end
	})
}

func (h *history) quickPlay(player string) {
	h.QuickPlay(api.Join{Game: squad.Name, Settings: &squadSettings, Player: player}, func(api.Seat, error) {})
}

// makeRoom sometimes kicks a player who has been matched, so that the match has a seat to fill.
func (h *history) makeRoom(t api.Ticket, _ error) {
	if t.Match != "" && !h.over && h.Chance(0.5) {
		sim.Call(h.Cluster, func(ctx context.Context, node *core.Core) (api.Match, error) {
			return node.Matches.Kick(ctx, "", api.Kick{ID: t.Match, Player: t.Players[0]})
		}, func(api.Match, error) {})
	}
}
