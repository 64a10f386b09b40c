package abi

import (
	"bytes"
	"testing"

	"github.com/tickmesh/tickmesh/game"
)

// recoders read a message of each kind, and write what they have read.
var recoders = []func(*Reader) Writer{
	func(r *Reader) Writer { g, has := r.Description(); return Writer{}.Description(&g, has) },
	func(r *Reader) Writer { return Writer{}.Setup(r.Setup()) },
	func(r *Reader) Writer { var s game.Step; r.Step(&s); return Writer{}.Step(&s) },
	func(r *Reader) Writer { var s game.Step; r.Outcome(&s); return Writer{}.Outcome(&s) },
	func(r *Reader) Writer { return Writer{}.View(r.View(nil, nil)) },
	func(r *Reader) Writer { return Writer{}.Globals(r.Globals()) },
	func(r *Reader) Writer {
		var e game.Entity
		var x game.Extras
		c, tick := r.Move(&e, &x)
		return Writer{}.Move(&e, &x, c, tick)
	},
}

func FuzzMessages(f *testing.F) {
	var w Writer
	e, x := game.Entity{ID: 1, SeenBy: game.Seats{4}}, game.Extras{ID: 1, More: game.NumbersOf(1), Private: game.NumbersOf(2), Text: "x"}
	s := game.Step{Leaves: []game.Seat{1}, Joins: []game.Join{{Player: "a"}}, Inputs: []game.Input{{}}, Commands: []game.Command{{}},
		Events: []game.Event{{Kind: "a", To: game.ToTeam("red")}}, Transfers: []game.Transfer{{}}, Removals: []game.Removal{{}}}
	for kind, message := range []Writer{w.Description(&game.Game{UpgradesFrom: []string{"1"}}, HasState), w.Setup(game.Setup{Zones: []game.Zone{{}}}),
		w.Step(&s), w.Outcome(&s), w.View([]game.Entity{e}, []game.Extras{x}), w.Globals(game.Globals{Text: "x"}), w.Move(&e, &x, game.Controls{}, 1)} {
		f.Add(uint8(kind), []byte(message))
	}
	f.Fuzz(func(t *testing.T, kind uint8, message []byte) {
		recode := recoders[int(kind)%len(recoders)]
		r := NewReader(message)
		first := recode(&r)
		if r.Err() != nil {
			return
		}
		again := NewReader(append(bytes.Clone(first), "later fields"...))
		if second := recode(&again); again.Err() != nil || !bytes.Equal(first, second) {
			t.Errorf("%x becomes %x; %v", first, second, again.Err())
		}
		short := NewReader(first[:len(first)-1])
		if recode(&short); short.Err() == nil {
			t.Errorf("%x is read without its last byte", first)
		}
	})
}

// A game that sets a team and forgets Private must not have the event shown to everybody.
func TestAnAudienceIsNeverWidened(t *testing.T) {
	for _, to := range []game.Audience{{Team: "red"}, {Seats: game.Seats{2}}, {Private: true}} {
		var got game.Step
		r := NewReader(Writer{}.Outcome(&game.Step{Events: []game.Event{{To: to}}}))
		r.Outcome(&got)
		if to.Private = true; got.Events[0].To != to {
			t.Errorf("%+v becomes %+v", to, got.Events[0].To)
		}
	}
}
