package compact

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const vectors = "../../../web/test/vectors/compact.jsonl"

var update = flag.Bool("update", false, "write compact.jsonl")

func downOf(d *pb.Down, updates ...*pb.Update) []byte {
	for _, u := range updates {
		d.Data = protocol.Marshal(append(d.Data, byte(u.SizeVT())), u)
	}
	return protocol.Marshal(nil, d)
}

func steady(kind string) []byte {
	return downOf(&pb.Down{Offset: 5000, Entities: make([]byte, 20), Applied: 300, Welcomes: 1},
		&pb.Update{Unsealed: 1, Entries: make([]byte, 6), Events: []*pb.Event{{Tick: 400, Kind: kind, Seat: 3}, {Tick: 400, Kind: kind}}})
}

func randomDown(r *game.Rand) []byte {
	number := func() uint32 { return [...]uint32{0, 0, 1, 1, 2, 200, uint32(r.Uint64())}[r.IntN(7)] }
	some := func(most int) []byte { return bytes.Repeat([]byte{byte(r.Uint64())}, r.IntN(2)*r.IntN(most)) }
	d := &pb.Down{Offset: uint64(number()), Entities: some(200), Applied: number(), Secret: r.IntN(20) == 0}
	if len(d.Entities) > 0 {
		d.Welcomes = max(number(), uint32(min(r.IntN(20), 1)))
	}
	if r.IntN(3) == 0 {
		d.Pong = &pb.Pong{Id: number(), Arrived: int64(r.Uint64()), Held: number(), Epoch: number(), Origin: -int64(number()), Visit: number()}
	}
	var updates []*pb.Update
	for range r.IntN(4) {
		u := &pb.Update{Skipped: int32(r.IntN(10) / 9), Unsealed: number(), Entries: some(20)}
		if r.IntN(2) == 0 {
			u.Hash, u.Unfinal = new(number()), [...]*uint32{nil, new(number())}[r.IntN(2)]
		}
		for range r.IntN(3) {
			u.Events = append(u.Events, &pb.Event{Seq: uint64(r.IntN(10) / 9), Tick: number(), Kind: fmt.Sprint("k", r.IntN(20)), Seat: number(), Data: some(5)})
		}
		updates = append(updates, u)
	}
	return downOf(d, updates...)
}

func ackOf(t testing.TB, u *Unpacker) uint32 {
	var up pb.Up
	if err := up.UnmarshalVT(u.Up(protocol.Marshal(nil, &pb.Up{Received: 7}))); err != nil || up.Received != 7 {
		t.Fatalf("%v, %v", &up, err)
	}
	return up.Compact
}

func send(p *Packer, payload []byte) []byte {
	if packed := p.Pack(nil, payload); len(packed) > 0 {
		return packed
	}
	return payload
}

func TestATickOfPlayLosesItsTagsAndThenItsKinds(t *testing.T) {
	var p Packer
	var u Unpacker
	payload := steady("shot")
	for i, want := range []struct{ size, ack int }{{len(payload), 1}, {49, 3}, {39, 0}, {39, 0}} {
		packed := send(&p, payload)
		if i > 0 { // a gateway says nothing before it has been asked
			if got, err := u.Unpack(packed); err != nil || !bytes.Equal(got, payload) {
				t.Fatalf("payload %d: %x, %v", i, got, err)
			}
		}
		ack := ackOf(t, &u)
		if p.Ack(ack); len(packed) != want.size || int(ack) != want.ack {
			t.Errorf("payload %d takes %d of %d bytes, and is acknowledged by %d; want %v", i, len(packed), len(payload), ack, want)
		}
	}
}

func TestAGatewayThatDoesNotPackIsAskedOnlyUntilItAnswers(t *testing.T) {
	var u Unpacker
	if full := make([]byte, protocol.MaxPayload-1); [2]uint32{ackOf(t, &u), ackOf(t, &u)} != [2]uint32{1, 1} || len(u.Up(full)) != len(full) {
		t.Error("it does not ask, or asks beyond the limit of a payload")
	}
	if _, err := u.Unpack(steady("shot")); err != nil || ackOf(t, &u) != 0 {
		t.Errorf("it goes on asking: %v", err)
	}
}

func TestKindsAreBounded(t *testing.T) {
	p := Packer{ack: 1}
	for i := range 100 {
		p.Pack(nil, steady(strings.Repeat("x", 33)))
		p.Pack(nil, steady(fmt.Sprintf("%032d", i)))
	}
	if len(p.kinds) != 16*(1+32) || bytes.Contains(p.kinds, []byte("x")) {
		t.Errorf("it keeps %q", p.kinds)
	}
}

func TestPayloadsComeBackOverALinkThatLosesAndReorders(t *testing.T) {
	for seed := range uint64(50) {
		r, p, u, packed := game.Rand(seed), Packer{ack: 1}, Unpacker{}, 0
		var flight [][2][]byte
		for range 300 {
			payload := randomDown(&r)
			if flight = append(flight, [2][]byte{payload, send(&p, payload)}); len(flight) < 5 {
				continue
			}
			i := r.IntN(len(flight))
			next := flight[i]
			if flight = append(flight[:i], flight[i+1:]...); r.IntN(4) == 0 {
				continue
			}
			if got, err := u.Unpack(next[1]); err != nil || !bytes.Equal(got, next[0]) {
				t.Fatalf("seed %d: %x came back as %x, %v", seed, next[0], got, err)
			}
			if ack := ackOf(t, &u); r.IntN(4) > 0 {
				p.Ack(ack)
			}
			packed += min(len(next[0])-len(next[1]), 1)
		}
		if packed < 150 || p.ack != 1<<(maxKinds+1)-1 {
			t.Errorf("seed %d: %d were packed, and the acknowledgement is %b", seed, packed, p.ack)
		}
	}
}

// The native client is held to the same file. Each damaged payload goes to a new Unpacker.
func TestVectors(t *testing.T) {
	type row struct {
		Fresh   bool   `json:"fresh,omitempty"`
		Packed  []byte `json:"packed"`
		Payload []byte `json:"payload"` // null if it is malformed
		Up      []byte `json:"up"`
	}
	r, p, u := game.Rand(1), Packer{ack: 1}, new(Unpacker)
	var text bytes.Buffer
	for i := range 160 {
		next := row{Fresh: i >= 80}
		if next.Fresh {
			p, u = Packer{ack: 1}, new(Unpacker)
		}
		next.Packed = send(&p, randomDown(&r))
		if next.Fresh && len(next.Packed) > 0 {
			next.Packed[r.IntN(min(len(next.Packed), 12))] ^= 1 << r.IntN(8)
		}
		var err error
		if next.Payload, err = u.Unpack(next.Packed); err == nil {
			next.Payload, next.Up = append([]byte{}, next.Payload...), u.Up([]byte{8, 1})
			p.Ack(u.known << 1)
		}
		_ = json.NewEncoder(&text).Encode(next)
	}
	if *update {
		_ = os.WriteFile(vectors, text.Bytes(), 0o644) // the next line notices a failure
	}
	if old, err := os.ReadFile(vectors); err != nil || !bytes.Equal(bytes.ReplaceAll(old, []byte("\r"), nil), text.Bytes()) {
		t.Errorf("%s is stale (%v): run this test with -update, and make cargo test pass in sdk/client", vectors, err)
	}
}

func FuzzCompact(f *testing.F) {
	r := game.Rand(1)
	for range 20 {
		payload := randomDown(&r)
		f.Add(payload)
		f.Add(send(&Packer{ack: 1}, payload))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		if got, err := new(Unpacker).Unpack(b); err == nil && len(got) > max(len(b), protocol.MaxPayload) {
			t.Errorf("%x unpacks to %d bytes", b, len(got))
		}
		if packed := (&Packer{ack: 1}).Pack(nil, b); len(packed) > 0 && len(b) <= protocol.MaxPayload {
			if got, err := new(Unpacker).Unpack(packed); err != nil || !bytes.Equal(got, b) {
				t.Errorf("%x came back as %x, %v", b, got, err)
			}
		}
	})
}
