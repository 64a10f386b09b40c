package sim_test

import (
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/sim"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// FuzzMate lays bytes over all that one player says to another, and that a node says of mates. The
// match must come out as the journal has it.
func FuzzMate(f *testing.F) {
	f.Add(uint8(0), protocol.Marshal(nil, &pb.Direct{Position: &pb.Position{X: 1 << 30, Vx: -1 << 31}}))
	f.Add(uint8(1), protocol.Marshal(nil, &pb.Direct{Inputs: &pb.Inputs{Base: 40, Entries: []byte{0, 1, 8}}}))
	f.Add(uint8(3), protocol.Marshal(nil, &pb.Direct{Inputs: &pb.Inputs{Consent: 1<<32 - 1, Sealed: 1<<32 - 1}}))
	f.Add(uint8(1), protocol.Marshal(nil, &pb.MeshDown{Version: 1, Mates: []*pb.Mate{{Visitor: 9, Seat: 1 << 20, Here: true, Rank: 1}}, Signal: &pb.Signal{}}))
	f.Fuzz(func(t *testing.T, mode uint8, bytes []byte) {
		players := team(t, 2, "rtt=20ms")
		players[0].Forge = func(d *pb.Direct) { _ = d.UnmarshalVT(bytes) } // it merges, as far as it gets
		m := start(t, sim.Config{Zone: zones.Config{Mode: modes[mode%4]}, Seed: 1, Mesh: true}, players...)
		playAll(m, 3*time.Second)
		m.Run(2 * time.Second)
		c := m.Clients[1]
		c.Mesh.Signal(c.Now(), bytes)
		m.Run(time.Second)
		finish(t, m)
	})
}

func TestAMateWhoKeepsCallingIsAnsweredOnceASecond(t *testing.T) {
	players, answered := team(t, 2, "rtt=20ms,loss=100%"), map[uint32]bool{}
	players[0].Tap = func(payload []byte) {
		var down pb.Down
		var mesh pb.MeshDown
		if down.UnmarshalVT(payload) == nil && mesh.UnmarshalVT(down.Mesh) == nil && mesh.Signal.GetAnswer() != nil && mesh.Signal.Call < 100 {
			answered[mesh.Signal.Call] = true
		}
	}
	m := start(t, sim.Config{Seed: 1, Mesh: true}, players...)
	m.Run(2 * time.Second)
	offer := &pb.Endpoint{Ufrag: "ufrag", Password: strings.Repeat("p", 22), Fingerprint: make([]byte, 32)}
	for call := range uint32(25) {
		signal := &pb.Signal{To: m.Clients[1].Session.Info().Visitor, Call: call, Offer: offer}
		m.Clients[0].Session.SendMesh(protocol.Marshal(nil, &pb.MeshUp{Version: 1, Signal: signal}))
		m.Run(200 * ms)
	}
	if n := len(answered); n < 4 || n > 6 {
		t.Errorf("%d of 25 calls in five seconds were answered", n)
	}
}

func TestAHintThatMakesTheGameFailCostsOneReload(t *testing.T) {
	eachMode(t, false, func(t *testing.T, c sim.Config) {
		c.Mesh = true
		players, faults := team(t, 2, "rtt=20ms"), 0
		var victim *sim.Client
		players[0].Forge = func(d *pb.Direct) {
			if in := d.Inputs; in != nil {
				in.Base, in.Consent = uint32(victim.Session.Info().Shown)+2, in.Sealed+1000
				in.Entries = protocol.AppendEntry(nil, game.Tick(in.Base), &zones.Entry{Tick: game.Tick(in.Base), Kind: zones.Command})
			}
		}
		players[1].Game = arenaWith(func(s *game.Step) {
			if len(s.Commands) > 0 {
				faults++
				panic("an empty command")
			}
		})
		m := start(t, c, players...)
		victim = m.Clients[1]
		m.Every(10*ms, func() bool { victim.Session.State(victim.Now()); return !victim.Over() })
		m.Run(10 * time.Second)
		if state, _ := victim.Session.State(victim.Now()); state == nil || faults != 1 || victim.Session.Stats.Welcomes != 2 {
			t.Errorf("the game has failed %d times: %+v", faults, victim.Session.Stats)
		}
		finish(t, m)
	})
}
