package player_test

import (
	"encoding/binary"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/sim"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// Package sim tests a Session in play. These tests give it what no gateway would.

func TestLimitsOnActions(t *testing.T) {
	var outcomes []player.Progress
	s := player.NewSession(nil, 1, player.Hooks{Action: func(_ time.Duration, p player.Progress) { outcomes = append(outcomes, p) }})
	_, long := s.Command(0, make([]byte, protocol.MaxCommand+1), false)
	_, wide := s.Input(0, game.Controls{Data: make([]byte, zones.MaxControls+1)})
	if long == nil || wide == nil {
		t.Errorf("what is too large gives %v and %v", long, wide)
	}
	for range protocol.MaxPending {
		if _, err := s.Command(0, nil, false); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := s.Command(0, nil, false); !errors.Is(err, player.ErrBacklog) {
		t.Errorf("one too many gives %v", err)
	}
	s.Abandon(0, protocol.Refuse(protocol.Expired, ""))
	if _, err := s.Command(0, nil, false); !errors.Is(err, player.ErrOver) || len(outcomes) != protocol.MaxPending || outcomes[0].Stage != player.Dropped {
		t.Errorf("after the end: %v, and %d outcomes", err, len(outcomes))
	}
}

// overhear returns the payloads that reach a player in the first moments of a match, and the stream in them.
func overhear(t testing.TB, c sim.Config) (payloads [][]byte, stream *protocol.StreamReceiver) {
	c.Game, stream = arena.Game, new(protocol.StreamReceiver)
	m, err := sim.New(c)
	l, err2 := link.Parse("rtt=20ms")
	if err = errors.Join(err, err2); err != nil {
		t.Fatal(err)
	}
	k := m.Join(sim.Player{Link: l, Tap: func(b []byte) {
		d := new(pb.Down)
		_ = d.UnmarshalVT(b)
		stream.Add(d.Offset, d.Data)
		payloads = append(payloads, slices.Clone(b))
	}})
	k.Input(arena.Controls(50, 0, 1, true))
	m.Run(600 * time.Millisecond)
	return payloads, stream
}

// FuzzReceive gives a session in play any bytes, as a payload and as its stream's next messages.
func FuzzReceive(f *testing.F) {
	var matches [][][]byte
	var ends []uint64
	for i, c := range []sim.Config{{}, {Zone: zones.Config{Mode: zones.Trailing}}, {StateReplication: true}} {
		payloads, stream := overhear(f, c)
		end, _ := stream.Ack(nil)
		matches, ends = append(matches, payloads), append(ends, end)
		for message, ok, _ := stream.Next(); ok; message, ok, _ = stream.Next() {
			f.Add(uint8(i), payloads[len(payloads)-1], message, message)
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, payload, first, second []byte) {
		i, now := int(which)%len(matches), time.Duration(0)
		ended := 0
		s := player.NewSession(protocol.Games{arena.Game}, 1, player.Hooks{Action: func(_ time.Duration, p player.Progress) {
			if p.Stage >= player.Final {
				ended += p.Count
			}
		}})
		l := s.Open(0, func(b []byte) {
			if len(b) > protocol.MaxPayload {
				t.Errorf("it sends %d bytes", len(b))
			}
		})
		receive := func(b []byte) error {
			s.Flush(now, l)
			now += 25 * time.Millisecond
			defer s.View(now)
			return s.Receive(now, l, b)
		}
		_, _ = s.Input(0, arena.Controls(50, 0, 1, true))
		for _, b := range matches[i] {
			if err := receive(b); err != nil {
				t.Fatal(err)
			}
		}
		_, _ = s.Command(now, []byte(arena.CommandBeam), false)
		offset := ends[i]
		for _, message := range [][]byte{first, second} {
			data := append(binary.AppendUvarint(nil, uint64(len(message))), message...)
			_ = receive(protocol.Marshal(nil, &pb.Down{Offset: offset, Data: data}))
			offset += uint64(len(data))
		}
		_ = receive(payload)
		s.Abandon(now, protocol.Refuse(protocol.Invalid, ""))
		if ended != 2 {
			t.Errorf("2 actions have %d outcomes", ended)
		}
	})
}

func TestAnActionBetweenTwoZonesIsDroppedAtTheEnd(t *testing.T) {
	welcome := func(visit uint32) *pb.Notice {
		w := &pb.Welcome{Spec: new(pb.Spec), Epoch: 1, Visit: visit, Status: &pb.Status{Phase: pb.Phase_PHASE_RUNNING}}
		return &pb.Notice{Body: &pb.Notice_Welcome{Welcome: w}}
	}
	departure := &pb.Notice{Body: &pb.Notice_Departure{Departure: &pb.Welcome{Accounted: true}}}
	var lateFrame *pb.Notice // of the zone that the player has left, with an action that the departure has counted
	farewell := &pb.Notice{Body: &pb.Notice_Welcome{Welcome: new(pb.Welcome)}}
	for i, c := range []struct {
		notices []*pb.Notice
		want    player.Stage
	}{
		{nil, player.Unknown},
		{[]*pb.Notice{departure}, player.Dropped},
		{[]*pb.Notice{departure, farewell}, player.Dropped},
		{[]*pb.Notice{departure, lateFrame}, player.Dropped},
		{[]*pb.Notice{departure, welcome(1)}, player.Unknown},
	} {
		var got player.Stage
		s := player.NewSession(nil, 1, player.Hooks{Action: func(_ time.Duration, p player.Progress) { got = p.Stage }})
		l, offset := s.Open(0, func([]byte) {}), uint64(0)
		tell := func(n *pb.Notice) {
			update := &pb.Update{Notice: n}
			if n == lateFrame {
				update.Unsealed, update.Entries = 1, protocol.AppendEntry(nil, 1, &zones.Entry{Kind: zones.Command, Tick: 1, Data: []byte{1}})
			}
			message := protocol.Marshal(nil, update)
			data := append(binary.AppendUvarint(nil, uint64(len(message))), message...)
			if err := s.Receive(0, l, protocol.Marshal(nil, &pb.Down{Offset: offset, Data: data, Pong: &pb.Pong{Id: 1}})); err != nil {
				t.Fatal(err)
			}
			offset += uint64(len(data))
		}
		s.Flush(0, l)
		tell(welcome(0))
		_, _ = s.Command(0, nil, false)
		s.Flush(time.Second, l)
		for _, n := range c.notices {
			tell(n)
		}
		if got == player.Confirmed {
			t.Errorf("case %d: no zone has taken the action, and it is confirmed", i)
		}
		s.Abandon(time.Second, protocol.Refuse(protocol.Unavailable, ""))
		if got != c.want {
			t.Errorf("case %d: the action ends in stage %d, want %d", i, got, c.want)
		}
	}
}
