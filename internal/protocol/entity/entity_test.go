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

// follow does what entity.proto tells a backend to, with nothing but the generated code.
func follow(table map[uint32]game.Entity, m *tickmeshv1.Entities) (view []game.Entity) {
	if m.Key {
		clear(table)
	}
	for _, id := range m.Removed {
		delete(table, id)
	}
	add := func(v game.Vec, x, y, z int32) game.Vec { return game.Vec{X: v.X + x, Y: v.Y + y, Z: v.Z + z} }
	for _, c := range m.Changed {
		e := table[c.Id]
		e.ID = game.EntityID(c.Id)
		e.Pos = add(e.Pos, c.X, c.Y, c.Z)
		e.Vel = add(e.Vel, c.VelocityX, c.VelocityY, c.VelocityZ)
		e.Acc = add(e.Acc, c.AccelerationX, c.AccelerationY, c.AccelerationZ)
		e.Angle += game.Angle(c.Angle)
		e.Kind += uint16(c.Kind)
		e.Owner += game.Seat(c.Owner)
		e.Teleports += uint8(c.Teleports)
		e.Priority += uint8(c.Priority)
		e.Avatar, e.Secret = bit(e.Avatar)+c.Avatar == 1, bit(e.Secret)+c.Secret == 1
		for i, d := range []int32{c.Field0, c.Field1, c.Field2, c.Field3, c.Field4, c.Field5} {
			e.Fields[i] += d
		}
		if c.SeenBy != nil {
			e.SeenBy = game.Seats{}
			for n := range 8 * len(c.SeenBy) {
				if c.SeenBy[n/8]>>(n%8)&1 != 0 {
					e.SeenBy.Add(game.Seat(n))
				}
			}
		}
		table[c.Id] = e
	}
	for _, id := range slices.Sorted(maps.Keys(table)) {
		view = append(view, table[id])
	}
	return view
}

func TestDecoderAndGeneratedCodeFollowTheEncoder(t *testing.T) {
	for seed := range uint64(10) {
		var enc Encoder
		var dec, other Decoder
		var table, last, lastGot []game.Entity
		backend := map[uint32]game.Entity{}
		r := game.Rand(seed)
		for frame := range 300 {
			table = entitytest.Churn(&r, table)
			b := enc.Encode(table, r.IntN(50) == 0)
			got, err := dec.Decode(b)
			if err != nil || !slices.Equal(got, table) {
				t.Fatalf("seed %d, frame %d: got %v and %v, want %v", seed, frame, got, err, table)
			}
			if !slices.Equal(lastGot, last) {
				t.Fatalf("seed %d, frame %d: the table before was written to", seed, frame)
			}
			last, lastGot = table, got

			var m tickmeshv1.Entities
			if err := proto.Unmarshal(b, &m); err != nil || !slices.Equal(follow(backend, &m), table) {
				t.Fatalf("seed %d, frame %d: a backend reads %v, with %v", seed, frame, &m, err)
			}
			b, _ = m.MarshalVT()
			b = append(b, 0xFD, 0x01, 1, 2, 3, 4) // a field of a later version
			if got, err := other.Decode(b); err != nil || !slices.Equal(got, table) {
				t.Fatalf("seed %d, frame %d: from the generated code, got %v and %v", seed, frame, got, err)
			}
		}
		if b := enc.Encode(table, false); len(b) != 0 {
			t.Errorf("seed %d: no change takes %d bytes", seed, len(b))
		}
	}
}

func TestADeltaNeedsAKeyFrame(t *testing.T) {
	var enc Encoder
	var dec Decoder
	table := []game.Entity{{ID: 1}}
	enc.Encode(nil, false)
	for _, lose := range []func(){func() {}, dec.Reset, func() { _, _ = dec.Decode([]byte{0xFF}) }} {
		lose()
		if _, err := dec.Decode(enc.Encode(table, false)); !errors.Is(err, ErrNoBase) {
			t.Errorf("got %v", err)
		}
		enc.Reset()
		if got, err := dec.Decode(enc.Encode(table, false)); err != nil || !slices.Equal(got, table) {
			t.Errorf("got %v and %v", got, err)
		}
	}
}

func TestBadFramesAreRefused(t *testing.T) {
	type changes = []*tickmeshv1.EntityChange
	var crowd changes
	for id := range uint32(game.MaxEntities + 1) {
		crowd = append(crowd, &tickmeshv1.EntityChange{Id: id})
	}
	for name, m := range map[string]*tickmeshv1.Entities{
		"out of order":    {Changed: changes{{Id: 2}, {Id: 1}}},
		"unknown removed": {Removed: []uint32{7}},
		"too many seats":  {Changed: changes{{SeenBy: make([]byte, 33)}}},
		"too many":        {Changed: crowd},
	} {
		m.Key = true
		b, _ := m.MarshalVT()
		if _, err := new(Decoder).Decode(b); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func FuzzDecode(f *testing.F) {
	var enc Encoder
	tables := entitytest.Arena(1, 40).Tables
	key := slices.Clone(enc.Encode(tables[20], true))
	f.Add(key)
	f.Add(enc.Encode(tables[40], false))
	f.Fuzz(func(t *testing.T, b []byte) {
		var dec Decoder
		if _, err := dec.Decode(key); err != nil {
			t.Fatal(err)
		}
		table, _ := dec.Decode(b)
		if err := game.CheckView(table); err != nil {
			t.Fatal(err)
		}
	})
}

func BenchmarkEncode(b *testing.B) {
	tables := entitytest.Arena(1, 1000).Tables
	var enc Encoder
	size := 0
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		size += len(enc.Encode(tables[i%len(tables)], false))
	}
	b.ReportMetric(float64(size)/float64(b.N), "bytes/frame")
}

func BenchmarkDecode(b *testing.B) {
	var enc Encoder
	var frames [][]byte
	for _, table := range entitytest.Arena(1, 1000).Tables {
		frames = append(frames, slices.Clone(enc.Encode(table, false)))
	}
	var dec Decoder
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if _, err := dec.Decode(frames[i%len(frames)]); err != nil {
			b.Fatal(err)
		}
	}
}
