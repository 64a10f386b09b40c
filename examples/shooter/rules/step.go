package rules

import (
	"bytes"
	"encoding/json"
	"slices"
	"unicode/utf8"

	"github.com/tickmesh/tickmesh/game"
)

// MaxChat is the most bytes of a chat message.
const MaxChat = 200

// Step runs one tick.
func (s *state) Step(step *game.Step) {
	s.Now = step.Tick
	s.seat(step)
	for _, in := range step.Inputs {
		controls := in.Controls
		if s.Players[in.Seat].Bot {
			controls = s.bot(in.Seat)
		}
		s.play(in.Seat, controls)
	}
	s.flyShots(step)
	s.chat(step)

	step.Admission = game.Backfill
	if s.Now > s.endsAt*3/4 { // too late to be worth joining
		step.Admission = game.Closed
	}
	if step.Ending || s.Now >= s.endsAt || max(s.Score[0], s.Score[1]) >= goal {
		step.Emit(game.Event{Kind: "result", Seat: game.Nobody, Data: s.result(), Key: true})
		step.Over = true
	}
}

func (s *state) seat(step *game.Step) {
	for _, seat := range step.Leaves {
		s.Players[seat] = player{Spawns: s.Players[seat].Spawns}
	}
	for _, j := range step.Joins {
		p := &s.Players[j.Seat]
		p.Here, p.Hero, p.Team = true, int32(max(heroOf(j), 0)), int32(max(slices.Index(teams[:], j.Team), 0))
		copy(p.Name[:], j.Player)
		s.spawn(j.Seat)
	}
	for _, seat := range step.Disconnects {
		s.Players[seat].Bot = true
	}
	for _, seat := range step.Reconnects {
		s.Players[seat].Bot = false
	}
}

// spawn puts a player at its team's end of the level.
func (s *state) spawn(seat game.Seat) {
	p := &s.Players[seat]
	column := 1 + p.Team*int32(len(s.level[0])-3)
	p.Pos = game.Vec{X: column*Tile + Tile/2, Y: (3+int32(seat))*Tile + Tile/2}
	p.Health, p.Ammo = heroes[p.Hero].health, heroes[p.Hero].ammo
	p.Spawns++
}

// chat takes each command of a player as a message to its team.
func (s *state) chat(step *game.Step) {
	for _, c := range step.Commands {
		if c.Seat != game.Nobody && len(c.Data) <= MaxChat && utf8.Valid(c.Data) {
			team := teams[s.Players[c.Seat].Team]
			step.Emit(game.Event{Kind: "chat", Seat: c.Seat, Data: bytes.Clone(c.Data), Key: true, To: game.ToTeam(team)})
		}
	}
}

// Result is the data of the event "result", in JSON.
type Result struct {
	Winner  string   `json:"winner"` // a team, or empty for a draw
	Score   [2]int32 `json:"score"`
	Players []Tally  `json:"players"`
}

// Tally is one player's part in a Result.
type Tally struct {
	Player string `json:"player"`
	Team   string `json:"team"`
	Hero   string `json:"hero"`
	Kills  int32  `json:"kills"`
}

func (s *state) result() []byte {
	r := Result{Score: s.Score}
	for i, team := range teams {
		if s.Score[i] > s.Score[1-i] {
			r.Winner = team
		}
	}
	for _, p := range s.Players {
		if p.Here {
			r.Players = append(r.Players, Tally{p.name(), teams[p.Team], heroes[p.Hero].name, p.Kills})
		}
	}
	data, _ := json.Marshal(r) // it has only strings and integers
	return data
}

func (p *player) name() string { return string(bytes.TrimRight(p.Name[:], "\x00")) }
