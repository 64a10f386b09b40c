package master_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/sim"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Package sim tests a Master in play. These tests are of journals that something has happened to.

var games = protocol.Games{arena.Game}

func journal(t testing.TB) [][]byte {
	m, err := sim.New(sim.Config{Game: arena.Game})
	l, err2 := link.Parse("rtt=20ms")
	if err = errors.Join(err, err2); err != nil {
		t.Fatal(err)
	}
	m.Join(sim.Player{Link: l}).Input(arena.Controls(50, 0, 1, true))
	m.Command("key", []byte("x"))
	m.After(500*time.Millisecond, m.HandOver)
	m.Run(time.Second)
	if err := m.Finish(); err != nil {
		t.Fatal(err)
	}
	return m.Records()
}

func TestADamagedJournalIsRefusedWithTheCause(t *testing.T) {
	records := journal(t)
	if state, err := master.ReadState(games, records); err != nil || state.Final < 15 || state.Ending == nil {
		t.Fatalf("the whole journal gives %+v, %v", state, err)
	}
	for want, spoil := range map[string]func(*pb.Record){
		"when executed again": func(r *pb.Record) { r.Hashes[0]++ },
		"format 3":            func(r *pb.Record) { r.Version = 3 },
		"follows tick":        func(r *pb.Record) { r.Last++ },
		"is damaged":          func(r *pb.Record) { r.Entries = []byte{7} },
		"key event 5":         func(r *pb.Record) { r.Events = []*pb.Event{{Seq: 5, Kind: "x"}} },
	} {
		spoilt, r := slices.Clone(records), new(pb.Record)
		i := slices.IndexFunc(spoilt, func(b []byte) bool {
			r.Reset()
			return r.UnmarshalVT(b) == nil && len(r.Hashes) > 0
		})
		spoil(r)
		spoilt[i] = protocol.Marshal(nil, r)
		if _, err := master.ReadState(games, spoilt); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// FuzzRecord puts any record after a part of a real journal. If that loads, a successor must be able
// to go on from it, and what it writes must load too.
func FuzzRecord(f *testing.F) {
	records := journal(f)
	for i, r := range records {
		f.Add(uint8(i), r)
		f.Add(uint8(0), r)
	}
	f.Fuzz(func(t *testing.T, n uint8, record []byte) {
		all := append(slices.Clone(records[:int(n)%len(records)]), record)
		state, err := master.ReadState(games, all)
		if err != nil || !state.Playable() || state.Final > 1<<31 {
			return
		}
		all = append(all, state.Claim())
		m := master.New(state, "node", 9, 0)
		for now := time.Duration(0); now < time.Second; now += 100 * time.Millisecond {
			m.Attach(now, &pb.Attach{Nonce: state.Spec.Nonce, Ticket: 1, Hello: &pb.Hello{Resumed: true}})
			m.Advance(now)
			if r, _ := m.Record(now); r != nil {
				all = append(all, r)
				m.Stored()
			}
		}
		if _, err := master.ReadState(games, all); err != nil {
			t.Error(err)
		}
	})
}
