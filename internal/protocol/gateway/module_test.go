package gateway_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// library is the Driver of a peer whose node has a module under any hash. It is also the player's end of the stream.
type library struct {
	owned
	module []byte
	stream protocol.StreamReceiver
	got    []byte
}

func (l *library) ClientModule([]byte) ([]byte, bool) { return l.module, true }
func (*library) OfferedModule(*pb.Spec) []byte        { return nil }
func (*library) Uplink(string, *protocol.Uplink)      {}

func (l *library) ToPlayer(payload []byte) {
	var down pb.Down
	_ = down.UnmarshalVT(payload)
	l.stream.Add(down.Offset, down.Data)
	for message, ok, _ := l.stream.Next(); ok; message, ok, _ = l.stream.Next() {
		var u pb.Update
		_ = u.UnmarshalVT(message)
		l.got = append(l.got, u.Notice.GetModule().GetData()...)
	}
}

func TestAPlayerGetsItsOwnMatchsModuleOnceAndAsFastAsItAcknowledges(t *testing.T) {
	out := &library{module: bytes.Repeat([]byte("module"), 50_000)}
	peer, now := gateway.NewPlayerConn(protocol.Pass{Match: "m", Ticket: 1}, out, 0), time.Duration(0)
	peer.Receive(0, protocol.Marshal(nil, &pb.Up{Hello: &pb.Hello{Version: protocol.Version, Session: 1}}))
	peer.Attached(0, &pb.Attached{Welcome: &pb.Welcome{Epoch: 1, Status: &pb.Status{Phase: pb.Phase_PHASE_RUNNING},
		Spec: &pb.Spec{Match: "m", StateReplication: true, ClientHash: []byte("own")}}})
	ask := func(hash string, acknowledge bool) int {
		for range 100 {
			up := &pb.Up{Fetch: []byte(hash)}
			if acknowledge {
				up.Received, _ = out.stream.Ack(nil)
			}
			now += 5 * time.Millisecond
			peer.Receive(now, protocol.Marshal(nil, up))
		}
		return len(out.got)
	}
	if n := ask("other", true); n != 0 {
		t.Errorf("%d bytes of another match's module", n)
	}
	if n := ask("own", false); n == 0 || n > 24<<10 {
		t.Errorf("%d bytes with no acknowledgement", n)
	}
	if ask("own", true); !bytes.Equal(out.got, out.module) {
		t.Errorf("%d bytes of %d", len(out.got), len(out.module))
	}
}
