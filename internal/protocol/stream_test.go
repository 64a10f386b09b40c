package protocol_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func TestTheNextPieceMakesGoodALostOne(t *testing.T) {
	var s protocol.StreamSender
	var r protocol.StreamReceiver
	s.Write(&pb.Update{Unsealed: 1})
	s.Fresh(0, 100)
	s.Write(&pb.Update{Unsealed: 2})
	r.Add(s.Fresh(0, 100))
	for want := range byte(2) {
		if got, ok, err := r.Next(); !ok || got[1] != want+1 {
			t.Fatalf("message %d is % x, %v", want, got, err)
		}
	}
	s.Ack(r.Ack(nil))
	if s.Backlog() != 0 {
		t.Errorf("%d bytes are left", s.Backlog())
	}
}

func TestOnlyWhatWasLostIsSentAgain(t *testing.T) {
	var s protocol.StreamSender
	var r protocol.StreamReceiver
	s.Write(&pb.Update{Entries: make([]byte, 1000)})
	for i := range 10 {
		if offset, piece := s.Fresh(0, 100); i != 2 && i != 7 {
			r.Add(offset, piece)
		}
	}
	s.Ack(r.Ack(nil))
	var again []uint64
	for offset, piece := s.Overdue(2, 1, 100); piece != nil; offset, piece = s.Overdue(2, 1, 100) {
		again = append(again, offset)
	}
	if !slices.Equal(again, []uint64{200, 700}) {
		t.Errorf("sent again from %v", again)
	}
}

func TestAnOvertakenPieceIsSentAgainAtOnce(t *testing.T) {
	const now = 100 * time.Millisecond
	var s protocol.StreamSender
	var r protocol.StreamReceiver
	s.Write(&pb.Update{Entries: make([]byte, 1000)})
	s.Fresh(0, 100)
	r.Add(s.Fresh(now/2, 100))
	s.Fresh(now/2, 100) // still on its way
	s.Ack(r.Ack(nil))
	offset, lost := s.Overdue(now, -time.Hour, 100)
	if _, more := s.Overdue(now, -time.Hour, 100); offset != 0 || lost == nil || more != nil {
		t.Errorf("sent again: %d bytes from %d, and %d more", len(lost), offset, len(more))
	}
}

func TestAMessageOverTheLimitIsRefusedByItsLength(t *testing.T) {
	var r protocol.StreamReceiver
	r.Add(0, binary.AppendUvarint(nil, protocol.MaxMessage+1))
	if _, _, err := r.Next(); err == nil {
		t.Error("no error")
	}
}

// FuzzStream sends messages of all sizes over a link that loses, repeats and reorders in both directions.
func FuzzStream(f *testing.F) {
	for seed := range uint64(12) {
		f.Add(seed, uint8(seed*5))
	}
	f.Fuzz(func(t *testing.T, seed uint64, loss uint8) {
		random := rand.New(rand.NewPCG(seed, 0))
		var s protocol.StreamSender
		var r protocol.StreamReceiver
		var want [][]byte
		var air []func()
		carry := func(arrive func()) {
			for copies := 1 + random.IntN(10)/9; copies > 0 && random.IntN(100) >= int(loss%60); copies-- {
				air = append(air, arrive)
			}
		}
		send := func(offset uint64, piece []byte) {
			piece = slices.Clone(piece)
			carry(func() { r.Add(offset, piece) })
		}
		for now := time.Duration(0); now < 50 || s.Backlog() > 0; now++ {
			if now > 100_000 {
				t.Fatalf("%d bytes never arrive", s.Backlog())
			}
			if now < 50 {
				u := &pb.Update{Unsealed: uint32(now), Entries: bytes.Repeat([]byte{byte(now)}, random.IntN(1<<random.IntN(19)))}
				s.Write(u)
				want = append(want, protocol.Marshal(nil, u))
			}
			for range 8 {
				send(s.Fresh(now, 100+random.IntN(1000)))
				send(s.Overdue(now, now-10, 100+random.IntN(1000)))
			}
			received, runs := r.Ack(nil)
			carry(func() { s.Ack(received, runs) })
			random.Shuffle(len(air), func(i, j int) { air[i], air[j] = air[j], air[i] })
			for _, arrive := range air[len(air)/2:] {
				arrive()
			}
			air = air[:len(air)/2]
			for got, ok, _ := r.Next(); ok; got, ok, _ = r.Next() {
				if len(want) == 0 || !bytes.Equal(got, want[0]) {
					t.Fatalf("a message of %d bytes is not the next", len(got))
				}
				want = want[1:]
			}
		}
		if len(want) > 0 {
			t.Errorf("%d messages are acknowledged, and never came", len(want))
		}
	})
}
