package sim_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/protocol/replicate"
	"github.com/tickmesh/tickmesh/internal/sim"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// corridor is a game in which seat 0 walks while it holds a button, and finds something of every
// kind when it reaches the mark, where it is stopped.
type corridor struct {
	avatar  game.Entity
	mark    int32
	sighted bool // the game has an Interest
}

const (
	corridorSight = 1000
	lurker        = 1 // Secret, but to a player at the mark
	chest         = 2 // in the view only then
	beacon        = 3 // within the player's interest only then
	door          = 4 // opens then
	mist          = 5 // goes away then
)

func walk(e *game.Entity, c game.Controls, _ time.Duration) {
	e.Vel.X = int32(c.Buttons & 1)
	e.Pos.X += e.Vel.X
}

// corridorGame has a Move and an Interest, or not, as the seed has it.
func corridorGame(mark int32, seed uint64) game.Game {
	g := game.Game{Name: "corridor",
		New: func(game.Setup) (game.State, error) {
			return &corridor{game.Entity{Avatar: true}, mark, seed&2 == 0}, nil
		}}
	if seed&2 == 0 {
		g.Interest = game.Interest{Near: corridorSight, Far: corridorSight}
	}
	if seed&1 == 0 {
		g.Move = walk
	}
	return g
}

func (c *corridor) found() bool { return c.avatar.Pos.X >= c.mark }

func (c *corridor) Step(s *game.Step) {
	c.avatar.Vel.X = 0
	if c.found() || len(s.Inputs) == 0 || s.Inputs[0].Seat != 0 {
		return
	}
	walk(&c.avatar, s.Inputs[0].Controls, 0)
	if c.found() {
		s.Emit(game.Event{Kind: "creak", Seat: game.Nobody})
	}
}

func (c *corridor) AppendBinary(b []byte) ([]byte, error) {
	return binary.Append(b, binary.LittleEndian, [2]int32{c.avatar.Pos.X, c.avatar.Vel.X})
}

func (c *corridor) UnmarshalBinary(b []byte) error {
	var v [2]int32
	_, err := binary.Decode(b, binary.LittleEndian, &v)
	c.avatar.Pos.X, c.avatar.Vel.X = v[0], v[1]
	return err
}

func (c *corridor) View(dst []game.Entity) []game.Entity {
	far := game.Entity{ID: beacon, Owner: game.Nobody, Pos: game.Vec{X: c.mark + corridorSight}, Secret: !c.sighted && !c.found()}
	if c.found() {
		return append(dst, c.avatar, game.Entity{ID: lurker, Secret: true, SeenBy: game.Seats{1}}, game.Entity{ID: chest}, far,
			game.Entity{ID: door, Fields: [game.EntityFields]int32{1}})
	}
	return append(dst, c.avatar, game.Entity{ID: lurker, Secret: true}, far, game.Entity{ID: door}, game.Entity{ID: mist})
}

// A walker notes all that reaches the corridor's player.
type walker struct {
	wire   replicate.Receiver
	news   map[string]int
	tables []string
}

func (w *walker) tap(payload []byte) {
	d := new(pb.Down)
	_ = d.UnmarshalVT(payload)
	tick, table, err := w.wire.Decode(d.Entities)
	if err != nil || len(table) == 0 {
		return
	}
	w.tables = append(w.tables, fmt.Sprint(tick, table))
	for _, e := range table {
		if e.ID == lurker || e.ID == chest || e.ID == beacon || e.Fields[0] == 1 {
			w.news[fmt.Sprint("entity ", e.ID)]++
		}
	}
	if table[len(table)-1].ID != mist {
		w.news["no mist"]++
	}
}

// walkAndGoSilent has a player walk for a second, and then lose its own packets for a while, in
// which it stops. It returns where the final history leaves the avatar.
func walkAndGoSilent(t *testing.T, c sim.Config, silence time.Duration) (w *walker, final int32) {
	w = &walker{news: map[string]int{}}
	silent := false
	m := start(t, c, sim.Player{Link: parse(t, "rtt=20ms,jitter=2ms"), Tap: w.tap,
		Hooks: player.Hooks{Event: func(e *pb.Event) { w.news[e.Kind]++ }},
		Tamper: func(up *pb.Up) {
			if silent {
				*up = pb.Up{Received: up.Received}
			}
		}}, sim.Player{})
	m.Run(m.Between(time.Second, 2*time.Second))
	if c.Seed%3 == 0 { // so that the zone has come from its journal
		m.Depose()
		m.Run(2 * time.Second)
	}
	m.Clients[0].Input(game.Controls{Buttons: 1})
	m.Run(time.Second)
	silent = true
	m.Clients[0].Input(game.Controls{})
	m.Run(silence)
	silent = false
	m.Run(time.Second)
	finish(t, m)
	delete(w.news, "ended")
	if err := m.Replay(func(_ zones.Sealed, s game.State) { final = s.(*corridor).avatar.Pos.X }); err != nil {
		t.Fatal(err)
	}
	return w, final
}

// Where the final history keeps the player from the mark, it gets just what it would without one.
// Where it reaches the mark, as in bucket, which takes no guess back, it is told everything.
func TestAGuessedInputRevealsNothingToItsPlayer(t *testing.T) {
	for _, mode := range modes[:3] {
		for seed := range uint64(12) {
			c := sim.Config{Game: corridorGame(5000, seed), Zone: zones.Config{Mode: mode}, StateReplication: true, Seed: seed}
			silence := 330*ms - time.Duration(seed/2)*40*ms
			unmarked, end := walkAndGoSilent(t, c, silence)

			c.Game = corridorGame(end+1, seed)
			short, _ := walkAndGoSilent(t, c, silence)
			if len(short.news) > 0 || !slices.Equal(short.tables, unmarked.tables) || len(short.tables) < 50 {
				t.Errorf("%s, seed %d: a player who stops short of the mark gets %v, or other tables than without it", mode, seed, short.news)
			}

			c.Game = corridorGame(end, seed)
			if there, _ := walkAndGoSilent(t, c, silence); len(there.news) != 6 || there.news["creak"] != 1 {
				t.Errorf("%s, seed %d: a player who reaches the mark gets %v", mode, seed, there.news)
			}
		}
	}
}

// swarm is a game whose every entity changes in every tick.
type swarm struct{ corridor }

func (s *swarm) Step(*game.Step) { s.avatar.Pos.X++ }

func (s *swarm) View(dst []game.Entity) []game.Entity {
	for id := range game.EntityID(game.MaxEntities) {
		const n = 1 << 30
		dst = append(dst, game.Entity{ID: id, Pos: game.Vec{X: n, Y: n, Z: n}, Fields: [game.EntityFields]int32{s.avatar.Pos.X, n, n, n, n, n}})
	}
	return dst
}

func TestPlayersTakeTurnsWhenAFrameHasNoRoomForTheirEntities(t *testing.T) {
	served, omitted, largest := map[uint32]int{}, 0, 0
	c := sim.Config{Game: game.Game{Name: "swarm", New: func(game.Setup) (game.State, error) { return new(swarm), nil }},
		Zone: zones.Config{Tick: 100 * ms, Window: time.Second}, StateReplication: true, OnFrame: func(f *pb.Frame) {
			largest = max(largest, f.SizeVT())
			for _, c := range f.Confirmed {
				if c.Omitted {
					omitted++
				} else if len(f.Confirmed) == 3 {
					served[c.Seats[0]]++
				}
			}
		}}
	m := start(t, c, sim.Player{Link: parse(t, "rtt=20ms")}, sim.Player{Link: parse(t, "rtt=500ms")}, sim.Player{Link: parse(t, "rtt=1s")})
	m.Run(2 * time.Second)
	if omitted == 0 || len(served) != 3 || largest > 3<<20 {
		t.Errorf("%d are omitted, the seats get %v, and the largest frame has %d bytes", omitted, served, largest)
	}
}
