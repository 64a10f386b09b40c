//go:build faults && linux

package faults

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
)

func TestTransfers(t *testing.T) {
	t.Parallel()
	playPlaza(t, 12, 100)
}

func TestTenThousandTransfers(t *testing.T) {
	needLong(t)
	playPlaza(t, 80, 10_000)
}

// playPlaza has bots cross the borders of tiny zones while nodes are killed and drained in turn, until
// both have happened and there were enough transfers. The usual audit covers commands and key events.
func playPlaza(t *testing.T, players, transfers int) {
	const zones, itemsEach = 9, 12
	c := newCluster(t, setup{})
	m := c.enter(c.create(api.Settings{Game: "plaza", Options: fmt.Appendf(nil, `{"grid": 3, "metres": 2, "items": %d, "trail": true}`, itemsEach),
		Zones: []api.Zone{{Name: "x1y1", Scheme: api.Scheme{Mode: "timewarp"}}, {Name: "x2y0", Scheme: api.Scheme{Mode: "trailing", Replication: "inputs"}}}}))
	for len(m.bots) < players {
		m.addBots("")
	}
	moves := func() (n int) {
		c.audit()
		for _, e := range c.history.zone(m.id).stream {
			if e.Kind == "arrived" {
				n++
			}
		}
		return n - players
	}
	faults := 0
	for ; faults < 2 || moves() < transfers; faults++ {
		m.recoverZones()
		// The main zone's node, but for every second kill, which takes the nodes in turn.
		switch faults % 4 {
		case 0:
			kill(owner)(c, m)
		case 1, 3:
			drain(c, m)
		default:
			kill(func(*match) *process { return c.nodes[faults/4%3] })(c, m)
		}
		m.recoverZones()
		c.rebalance()
	}
	m.recoverZones()
	if got := m.get().Players; len(got) != players {
		t.Errorf("the match has %d of its %d players", len(got), players)
	}

	// Everybody leaves, and so puts all down. What then lies on the ground is all that there is.
	m.stop()
	for _, b := range m.bots {
		await(t, "a kick", func() error {
			if _, err := try(c, api.Client.Kick, api.Kick{ID: m.id, Player: b.name}); api.Code(err) != protocol.NotFound {
				return err
			}
			return nil
		})
	}
	var items []uint16
	round := 0
	await(t, "every item, and no player", func() error {
		round++
		from := len(c.history.zone(m.id).stream)
		held := 0
		for _, z := range m.get().Zones {
			held += z.Players
			// The audit wants each command's data to be its own.
			must(c, api.Client.Command, api.Command{ID: m.id, Zone: z.Name, Key: fmt.Sprint("stock ", round), Data: fmt.Append(nil, plaza.CommandStock, " ", z.Name, round)})
		}
		await(t, "the stock of every zone", func() error {
			if err := c.history.update(c.any(&c.admins)); err != nil {
				return err
			}
			reports := 0
			items = nil
			for _, e := range c.history.zone(m.id).stream[from:] {
				if e.Kind == "stock" {
					items, reports = append(items, holding(t, e).Items...), reports+1
				}
			}
			return unless(reports == zones, "%d have told it", reports)
		})
		slices.Sort(items)
		if len(slices.Compact(slices.Clone(items))) != len(items) && held == 0 {
			t.Fatalf("an item exists twice: %v", items)
		}
		return unless(held == 0 && len(items) == zones*itemsEach, "there are %d players, and the items %v", held, items)
	})

	arrivals, carried := map[string][]int{}, 0
	for _, e := range c.history.zone(m.id).stream {
		if e.Kind == "arrived" {
			h := holding(t, e)
			arrivals[e.Player], carried = append(arrivals[e.Player], int(h.Moves)), carried+len(h.Items)
		}
	}
	total := 0
	for _, b := range m.bots {
		for i, n := range slices.Sorted(slices.Values(arrivals[b.name])) {
			if total += min(n, 1); n != i {
				t.Fatalf("%s arrived with these counts of moves, in which one is missing or repeated: %v", b.name, arrivals[b.name])
			}
		}
	}
	if len(c.history.broken) > 0 || total < transfers || carried == 0 {
		t.Errorf("after %d transfers that carried %d items: %v", total, carried, c.history.broken)
	}
	t.Logf("%d transfers of %d players carried %d items, under %d faults; all %d items are there once", total, players, carried, faults, len(items))
}

func holding(t *testing.T, e streamed) (h plaza.Holding) {
	if err := json.Unmarshal(e.Data, &h); err != nil {
		t.Fatal(err)
	}
	return h
}

// recoverZones is recover for bots that never stay long in one zone.
func (m *match) recoverZones() {
	m.t.Helper()
	m.settle()
	m.progress(0)
	before := m.get().Zones
	await(m.t, "play in every zone", func() error {
		for i, z := range m.get().Zones {
			if z.Epoch != before[i].Epoch {
				before[i] = z
			}
			if z.Final < before[i].Final+provenTicks {
				return fmt.Errorf("%s is %s at tick %d", z.Name, z.Status, z.Final)
			}
		}
		return nil
	})
	m.audit()
}
