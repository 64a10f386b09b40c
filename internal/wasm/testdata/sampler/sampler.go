// Package sampler is a game that uses every field of package game, and misbehaves on command.
package sampler

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// Secret is in the rules, and must not be in the client module.
const Secret = "the treasure is under the third palm"

// Game is the whole game.
var Game = game.Game{
	Name: "sampler", Version: "2", UpgradesFrom: []string{"0", "1"}, MaxPlayers: 9, PublicOptions: []string{"speed"},
	Reckoning: game.Reckoning{Threshold: 1, Turn: 2, Heartbeat: 3, Horizon: 4}, Interest: game.Interest{Near: 5, Far: 6},
	NewMove: newMove,
	Level:   func(s game.Setup) ([]byte, error) { return fmt.Append(nil, s), refusal(s) },
	Zones: func(s game.Setup) ([]game.Zone, error) {
		return []game.Zone{{Name: "main"}, {Name: s.Zone, Area: game.Area{MinX: -1, MinY: 2, MaxX: 3, MaxY: 4}, Entrance: true,
			Mode: "bucket", Tick: s.Tick, Replication: "state"}}, refusal(s)
	},
	New: func(s game.Setup) (game.State, error) {
		st := &state{}
		if st.note(s); s.Zone == "blind" {
			return struct{ game.State }{st}, nil
		}
		return st, refusal(s)
	},
}

// Client only moves.
var Client = game.Game{Name: "sampler", Version: "2", NewMove: newMove}

func refusal(s game.Setup) error {
	if s.Zone == "bad" {
		return errors.New("a bad zone")
	}
	return nil
}

func newMove(s game.Setup) (game.MoveFunc, error) {
	return func(e *game.Entity, x *game.Extras, c game.Controls, tick time.Duration) {
		e.Pos.X += int32(len(s.Level)) + int32(c.Buttons) + int32(tick/time.Millisecond)
		x.Private, x.Text = x.Private.With(2, x.More.At(1)), string(c.Data)
	}, refusal(s)
}

// state is a hash of all that the game has been told.
type state struct{ hash uint64 }

func (s *state) note(v ...any) {
	h := fnv.New64a()
	fmt.Fprint(h, s.hash, v)
	s.hash = h.Sum64()
}

var hoard [][]byte

func (s *state) Step(step *game.Step) {
	s.note(*step)
	for _, c := range step.Commands {
		switch string(c.Data) {
		case "spin":
			s.spin()
		case "recurse":
			s.recurse()
		case "allocate":
			for {
				hoard = append(hoard, make([]byte, 4<<20))
			}
		case "litter":
			hoard = [][]byte{make([]byte, 200<<10)}
		case "sleep":
			time.Sleep(time.Second)
		case "panic":
			panic(Secret)
		}
	}
	r := game.Rand(s.hash)
	seat, data := game.Seat(r.IntN(game.MaxSeats)), binary.LittleEndian.AppendUint64(nil, s.hash)
	step.Emit(game.Event{Kind: "a", Seat: game.Nobody, Key: r.IntN(2) == 0})
	step.Emit(game.Event{Kind: "b", Seat: seat, Data: data, To: game.ToSeats(seat, 3)})
	step.Emit(game.Event{Kind: "c", To: game.ToTeam("red")})
	step.Send(seat, "cave", data)
	step.Remove(game.Removal{Seat: seat, Reason: "idle", Ban: r.IntN(2) == 0})
	step.Admission, step.Over = game.Admission(r.IntN(4)), r.IntN(2) == 0
}

//go:noinline
func (s *state) spin() {
	for {
		s.hash++
	}
}

func (s *state) recurse() {
	if s.hash++; s.hash != 0 {
		s.recurse()
	}
}

func (s *state) AppendBinary(b []byte) ([]byte, error) {
	return binary.LittleEndian.AppendUint64(b, s.hash), nil
}

func (s *state) UnmarshalBinary(b []byte) error {
	if len(b) != 8 {
		return errors.New("a state has 8 bytes")
	}
	s.hash = binary.LittleEndian.Uint64(b)
	return nil
}

func (s *state) Upgrade(version string, old []byte) error {
	if version != "1" {
		return errors.New("too old")
	}
	s.hash = 0
	s.note(old)
	return nil
}

func (s *state) Admit(j game.Join, seated []game.Join) error {
	if len(seated) == 0 {
		return nil
	}
	return fmt.Errorf("%v beside %v", j, seated)
}

func (s *state) View(dst []game.Entity) []game.Entity {
	r := game.Rand(s.hash)
	n := func() int32 { return int32(r.Uint64()) }
	vec := func() game.Vec { return game.Vec{X: n(), Y: n(), Z: n()} }
	for id := range game.EntityID(3) {
		e := game.Entity{ID: id, Kind: uint16(n()), Owner: game.Seat(r.IntN(256)), Pos: vec(), Vel: vec(), Acc: vec(),
			Angle: game.Angle(n()), Teleports: uint8(n()), Priority: uint8(n()), Fields: [6]int32{n(), n(), n(), n(), n(), n()},
			Avatar: n() > 0, Everywhere: n() > 0, Secret: n() > 0}
		e.SeenBy.Add(game.Seat(r.IntN(512)))
		dst = append(dst, e)
	}
	return dst
}

func (s *state) Extras(dst []game.Extras) []game.Extras {
	return append(dst, game.Extras{ID: 0, More: game.NumbersOf(0, int32(s.hash)|1)},
		game.Extras{ID: 2, Private: game.NumbersOf(-1), Text: "\xff" + fmt.Sprint(s.hash)})
}

func (s *state) Globals() game.Globals {
	return game.Globals{Fields: game.NumbersOf(int32(s.hash)), Text: "round 1"}
}
