package entity

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/entity/entitytest"
	tickmeshv1 "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// A backend does what entity.proto tells it to, with nothing but the generated code.
type backend struct {
	extras  map[uint32]game.Extras
	globals game.Globals
}

func (b *backend) follow(m *tickmeshv1.Entities) (extras []game.Extras) {
	plus := func(n game.Numbers, differences []int32) game.Numbers {
		for i, d := range differences {
			n = n.With(i, n.At(i)+d)
		}
		return n
	}
	if m.Key {
		*b = backend{extras: map[uint32]game.Extras{}}
	}
	for _, c := range m.Extras {
		x := b.extras[c.Id]
		x.ID, x.More, x.Private = game.EntityID(c.Id), plus(x.More, c.MoreFields), plus(x.Private, c.PrivateFields)
		if c.Text != nil {
			x.Text = string(c.Text)
		}
		b.extras[c.Id] = x
	}
	b.globals.Fields = plus(b.globals.Fields, m.Globals.GetFields())
	if m.Globals.GetText() != nil {
		b.globals.Text = string(m.Globals.Text)
	}
	for _, id := range slices.Sorted(maps.Keys(b.extras)) {
		if x := b.extras[id]; !x.Empty() {
			extras = append(extras, x)
		}
	}
	return extras
}

func TestDecoderAndGeneratedCodeFollowTheExtras(t *testing.T) {
	var enc Encoder
	var dec Decoder
	var view entitytest.Decorated
	var other backend
	r := game.Rand(1)
	for frame := range 1500 {
		view.Churn(&r)
		enc.SetGlobals(view.Globals)
		b := enc.Encode(view.Table, r.IntN(50) == 0, view.Extras...)
		if got, err := dec.Decode(b); err != nil || !slices.Equal(got, view.Table) || !slices.Equal(dec.Extras(), view.Extras) || dec.Globals() != view.Globals {
			t.Fatalf("frame %d: got %v, %v and %v, want %v", frame, dec.Extras(), dec.Globals(), err, view)
		}
		var m tickmeshv1.Entities
		if err := proto.Unmarshal(b, &m); err != nil || !slices.Equal(other.follow(&m), view.Extras) || other.globals != view.Globals {
			t.Fatalf("frame %d: a backend reads %v, with %v", frame, &m, err)
		}
	}
	if b := enc.Encode(view.Table, false, view.Extras...); len(b) != 0 {
		t.Errorf("no change takes %d bytes", len(b))
	}
}

func TestEmptyExtrasTakeNoBytes(t *testing.T) {
	table := []game.Entity{{ID: 1}}
	if with, without := new(Encoder).Encode(table, true, game.Extras{ID: 1}), new(Encoder).Encode(table, true); !slices.Equal(with, without) {
		t.Errorf("got %x, want %x", with, without)
	}
}

func TestBadExtrasAreRefused(t *testing.T) {
	type changes = []*tickmeshv1.ExtrasChange
	for name, m := range map[string]*tickmeshv1.Entities{
		"out of order":     {Extras: changes{{Id: 2}, {Id: 2}}},
		"too many numbers": {Extras: changes{{PrivateFields: make([]int32, game.MaxNumbers+1)}}},
		"too long a text":  {Extras: changes{{Text: make([]byte, game.MaxText+1)}}},
		"too many globals": {Globals: &tickmeshv1.GlobalsChange{Fields: make([]int32, game.MaxNumbers+1)}},
	} {
		m.Key = true
		b, _ := m.MarshalVT()
		if _, err := new(Decoder).Decode(b); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func FuzzDecodeExtras(f *testing.F) {
	var enc Encoder
	enc.SetGlobals(game.Globals{Fields: game.NumbersOf(1, 2), Text: "a"})
	key := slices.Clone(enc.Encode([]game.Entity{{ID: 3}}, true, game.Extras{ID: 3, More: game.NumbersOf(0, -1), Private: game.NumbersOf(3), Text: "b"}))
	f.Add(key)
	f.Add(enc.Encode([]game.Entity{{ID: 2}}, false, game.Extras{ID: 2, More: game.NumbersOf(5)}))
	f.Fuzz(func(t *testing.T, b []byte) {
		var dec Decoder
		if _, err := dec.Decode(key); err != nil {
			t.Fatal(err)
		}
		if _, err := dec.Decode(b); err != nil {
			return
		}
		var table []game.Entity
		for _, x := range dec.Extras() {
			table = append(table, game.Entity{ID: x.ID})
		}
		if err := errors.Join(game.CheckView(table), game.CheckExtras(table, dec.Extras()), game.CheckGlobals(dec.Globals())); err != nil {
			t.Fatal(err)
		}
	})
}

func TestFramesWithoutExtrasAllocateNothing(t *testing.T) {
	var enc Encoder
	var dec Decoder
	var got []game.Entity
	tables := entitytest.Arena(1, 100).Tables
	play := func() {
		for _, table := range tables {
			got, _ = dec.Append(got[:0], enc.Encode(table, false))
		}
	}
	for range 3 { // the buffers grow
		play()
	}
	if n := testing.AllocsPerRun(2, play); n > 0 {
		t.Errorf("%v allocations", n)
	}
}
