package tests

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
)

// In the game "doors" a command "go ZONE" sends its player there, "over" ends the match, and any other
// comes back as a key event. A player carries how many of those it has made.
type doors struct{ Said [4]int32 }

var doorsGame = game.Game{Name: "doors", MaxPlayers: len(doors{}.Said), New: func(game.Setup) (game.State, error) { return new(doors), nil }}

func (d *doors) Step(s *game.Step) {
	for _, j := range s.Joins {
		d.Said[j.Seat] = 0
		_, _ = binary.Decode(j.Data, binary.BigEndian, &d.Said[j.Seat])
		if j.TurnedAway {
			s.Emit(game.Event{Kind: "back", Seat: j.Seat, Data: []byte(j.From), Key: true})
		}
	}
	doorways := map[game.Seat]string{}
	for _, c := range s.Commands {
		if zone, ok := strings.CutPrefix(string(c.Data), "go "); ok {
			doorways[c.Seat] = zone
		} else if s.Over = string(c.Data) == "over"; c.Seat != game.Nobody {
			d.Said[c.Seat]++
			s.Emit(game.Event{Kind: "said", Seat: c.Seat, Data: fmt.Appendf(nil, "%d %s", d.Said[c.Seat], c.Data), Key: true})
		}
	}
	for _, in := range s.Inputs {
		if zone := doorways[in.Seat]; zone != "" {
			s.Send(in.Seat, zone, binary.BigEndian.AppendUint32(nil, uint32(d.Said[in.Seat])))
		}
	}
}

func (d *doors) View(dst []game.Entity) []game.Entity {
	return append(dst, game.Entity{Fields: [game.EntityFields]int32{d.Said[0]}})
}
func (d *doors) AppendBinary(b []byte) ([]byte, error) { return binary.Append(b, binary.BigEndian, d) }
func (d *doors) UnmarshalBinary(b []byte) error {
	_, err := binary.Decode(b, binary.BigEndian, d)
	return err
}

const house = `"max_defer": "10s", "zones": [{"name": "hall", "mode": "bucket", "replication": "state", "tick": "25ms"},
	{"name": "cellar", "mode": "lockstep"}, {"name": "attic", "mode": "trailing", "tick": "20ms"}]`

func TestManyZones(t *testing.T) {
	r := startCluster(t, 3, node.Config{}, doorsGame, plaza.Game)
	r.run("commands count once across every kind of zone", commandsCrossZones)
	r.run("a backend reaches each zone", backendReachesZones)
	r.run("a full zone sends a player back", fullZone)
	r.run("a player sees what is near, across a border too", interestCrossesBorders)
	r.run("bad zones are refused", badZones)
}

func (r *rig) enter(id, name, zone string) *player {
	r.Helper()
	return r.connect(parse[api.Seat](r, r.request("match.join", `{"id": %q, "player": %q, "zone": %q}`, id, name, zone)), loopback)
}

func commandsCrossZones(r *rig) {
	r.create("house", "doors", house)
	var mu sync.Mutex
	var heard, want []string
	fates := map[client.Fate]int{}
	c := must(client.Connect(r.ctx, r.join("house", "ann").Token, client.Options{Games: []game.Game{doorsGame}, Listen: loopback,
		OnEvent: func(e client.Event) {
			mu.Lock()
			defer mu.Unlock()
			heard = append(heard, string(e.Data))
		},
		OnOutcome: func(o client.Outcome) {
			mu.Lock()
			defer mu.Unlock()
			fates[o.Fate]++
		}}))
	defer c.Close()
	say := func(text string) {
		want = append(want, fmt.Sprint(len(want)+1, " ", text))
		must(c.Command([]byte(text)))
	}
	// The player talks all the way, so some of it is stamped for a zone that has sent the player on.
	way := []string{"hall", "cellar", "attic", "main", "attic", "hall", "main", "cellar", "hall"}
	for _, zone := range way {
		must(c.Command([]byte("go " + zone)))
		r.await("the way to "+zone, func() bool {
			if info := c.Info(); info.Pending < 100 {
				say("on the way to " + zone)
			}
			return c.Info().Zone == zone || c.Err() != nil
		})
	}
	say("over")
	select {
	case <-c.Done():
	case <-r.ctx.Done():
		r.Fatal("the game's end in one zone has not reached its player")
	}
	if info := c.Info(); info.Desyncs > 0 || info.HashesChecked == 0 || info.Mode != "bucket" || info.Tick != 25*time.Millisecond {
		r.Errorf("the client ends as %+v", info)
	}
	if !slices.Equal(heard, append(want, "")) || len(fates) != 1 || fates[client.Final] != len(want)+len(way) {
		r.Errorf("the player said %q, heard %q, and was told %v", want, heard, fates)
	}
	events, zones := r.history("house"), map[string]bool{}
	var said []string
	for _, e := range events[:len(events)-1] {
		said, zones[e.Zone] = append(said, string(e.Data)), true
	}
	slices.Sort(want)
	if last := events[len(events)-1]; !slices.Equal(slices.Sorted(slices.Values(said)), want) || len(zones) != 4 || last.Reason != "over" {
		r.Errorf("a backend has %q from %v, and then %+v", said, zones, last)
	}
}

func backendReachesZones(r *rig) {
	r.create("manor", "doors", house)
	ann, bob := r.enter("manor", "ann", "attic"), r.enter("manor", "bob", "")
	var m api.Match
	want := []api.Player{{Player: "ann", Visitor: 1, Zone: "attic", Connected: true}, {Player: "bob", Visitor: 2, Zone: "main", Connected: true}}
	r.await("every zone to run, and both players to be connected", func() bool {
		m = r.get("manor")
		return !slices.ContainsFunc(m.Zones, func(z api.ZoneStatus) bool { return z.Final == 0 }) && slices.Equal(m.Players, want)
	})
	if len(m.Zones) != 4 || m.Zones[2].Mode != "lockstep" {
		r.Errorf("the match is %s", text(m))
	}
	r.lists(`"game": "doors",`, "manor")
	watcher := r.spectate(`{"id": "manor", "zone": "attic"}`, func() { must(ann.Command([]byte("hello"))) }, hasEvent)
	if e := r.next(watcher); !strings.HasSuffix(string(e.Data), " hello") {
		r.Errorf("a spectator of the attic gets %+v", e)
	}
	r.kick("manor", "ann")
	r.leaves(ann, client.Removed)
	r.await("the match to have one player", func() bool { return len(r.get("manor").Players) == 1 })
	must(bob.Command([]byte("go hall")))
	r.await("bob in the hall", func() bool { return bob.Info().Zone == "hall" })
	if again := r.enter("manor", "bob", "").Info(); again.Zone != "hall" || again.Visitor != 2 {
		r.Errorf("with a new token, a player in the hall is %+v", again)
	}
	r.refused(r.request("match.command", `{"id": "manor", "zone": "shed", "key": "k"}`), "not_found", "zone: match manor has no shed")
	r.refused(r.request("match.join", `{"id": "manor", "zone": "shed", "player": "cy"}`), "not_found", "zone:")
	parse[api.Executed](r, r.request("match.command", "%s", text(api.Command{ID: "manor", Zone: "cellar", Key: "k", Data: []byte("over")})))
	if events := r.history("manor"); !strings.Contains(events[len(events)-1].Detail, "in zone cellar") {
		r.Errorf("the match ends with %+v", events[len(events)-1])
	}
	r.await("the end to reach the attic", func() bool { return watcher.Err() != nil })
}

func fullZone(r *rig) {
	r.create("full", "doors", house)
	for i := range doorsGame.MaxPlayers {
		r.enter("full", fmt.Sprint("p", i), "hall")
	}
	r.full(r.request("match.join", `{"id": "full", "zone": "hall", "player": "late"}`), "seats", "all 4 seats of zone hall")
	ann := r.enter("full", "ann", "main")
	must(ann.Command([]byte("knock")))
	must(ann.Command([]byte("go hall")))
	r.next(ann)
	if e := r.next(ann); e.Kind != "back" || string(e.Data) != "hall" || ann.Info().Zone != "main" {
		r.Errorf("got %+v in %s", e, ann.Info().Zone)
	}
	must(ann.Command([]byte("again")))
	if string(r.next(ann).Data) != "2 again" {
		r.Error("the player has lost what it carried")
	}
	must(ann.Command([]byte("go shed")))
	if events := r.history("full"); !strings.Contains(events[len(events)-1].Detail, `the zone "shed", which the match does not have`) {
		r.Errorf("the match ends with %+v", events[len(events)-1])
	}
}

func interestCrossesBorders(r *rig) {
	// The items are dense, so that what a player sees tells how far it sees.
	const side, far = 30 * plaza.Metre, 20 * plaza.Metre
	r.create("town", "plaza", `"seed": 5, "options": {"grid": 5, "metres": 30, "items": 60}`)
	defer r.end("town")
	r.await("the earlier players to be gone", func() bool { return r.subscriptions() == 0 })
	ann := r.enter("town", "ann", "x2y2")
	var me game.Vec
	var view []client.Drawn
	r.await("a view into the next zones", func() bool {
		view = ann.View(view[:0])
		var reach [4]int32
		if i := slices.IndexFunc(view, func(e client.Drawn) bool { return e.State.Avatar }); i >= 0 {
			me = view[i].State.Pos
		}
		for _, e := range view {
			dx, dy := e.State.Pos.X-me.X, e.State.Pos.Y-me.Y
			reach = [4]int32{max(reach[0], dx), max(reach[1], -dx), max(reach[2], dy), max(reach[3], -dy)}
		}
		if me.X > 0 && slices.Max(reach[:]) > far {
			r.Fatalf("the player sees %v far", reach)
		}
		return me.X > 0 && slices.Min(reach[:]) > far*4/5
	})
	r.await("the 25 zones to be on several nodes", func() bool {
		nodes := map[string]bool{}
		for _, z := range r.get("town").Zones {
			nodes[z.Node] = true
		}
		delete(nodes, "")
		return len(nodes) >= 2
	})
	if me.X/side != 2 || me.Y/side != 2 {
		r.Errorf("the player is at %v", me)
	}
	// For a moment, a player who changes its gateway has two.
	r.await("the gateways to follow 4 to 9 of the 25 zones", func() bool {
		n := r.subscriptions()
		return n >= 4 && n <= 9
	})
}

// subscriptions counts the zones that the nodes follow for their players.
func (r *rig) subscriptions() (sum float64) {
	for i := range r.nodes {
		sum += (&rig{r.T, r.ctx, r.conn, r.nodes[i:]}).metric("feeds")
	}
	return sum
}

func badZones(r *rig) {
	many := make([]api.Zone, game.MaxZones)
	for i := range many {
		many[i].Name = fmt.Sprint("z", i)
	}
	for settings, mention := range map[string]string{
		`"zones": [{"name": "a.b"}]`:                            `the name "a.b"`,
		`"zones": [{"name": "a"}, {"name": "a"}]`:               "a is given twice",
		`"zones": [{"name": "a", "mode": "chess"}]`:             "in a, mode",
		`"zones": [{"name": "a", "area": [0, 0, 0, 5]}]`:        "the area of a is empty",
		`"zones": [{"name": "a", "area": [0, 0, 5, 5, 9]}]`:     "area",
		`"zones": [{"name": "a", "size": 1}]`:                   "size",
		`"zones": [{"name": "a"}], "min_players": 2`:            "min_players",
		`"zones": [{"name": "a"}], "max_players": 4097`:         "max_players: 4097",
		`"zones": ` + text(many):                                "zones: 65, and the limit is 64",
		`"max_players": 5`:                                      "room for 4 in one zone",
		`"zones": [{"name": "a", "tick": "1h"}], "tick": "9ms"`: "in a, tick",
	} {
		r.refused(r.request("match.create", `{"game": "doors", %s}`, settings), "invalid", mention)
	}
}
