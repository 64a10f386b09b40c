package node

import (
	"context"
	"encoding/json"
	"sync"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	"github.com/tickmesh/tickmesh/internal/testkit"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// withSilentNode returns a node that has heard another once, and what makes that one heard again.
func withSilentNode(t *testing.T) (*service, func()) {
	s := &service{Node: startAlone(t)}
	other := membership.Member{Name: "other", Status: membership.Ready, Games: map[string][]string{"rare": {"1"}}}
	beat := append([]byte{1}, sure(json.Marshal(map[string]any{"from": other.Address(), "beat": map[string]any{"member": other}}))...)
	conn := sure(s.store.Dial())
	speak := func() { _ = conn.Publish("tickmesh.node.all", beat) } // the waits would show a failure
	if err := s.store.Conn().FlushTimeout(time.Minute); err != nil {
		t.Fatal(err)
	}
	speak()
	testkit.Await(t, "its silence to be noticed", func() bool { return len(s.cluster.Lost()) == 1 })
	return s, speak
}

func TestASilentNodeIsNotAnUnknownOne(t *testing.T) {
	s, _ := withSilentNode(t)
	for name, want := range map[string][3]string{"other": {"", "unavailable", "unavailable"}, "none": {"not_found", "not_found", "invalid"}} {
		_, drain := s.drainNode(t.Context(), "", api.Drain{Node: name})
		_, create := s.place(t.Context(), &pb.Create{Spec: &pb.Spec{Match: "m", Game: map[string]string{"other": "rare"}[name]}})
		if got := [3]string{api.Code(s.checkVia(t.Context(), name)), api.Code(drain), api.Code(create)}; got != want {
			t.Errorf("%s: via, a drain and a match of its game give %q", name, got)
		}
	}
}

func TestADrainWaitsAMomentForASilentNode(t *testing.T) {
	s, speak := withSilentNode(t)
	began := time.Now()
	if !s.alone(t.Context()) || time.Since(began) < 2*time.Second {
		t.Errorf("one that stays silent is waited for %v", time.Since(began))
	}
	var speaking sync.WaitGroup
	defer speaking.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	speaking.Go(func() {
		for retry.Sleep(ctx, 50*time.Millisecond) {
			speak()
		}
	})
	if began = time.Now(); s.alone(ctx) && time.Since(began) < appealFor {
		t.Error("one that comes back is not waited for")
	}
}

func TestAKickWhoseAnswerIsLostHasWorked(t *testing.T) {
	s, seated := &service{Node: startAlone(t)}, true
	sure(s.env.System.Root.SpawnNamed(actor.PropsFromFunc(func(c actor.Context) {
		switch call, ok := c.Message().(*pb.Call); {
		case !ok:
		case call.GetGet():
			c.Respond(&pb.Answer{Match: &pb.Description{Spec: &pb.Spec{Match: "m"}}})
		case seated:
			seated = false
		default:
			c.Respond(&pb.Answer{Refusal: protocol.Refuse(protocol.NotFound, "no such player")})
		}
	}), actors.MatchPID(s.env.Self, "m").Id))
	s.cluster.Own(cluster.Listing{Match: "m", Epoch: 1})
	if m, err := s.kick(t.Context(), "", api.Kick{ID: "m", Player: "ann"}); err != nil || m.ID != "m" {
		t.Errorf("got %+v, %v", m, err)
	}
}
