package core

import (
	"bytes"
	"encoding/json"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/testkit"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// withSilentNode returns a node that has heard another once, and what makes that one heard again.
func withSilentNode(t *testing.T) (testNode, func()) {
	s := startAlone(t)
	other := membership.Member{Name: "other", Status: membership.Ready, Games: map[string][]string{"rare": {"1"}, "relay": {relay.Game.Version}}}
	beat := append([]byte{1}, sure(json.Marshal(map[string]any{"from": other.Address(), "beat": map[string]any{"member": other}}))...)
	conn := testkit.DialNATS(t, s.url)
	speak := func() { _ = conn.Publish("tickmesh.node.all", beat) } // the waits would show a failure
	speak()
	testkit.Await(t, "its silence to be noticed", func() bool { return len(s.cluster.Lost()) == 1 })
	return s, speak
}

func TestASilentNodeIsNotAnUnknownOne(t *testing.T) {
	s, _ := withSilentNode(t)
	for name, want := range map[string][3]string{"other": {"", "unavailable", "unavailable"}, "none": {"not_found", "not_found", "invalid"}} {
		_, drain := s.Admin.Drain(t.Context(), "", api.Drain{Node: name})
		_, create := s.Matches.place(t.Context(), &pb.Create{Spec: &pb.Spec{Match: "m", Game: map[string]string{"other": "rare"}[name]}})
		if got := [3]string{api.Code(s.Seats.checkVia(t.Context(), name)), api.Code(drain), api.Code(create)}; got != want {
			t.Errorf("%s: via, a drain and a match of its game give %q", name, got)
		}
	}
}

// drainWithMatch begins the drain of a node that has a match, and whose only company has fallen silent.
func drainWithMatch(t *testing.T, s testNode) {
	testkit.Await(t, "a match", func() bool {
		_, err := s.Matches.Create(t.Context(), "", api.Create{ID: "m", Settings: api.Settings{Game: "relay"}})
		return err == nil
	})
	s.Drain()
}

func TestADrainWaitsAMomentForASilentNode(t *testing.T) {
	s, _ := withSilentNode(t)
	began := time.Now()
	drainWithMatch(t, s)
	<-s.drained
	if waited := time.Since(began); waited < 2*time.Second || s.Host.Len() > 0 {
		t.Errorf("it is waited for %v, and %d matches are left", waited, s.Host.Len())
	}
}

// The other node is heard again during the drain, and is offered the match.
func TestADrainNoticesANodeThatComesBack(t *testing.T) {
	s, speak := withSilentNode(t)
	offers := sure(testkit.DialNATS(t, s.url).SubscribeSync("tickmesh.node.actor.0000000000000000"))
	drainWithMatch(t, s)
	testkit.Await(t, "an offer", func() bool {
		speak()
		m, err := offers.NextMsg(50 * time.Millisecond)
		return err == nil && bytes.Contains(m.Data, []byte("Adopt"))
	})
}

func TestAKickWhoseAnswerIsLostHasWorked(t *testing.T) {
	s, seated := startAlone(t), true
	sure(s.Env.System.Root.SpawnNamed(actor.PropsFromFunc(func(c actor.Context) {
		switch call, ok := c.Message().(*pb.Call); {
		case !ok:
		case call.GetGet():
			c.Respond(&pb.Answer{Match: &pb.Description{Spec: &pb.Spec{Match: "m"}}})
		case seated:
			seated = false
		default:
			c.Respond(&pb.Answer{Refusal: protocol.Refuse(protocol.NotFound, "no such player")})
		}
	}), actors.MatchPID(s.Env.Self, "m").Id))
	s.cluster.Own(cluster.Listing{Match: "m", Epoch: 1})
	if m, err := s.Matches.Kick(t.Context(), "", api.Kick{ID: "m", Player: "ann"}); err != nil || m.ID != "m" {
		t.Errorf("got %+v, %v", m, err)
	}
}

func TestAClusterWithNoNodeInServiceIsNotFull(t *testing.T) {
	s := startAlone(t)
	testkit.Await(t, "matches to be placed", s.Matches.placing.Load)
	s.cluster.Update(setDraining)
	if _, err := s.Matches.place(t.Context(), &pb.Create{Spec: &pb.Spec{Match: "m", Game: "relay"}}); api.Code(err) != protocol.Unavailable {
		t.Errorf("got %v", err)
	}
}
