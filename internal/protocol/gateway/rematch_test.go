package gateway_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// An attachRecorder is a driver that keeps the last Attach.
type attachRecorder struct {
	ownerless
	last *pb.Attach
}

func (d *attachRecorder) Attach(_ string, a *pb.Attach) { d.last = proto.CloneOf(a) }

// The gateway of a client has died between the Welcome of a rematch and the spare tokens for that.
func TestASpareTokenOfTheMatchBeforeLeadsOnlyToItsRematch(t *testing.T) {
	for _, rematch := range []uint64{2, 3} {
		d := new(attachRecorder)
		p := gateway.NewPlayerConn(protocol.Pass{Match: "m", Nonce: 1, Ticket: 1}, d, 0)
		hello := &pb.Hello{Version: protocol.Version, Session: 1, Resumed: true, LastEvent: 7, Nonce: 2, RematchWait: time.Minute.Microseconds()}
		p.Receive(0, protocol.Marshal(nil, &pb.Up{Hello: hello}))
		if a := d.last; !a.Rematch || a.Nonce != 1 {
			t.Fatalf("the peer first asks %v", a)
		}
		if d.minted != 1 || p.Pass().Nonce != 1 {
			t.Errorf("before any zone has answered, spares were minted %d times, for the match %d", d.minted, p.Pass().Nonce)
		}
		p.Attached(0, &pb.Attached{Id: d.last.Id, Rematch: rematch})
		if a := d.last; a.Nonce != rematch || a.Rematch != (rematch != hello.Nonce) || !a.Hello.Resumed || a.Hello.LastEvent != 7 {
			t.Errorf("told of the rematch %d, it asks %v", rematch, a)
		}
	}
}

func TestAPlayerInARematchOutwaitsItsFailover(t *testing.T) {
	p := gateway.NewPlayerConn(protocol.Pass{Match: "m", Nonce: 1, Ticket: 1}, new(attachRecorder), 0)
	hello := &pb.Hello{Version: protocol.Version, Session: 1, Resumed: true, Nonce: 2, RematchWait: time.Second.Microseconds()}
	for now := time.Duration(0); now < 2*protocol.SeatHold; now += 100 * time.Millisecond {
		if p.Receive(now, protocol.Marshal(nil, &pb.Up{Hello: hello})); p.Done() {
			if now < protocol.SeatHold {
				t.Errorf("it is told after %v that the match is over", now)
			}
			return
		}
	}
	t.Error("it waits for ever")
}
