package gateway_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

const tick = 40 * time.Millisecond

// A table is a zone and its peers on one node, with players who change their controls in every tick.
type table struct {
	now      time.Duration
	master   *master.Master
	feed     gateway.FrameDecoder
	raw      pb.Frame
	frame    gateway.DecodedFrame
	seats    []*seat
	watching bool
}

type seat struct {
	*table
	peer            *gateway.PlayerConn
	answer          *pb.Attached
	up              pb.Up
	down            pb.Down
	pong            pb.Pong
	ping            pb.Ping
	action, payload []byte
	data            [3]byte
	confirmed       int
}

func (s *seat) Attach(_ string, a *pb.Attach)       { s.answer = s.master.Attach(s.now, a) }
func (s *seat) Uplink(_ string, u *protocol.Uplink) { s.master.LocalUplink(s.now, u) }
func (*seat) Offset(string) (time.Duration, bool)   { return 0, true }
func (*seat) Spares() ([][]byte, []string)          { return nil, nil }
func (s *seat) Confirmed(*gateway.ActionTrace)      { s.confirmed++ }
func (*seat) Pinged(_, _ time.Duration)             {}
func (*seat) Discarded(reason string)               { panic(reason) }
func (s *seat) ToPlayer(payload []byte) {
	s.down = pb.Down{Pong: &s.pong}
	if err := s.down.UnmarshalVTUnsafe(payload); err != nil {
		panic(err)
	}
	if len(s.down.Data) > 0 {
		s.up.Received = s.down.Offset + uint64(len(s.down.Data))
	}
}

func (s *seat) send() {
	s.payload = protocol.Marshal(s.payload[:0], &s.up)
	s.peer.Receive(s.now, s.payload)
}

func sure[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newTable(replication string, watching bool) *table {
	spec := sure(api.Settings{Game: "arena", Scheme: api.Scheme{Replication: replication}}.Spec())
	spec.Match, spec.GameVersion = "m", arena.Game.Version
	roster := new(pb.Roster)
	for i := range uint32(8) {
		roster.Members = append(roster.Members, &pb.Member{Seat: i, Ticket: i + 1, Player: fmt.Sprint(i)})
		roster.LastTicket++
	}
	state := sure(master.ReadState(protocol.Games{arena.Game}, [][]byte{sure(master.FirstRecord(arena.Game, spec, roster))}))
	t := &table{master: master.New(state, "node", 1, 0), watching: watching}
	t.master.Start(0)
	for _, m := range roster.Members {
		s := &seat{table: t, up: pb.Up{Hello: &pb.Hello{Version: protocol.Version, Session: 1}}}
		s.peer = gateway.NewPlayerConn(protocol.Pass{Match: "m", Seat: game.Seat(m.Seat), Ticket: protocol.Ticket(m.Ticket)}, s, 0)
		s.send()
		s.peer.Attached(0, s.answer)
		s.up.Hello, s.up.Ping, s.up.Epoch, t.seats = nil, &s.ping, 1, append(t.seats, s)
	}
	return t
}

// play has each player send an input that is two ticks late, and so rolls back; and then runs a tick.
func (t *table) play() {
	t.now += tick
	for _, s := range t.seats {
		s.ping = pb.Ping{Id: s.up.First + 1, Spares: protocol.Spares, Seqs: append(s.ping.Seqs[:0], s.up.First),
			Took: append(s.ping.Took[:0], 1), Ages: append(s.ping.Ages[:0], 1)}
		s.data[2]++
		s.action = protocol.AppendAction(s.action[:0], &zones.Entry{Data: s.data[:]}, 0)
		s.up.First, s.up.Actions, s.up.Through = s.up.First+1, s.action, max(t.now-2*tick, 0).Microseconds()
		s.send()
	}
	t.master.Unwatched = !t.watching
	if t.master.AdvanceInto(t.now, &t.raw) && sure(t.feed.AcceptInto(t.now, &t.raw, t.watching, &t.frame)) {
		for _, s := range t.seats {
			if s.peer.Frame(t.now, &t.frame) {
				panic("a frame is kept")
			}
		}
	}
}

func (t *table) store() {
	if record, _ := t.master.Record(t.now); record != nil {
		t.master.Stored()
	}
}

// What does allocate is a journal record, a few times a second, and a block for every 512 bytes of
// the players' data.
func TestNeitherAPacketNorATickAllocates(t *testing.T) {
	for _, test := range []struct {
		replication string
		watching    bool
	}{{"inputs", false}, {"inputs", true}, {"state", true}} {
		table := newTable(test.replication, test.watching)
		for i := range 400 {
			table.play()
			if i%100 == 99 {
				table.store()
			}
		}
		if n := testing.AllocsPerRun(90, table.play); n > 0 || table.master.Stats.Rollbacks < 400 || table.seats[0].confirmed < 400 {
			t.Errorf("%+v: %v allocations a tick, with %+v and %d actions confirmed", test, n, table.master.Stats, table.seats[0].confirmed)
		}
	}
}
