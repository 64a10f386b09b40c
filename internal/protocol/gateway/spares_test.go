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

// A returning player may have spent its last token, and this node may close before the zone answers.
func TestAReturningPlayerGetsSparesForItsHello(t *testing.T) {
	hello := func(out gateway.Driver, refusal *pb.Refusal) *gateway.PlayerConn {
		peer := gateway.NewPlayerConn(protocol.Pass{Match: "m", Ticket: 1}, out, 0)
		if refusal != nil {
			peer.Refuse(0, refusal)
		}
		peer.Receive(0, protocol.Marshal(nil, &pb.Up{Hello: &pb.Hello{Version: protocol.Version, Session: 1, Resumed: true}, Ping: &pb.Ping{Id: 1}}))
		return peer
	}
	for clusterChanges, want := range map[bool]int{false: 1, true: 2} {
		out := &sparesReader{}
		peer := hello(out, nil)
		if out.received != 1 {
			t.Errorf("the answer to the Hello has spares %d times", out.received)
		}
		if clusterChanges {
			peer.Resupply(0, false)
		}
		peer.Attached(0, &pb.Attached{Welcome: &pb.Welcome{Spec: &pb.Spec{Match: "m"}, Epoch: 1}})
		if out.minted != want || out.received != want {
			t.Errorf("the cluster changes: %v; by the Welcome, spares were minted %d times, and sent %d", clusterChanges, out.minted, out.received)
		}
	}
	full := &sparesReader{}
	if hello(full, protocol.Refuse(protocol.Full, "no room")); full.minted != 0 {
		t.Error("a connection that was turned away got spares")
	}
	for _, reason := range []string{protocol.Removed, protocol.Replaced} {
		out := &sparesReader{}
		peer := hello(out, nil)
		peer.Attached(0, &pb.Attached{Id: out.attachID, Refusal: protocol.Refuse(reason, "")})
		peer.Resupply(time.Second, false)
		peer.Receive(2*time.Second, protocol.Marshal(nil, &pb.Up{Ping: &pb.Ping{Id: 2}}))
		if out.minted != 1 {
			t.Errorf("spares were minted %d times for a player who was %s", out.minted, reason)
		}
	}
}

func TestAPlayerWhoIsNeverLetInRunsOutOfSpares(t *testing.T) {
	pass, renewals := protocol.Pass{Match: "m", Ticket: 1}, 0
	var peer *gateway.PlayerConn
	for ; renewals < 100; renewals++ {
		out := &owned{}
		peer = gateway.NewPlayerConn(sure(protocol.ParsePass(pass.UserData())), out, 0)
		peer.Receive(0, protocol.Marshal(nil, &pb.Up{Hello: &pb.Hello{Version: protocol.Version, Session: 1, Resumed: true}}))
		if pass = peer.Pass(); out.minted == 0 {
			break
		}
	}
	peer.Attached(0, &pb.Attached{Welcome: &pb.Welcome{Spec: &pb.Spec{Match: "m"}, Epoch: 1}})
	if after := peer.Pass().Renewals; renewals != 4 || after != 0 {
		t.Errorf("a token was renewed %d times, and after a Welcome the count is %d", renewals, after)
	}
}

// A sparesReader counts the Spares that reach the player.
type sparesReader struct {
	owned
	stream   protocol.StreamReceiver
	received int
	attachID uint32
}

func (r *sparesReader) Attach(_ string, a *pb.Attach) { r.attachID = a.Id }

func (r *sparesReader) ToPlayer(payload []byte) {
	var down pb.Down
	sure(0, down.UnmarshalVT(payload))
	r.stream.Add(down.Offset, down.Data)
	for {
		message, ok, err := r.stream.Next()
		if !sure(ok, err) {
			return
		}
		var u pb.Update
		if sure(0, u.UnmarshalVT(message)); u.Notice.GetSpares() != nil {
			r.received++
		}
	}
}
