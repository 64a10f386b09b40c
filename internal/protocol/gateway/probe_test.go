package gateway_test

import (
	"encoding/binary"
	"encoding/json"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/protocol/replicate"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// In the game "meadow" seat 0 stands at the origin, among things that stand on the x axis and change
// in every tick. A thing's ID is its place in the list, from 1.
type meadow struct {
	things   []int32
	cosmetic int // events of 4,000 bytes in each tick
	tick     game.Tick
}

const near, far = 100, 1000

func (m *meadow) Step(s *game.Step) {
	m.tick = s.Tick
	for range m.cosmetic {
		s.Emit(game.Event{Kind: "wind", Seat: game.Nobody, Data: make([]byte, 4000)})
	}
}

func (m *meadow) View(dst []game.Entity) []game.Entity {
	dst = append(dst, game.Entity{Avatar: true})
	for i, x := range m.things {
		dst = append(dst, game.Entity{ID: game.EntityID(i + 1), Pos: game.Vec{X: x}, Fields: [game.EntityFields]int32{int32(m.tick)}})
	}
	return dst
}

func (m *meadow) AppendBinary(b []byte) ([]byte, error) {
	return binary.BigEndian.AppendUint32(b, uint32(m.tick)), nil
}

func (m *meadow) UnmarshalBinary(b []byte) error {
	m.tick = game.Tick(binary.BigEndian.Uint32(b))
	return nil
}

// A probe is the one player of a meadow under state replication, with all that its peer has done.
type probe struct {
	*seat
	receiver  replicate.Receiver
	held      []game.Entity
	discarded map[string]int
	// Counts, of payloads to the player, messages for the mesh, and Attaches.
	packets, meshed, attaches int
	largest                   int // update of the entities
}

func newProbe(t *testing.T, m meadow, settings api.Settings) *probe {
	g := game.Game{Name: "meadow", Interest: game.Interest{Near: near, Far: far}, New: func(game.Setup) (game.State, error) { return new(m), nil }}
	settings.Game, settings.Mode, settings.Replication, settings.Tick = g.Name, "bucket", "state", tick.String()
	spec := sure(settings.Spec())
	spec.Match = "m"
	if err := api.FitGame(g, spec, sure(json.Marshal(settings))); err != nil {
		t.Fatal(err)
	}
	roster := &pb.Roster{Members: []*pb.Member{{Ticket: 1, Player: "ann"}}, LastTicket: 1}
	state := sure(master.ReadState(protocol.Games{g}, [][]byte{sure(master.FirstRecord(g, spec, roster))}))
	p := &probe{seat: &seat{table: &table{master: master.New(state, "node", 1, 0)}}, discarded: map[string]int{}}
	p.master.Start(0)
	p.peer, p.up.Hello = gateway.NewPlayerConn(protocol.Pass{Match: "m", Ticket: 1}, p, 0), &pb.Hello{Version: protocol.Version, Session: 1}
	p.send()
	p.peer.Attached(0, p.answer)
	p.up.Hello, p.up.Epoch = nil, 1
	return p
}

func (p *probe) Discarded(reason string)           { p.discarded[reason]++ }
func (*probe) Welcomed(time.Duration, *pb.Welcome) {}
func (p *probe) FromPlayer(time.Duration, []byte)  { p.meshed++ }

func (p *probe) Attach(node string, a *pb.Attach) {
	p.attaches++
	p.seat.Attach(node, a)
}

func (p *probe) ToPlayer(payload []byte) {
	p.seat.ToPlayer(payload)
	p.packets++
	if len(payload) > protocol.MaxPayload {
		panic("a payload is over the limit")
	}
	if len(p.down.Entities) > 0 {
		_, held, err := p.receiver.Decode(p.down.Entities)
		p.held, p.up.EntitiesAck, p.largest = sure(held, err), p.receiver.Ack(), max(p.largest, len(p.down.Entities))
	}
}

// step runs a tick, in which the player says nothing.
func (p *probe) step() {
	p.now += tick
	if raw := p.master.Advance(p.now); raw != nil {
		p.peer.Frame(p.now, sure(p.feed.Accept(p.now, raw, true)))
	}
	p.store()
}

// run has the player acknowledge each of some ticks.
func (p *probe) run(ticks int) {
	for range ticks {
		p.step()
		p.send()
	}
}
