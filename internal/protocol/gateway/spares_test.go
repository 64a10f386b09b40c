package gateway_test

import (
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// ownerless is the Driver of a peer whose zone never answers.
type ownerless struct {
	gateway.Driver
	minted int
}

func (*ownerless) ToPlayer([]byte)           {}
func (*ownerless) Attach(string, *pb.Attach) {}

func (o *ownerless) Spares() ([][]byte, []string) {
	o.minted++
	return [][]byte{{1}, {2}}, nil
}

func TestAPlayerWhoWaitsForItsWelcomeGetsSpares(t *testing.T) {
	for _, resumed := range []bool{true, false} {
		out := &ownerless{}
		peer := gateway.NewPlayerConn(protocol.Pass{Match: "m", Ticket: 1}, out, 0)
		for i := range 20 {
			peer.Receive(time.Duration(i)*25*time.Millisecond, protocol.Marshal(nil,
				&pb.Up{Hello: &pb.Hello{Version: protocol.Version, Session: 1, Resumed: resumed}, Ping: &pb.Ping{Id: uint32(i + 1)}}))
		}
		if out.minted != 1 {
			t.Errorf("resumed is %v: spares were minted %d times in half a second", resumed, out.minted)
		}
	}
}

// owned is the Driver of a peer whose zone is on a known node.
type owned struct{ ownerless }

func (*owned) Offset(string) (time.Duration, bool) { return 0, true }

func TestSparesComeWithTheWelcome(t *testing.T) {
	out := &owned{}
	peer := gateway.NewPlayerConn(protocol.Pass{Match: "m", Ticket: 1}, out, 0)
	peer.Receive(0, protocol.Marshal(nil, &pb.Up{Hello: &pb.Hello{Version: protocol.Version, Session: 1}}))
	peer.Attached(0, &pb.Attached{Welcome: &pb.Welcome{Spec: &pb.Spec{Match: "m"}, Epoch: 1}})
	if out.minted != 1 {
		t.Errorf("spares were minted %d times before the first ping", out.minted)
	}
}
