package replicate

import (
	"bytes"
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/entity/entitytest"
)

// Each viewer has a twin that shares nothing, on a link that loses the same packets. The viewers differ in what they may
// see, have and be sent, and now and then change workspaces.
func TestSharingAWorkspaceChangesNoUpdate(t *testing.T) {
	for seed := range uint64(8) {
		rand, spaces := game.Rand(seed), [...]*Workspace{NewWorkspace(), NewWorkspace()}
		var twins [6][2]*link
		for i := range twins {
			for j := range twins[i] {
				l := newLink(t, seed<<8|uint64(i), game.Reckoning{Threshold: int32(i / 4 * 8), Heartbeat: entitytest.Tick * 2 << (i % 2 * 3)})
				l.seat, l.loss, l.jitter, l.budget = game.Seat(i%3), i/2*10, i/2, 1100-i/5*200
				twins[i][j] = l
			}
		}
		var view entitytest.Decorated
		for tick := range game.Tick(150) {
			view.Churn(&rand)
			for i, pair := range twins {
				pair[0].sender.Use(spaces[rand.IntN(8)/7])
				for _, l := range pair {
					l.sender.SetGlobals(view.Globals)
					l.send(tick, view.Table, view.Extras...)
				}
				if !bytes.Equal(pair[0].last, pair[1].last) {
					t.Fatalf("seed %d, tick %d: viewer %d is sent %x, and without sharing %x", seed, tick, i, pair[0].last, pair[1].last)
				}
			}
		}
		holders := map[*shared]int32{}
		for _, pair := range twins {
			for _, sl := range pair[0].sender.slots {
				holders[sl.acked]++
				holders[sl.sent]++
			}
			for _, c := range pair[0].sender.flight {
				holders[c.record]++
			}
		}
		for _, w := range spaces {
			for _, c := range w.recent {
				holders[c.record]++
				holders[c.base]++
			}
		}
		for r, n := range holders {
			if r != nil && r.holders.Load() != n {
				t.Fatalf("seed %d: a record counts %d holders, and has %d", seed, r.holders.Load(), n)
			}
		}
	}
}

func TestViewersShareTheRecordsOfWhatTheyAllSee(t *testing.T) {
	w, links := NewWorkspace(), make([]*link, 8)
	for i := range links {
		links[i] = newLink(t, 1, game.Reckoning{Threshold: 8})
		links[i].seat = game.Nobody
		links[i].sender.Use(w)
	}
	for tick, table := range entitytest.Arena(1, 100).Tables {
		for _, l := range links {
			l.send(game.Tick(tick), table)
		}
	}
	records, slots := map[*shared]bool{}, 0
	for _, l := range links {
		for _, sl := range l.sender.slots {
			records[sl.sent], slots = true, slots+1
		}
	}
	if slots < 64 || len(records) > slots/6 {
		t.Errorf("%d slots have %d records", slots, len(records))
	}
}
