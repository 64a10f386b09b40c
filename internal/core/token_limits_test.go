package core

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/transport/netcode"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func TestATokenNamesTheBestFiveNodes(t *testing.T) {
	var members []membership.Member
	for i := range 7 {
		members = append(members, membership.Member{Name: fmt.Sprint(i), UDP: "127.0.0.1:1", Status: membership.Ready, Full: i == 0})
	}
	members[1].Status = membership.Draining
	var names []string
	for _, m := range (&tokenIssuer{random: rand.New(rand.NewPCG(1, 2))}).gateways(members, "6") {
		names = append(names, m.Name)
	}
	slices.Sort(names[1:])
	if strings.Join(names, " ") != "6 2 3 4 5" {
		t.Errorf("it names %v", names)
	}
}

func TestPlayersAreMovedOnlyToANodeWithRoomAndAnAddressOfItsOwn(t *testing.T) {
	self := membership.Member{UDP: "192.0.2.1:1", WebSocket: "wss://a/play"}
	for name, c := range map[string]struct {
		change         func(*membership.Member)
		udp, websocket bool
	}{
		"as it should be":          {func(*membership.Member) {}, true, true},
		"full":                     {func(m *membership.Member) { m.Full = true }, false, false},
		"draining":                 {func(m *membership.Member) { m.Status = membership.Draining }, false, false},
		"behind one load balancer": {func(m *membership.Member) { m.UDP = self.UDP }, false, true},
		"behind one proxy":         {func(m *membership.Member) { m.WebSocket = self.WebSocket }, true, false},
	} {
		other := membership.Member{Status: membership.Ready, UDP: "192.0.2.2:1", WebSocket: "wss://b/play"}
		c.change(&other)
		if udp, websocket := accepts(self, other, false), accepts(self, other, true); udp != c.udp || websocket != c.websocket {
			t.Errorf("%s: it accepts UDP: %v, and WebSockets: %v", name, udp, websocket)
		}
	}
}

func TestTheLivesOfTokens(t *testing.T) {
	n := startAlone(t)
	life := func(token []byte) time.Duration {
		parsed := sure(netcode.ParseToken(append(token, make([]byte, netcode.TokenSize-len(token))...)))
		if parsed.Timeout != 20*time.Second {
			t.Errorf("its connection bears %v of silence", parsed.Timeout)
		}
		return parsed.Expires.Sub(parsed.Created)
	}
	seat := sure(n.Seats.tokens.seat(&pb.Description{Spec: &pb.Spec{Match: "m"}}, protocol.Pass{}, ""))
	spares, _ := n.Seats.tokens.Spares(protocol.Pass{Match: "m"}, "", false)
	if first, spare := life(seat.Token), life(spares[0]); first != time.Minute || spare != 10*time.Minute {
		t.Errorf("a token lives %v, and a spare %v", first, spare)
	}
}

func TestViaWaitsAMomentForANodeThatSeemsToBeStarting(t *testing.T) {
	members := sure(cluster.Join(cluster.Config{Name: "n", Self: membership.Member{UDP: "127.0.0.1:1"}}))
	defer members.Leave()
	// Gossip's goroutines stay outside the bubble, in which only the wait takes time.
	for readyAfter, want := range map[time.Duration]time.Duration{0: 0, time.Second - 1: time.Second, time.Minute: 2*time.Second + askAgain} {
		status := func(status membership.Status) { members.Update(func(m *membership.Member) { m.Status = status }) }
		status(membership.Starting)
		synctest.Test(t, func(t *testing.T) {
			if readyAfter == 0 {
				status(membership.Ready)
			} else {
				defer time.AfterFunc(readyAfter, func() { status(membership.Ready) }).Stop()
			}
			s := &Seats{clock: scheduler.NewReal(), cluster: members}
			began := time.Now()
			if err := s.checkVia(t.Context(), "n"); err != nil || time.Since(began) != want {
				t.Errorf("for one that is ready after %v: %v, after %v", readyAfter, err, time.Since(began))
			}
		})
	}
}
