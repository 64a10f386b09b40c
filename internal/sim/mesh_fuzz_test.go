package sim_test

import (
	"testing"
	"time"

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
