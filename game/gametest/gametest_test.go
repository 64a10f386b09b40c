package gametest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/game"
)

// flawed is a sound game but for its one named flaw.
type flawed struct {
	flaw    string
	sum     byte
	charge  byte // shows in sum every 100 ticks
	players map[game.Seat]bool
	last    []byte // the latest command
	buffer  [1]byte
}

func withFlaw(flaw string) game.Game {
	return game.Game{Name: "flawed", Version: "1", New: func(setup game.Setup) (game.State, error) {
		return &flawed{flaw: flaw, players: map[game.Seat]bool{}}, setup.DecodeOptions(&struct{}{})
	}}
}

func (s *flawed) seats(unless string) []game.Seat {
	if s.flaw == unless {
		return slices.Collect(maps.Keys(s.players))
	}
	return slices.Sorted(maps.Keys(s.players))
}

func (s *flawed) Step(step *game.Step) {
	for _, seat := range step.Leaves {
		delete(s.players, seat)
	}
	for _, j := range step.Joins {
		s.players[j.Seat] = true
	}
	for _, seat := range s.seats("map order") {
		s.sum = s.sum*31 + byte(seat)
	}
	for _, in := range step.Inputs {
		if len(in.Data) > 0 || s.flaw == "trusts bytes" {
			s.sum += in.Data[0]
		}
	}
	for _, c := range step.Commands {
		s.last = bytes.Clone(c.Data)
		if s.flaw == "keeps the step" {
			s.last = c.Data
		}
		if s.flaw == "changes the step" {
			slices.Reverse(c.Data)
		}
	}
	s.charge++
	if s.charge == 100 {
		s.charge, s.sum = 0, s.sum+1
	}
	if s.flaw == "global random" && step.Tick >= 77 {
		step.Emit(game.Event{Kind: "luck", Data: fmt.Append(nil, rand.Uint64())})
	}
	if s.flaw == "reuses event data" {
		s.buffer[0] = s.sum
		step.Emit(game.Event{Kind: "sum", Data: s.buffer[:]})
	}
	if s.flaw == "reserved kind" {
		step.Emit(game.Event{Kind: "ended"})
	}
}

func (s *flawed) AppendBinary(b []byte) ([]byte, error) {
	charge := s.charge
	if s.flaw == "leaves out a field" {
		charge = 0
	}
	b = append(b, s.sum, charge, byte(len(s.players)))
	for _, seat := range s.seats("encodes in map order") {
		b = append(b, byte(seat))
	}
	return append(b, s.last...), nil
}

func (s *flawed) UnmarshalBinary(b []byte) error {
	if s.flaw != "trusts the length" && (len(b) < 3 || len(b) < 3+int(b[2])) {
		return errors.New("short")
	}
	if s.flaw != "keeps old data" {
		clear(s.players)
	}
	s.sum, s.charge = b[0], b[1]
	for _, seat := range b[3 : 3+b[2]] {
		s.players[game.Seat(seat)] = true
	}
	s.last = b[3+b[2]:]
	if s.flaw != "keeps its argument" {
		s.last = bytes.Clone(s.last)
	}
	return nil
}

func (s *flawed) View(dst []game.Entity) []game.Entity {
	for _, seat := range s.seats("unsorted view") {
		dst = append(dst, game.Entity{ID: game.EntityID(seat)})
		if s.flaw == "repeated ID" {
			dst = append(dst, dst[len(dst)-1])
		}
	}
	return dst
}

func TestASoundGamePasses(t *testing.T) { Check(t, withFlaw("")) }

func TestEachFlawIsNamed(t *testing.T) {
	for flaw, want := range map[string]Failure{
		"map order":            {Cause: causeChance},
		"global random":        {Cause: causeChance, Tick: 77},
		"encodes in map order": {Cause: causeEncoding},
		"leaves out a field":   {Cause: causeLeftOut, Tick: 100},
		"keeps old data":       {Cause: causeOldData},
		"keeps its argument":   {Cause: causeArgument},
		"keeps the step":       {Cause: causeStepSlice},
		"changes the step":     {Cause: causeStepSlice},
		"reuses event data":    {Cause: causeEvent},
		"reserved kind":        {Cause: causeKind, Tick: 1},
		"trusts bytes":         {Cause: causeOddBytes, Problem: "(*flawed).Step"},
		"trusts the length":    {Cause: causeCutShort, Problem: "panic"},
		"unsorted view":        {Cause: causeView, Problem: "not sorted"},
		"repeated ID":          {Cause: causeView, Problem: "twice"},
	} {
		err := Verify(withFlaw(flaw), Seed(5))
		var f *Failure
		if !errors.As(err, &f) || f.Cause != want.Cause || f.Seed != 5 || want.Tick != 0 && f.Tick != want.Tick ||
			!strings.Contains(f.Problem, want.Problem) {
			t.Errorf("%s: got %v\nwant %+v", flaw, err, want)
		}
	}
}

func TestOptions(t *testing.T) {
	for want, opt := range map[string]Option{"Players": Players(257), "Ticks": Ticks(0), `"lives"`: Options(`{"lives": 1}`)} {
		if err := Verify(withFlaw(""), opt); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
	// With no commands there is nothing for this flaw to change.
	Check(t, withFlaw("changes the step"), Matches(1), Commands(func(*game.Rand, game.Seat) []byte { return nil }))
}

// tally forgets to encode its bonus.
type tally struct{ score, bonus uint32 }

func (s *tally) Step(*game.Step) {
	s.bonus++
	s.score += s.bonus / 10
}

func (s *tally) AppendBinary(b []byte) ([]byte, error) {
	return binary.Append(b, binary.LittleEndian, s.score)
}

func (s *tally) UnmarshalBinary(b []byte) error {
	_, err := binary.Decode(b, binary.LittleEndian, &s.score)
	return err
}

func ExampleVerify() {
	fmt.Println(Verify(game.Game{Name: "tally", New: func(game.Setup) (game.State, error) { return &tally{}, nil }}))
	// Output:
	// seed 1, tick 10: the state differs from byte 0 on: "\x00\x00\x00\x00", and the first time "\x01\x00\x00\x00"
	// likely cause: a field is left out of AppendBinary or UnmarshalBinary
}
