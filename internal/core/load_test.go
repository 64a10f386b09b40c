package core

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/cluster/capacity"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/testkit"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

type silentConn struct{}

func (silentConn) Send([]byte) {}
func (silentConn) Close()      {}

func TestAtMaxPeersOnlyAPlayerWhoComesBackGetsIn(t *testing.T) {
	n := startAlone(t)
	for i := range 10 {
		defer n.Gateway.Connect(protocol.Pass{Match: "m", Seat: game.Seat(i), Ticket: 1}, silentConn{}, nil).Gone()
	}
	for who, test := range map[string]struct {
		seat      game.Seat
		spare, in bool
	}{
		"a new player":                       {10, false, false},
		"a player with a spare token":        {10, true, true},
		"one whose last connection is there": {9, false, true},
		"a spectator with a spare token":     {game.Nobody, true, false},
	} {
		refusal := n.Load.admitPeer(protocol.Pass{Match: "m", Seat: test.seat, Ticket: 1}, test.spare)
		if (refusal == nil) != test.in || refusal != nil && !strings.Contains(refusal.Detail, "10 connections (--max-peers)") {
			t.Errorf("%s is told %v", who, refusal)
		}
	}
	testkit.Await(t, "the node to say so", func() bool { return n.cluster.Self().Limit == protocol.LimitPeers })
	if _, err := n.Matches.Create(t.Context(), "", api.Create{Settings: api.Settings{Game: "relay"}}); api.Code(err) != protocol.Full || api.LimitOf(err) != protocol.LimitPeers ||
		!strings.Contains(err.Error(), "node n has its limit of 10 connections") {
		t.Errorf("a new match is told %v", err)
	}
}

func TestANewMatchsSeatsCountAgainstMaxPeers(t *testing.T) {
	n := startAlone(t)
	create := func(id string, players int) error {
		// Seats that are taken are counted for longer than the test can last.
		seated := make([]*pb.Member, players)
		if refusal := n.Load.AdmitMatch(&pb.Create{Spec: &pb.Spec{Match: id}, Players: &pb.Roster{Members: seated}}); refusal != nil {
			return errors.New(refusal.LimitReached + ": " + refusal.Detail)
		}
		n.Load.Report(capacity.Usage{Key: id, Seats: players})
		return nil
	}
	if err := create("large", 12); err != nil {
		t.Errorf("an idle node says %v", err)
	}
	n.Load.Release("large")
	if err := errors.Join(create("a", 4), create("b", 4)); err != nil {
		t.Fatal(err)
	}
	const want = "max-peers: node n has or expects 8 of its 10 connections (--max-peers), and this would add 3"
	if err := create("c", 3); fmt.Sprint(err) != want {
		t.Errorf("one seat too many is told %v", err)
	}
	if err := create("c", 2); err != nil {
		t.Errorf("the last two seats are told %v", err)
	}
	if refusal := n.Load.AdmitMatch(&pb.Create{Spec: &pb.Spec{Match: "again", Previous: 1, MinPlayers: 4}}); refusal != nil {
		t.Errorf("a rematch is told %v", refusal)
	}
}

func TestABacklogRefusesPlayersWhateverOtherLimitIsReached(t *testing.T) {
	n := startAlone(t)
	for _, most := range []struct{ matches, peers int }{{10, 10}, {0, 10}, {10, 0}} {
		l := newLoad(n.Env, n.Gateway, Config{Cluster: n.cluster, MaxMatches: most.matches, MaxPeers: most.peers})
		l.host, l.backlogged = n.Host, true
		l.Report(capacity.Usage{Key: "m", Seats: 1})
		for who, refusal := range map[string]*pb.Refusal{"player": l.AdmitPlayer("m", 2), "match": l.AdmitMatch(&pb.Create{Spec: &pb.Spec{Match: "new"}})} {
			if protocol.LimitOf(refusal) != protocol.LimitBacklog {
				t.Errorf("with limits of %+v, a new %s is told %v", most, who, refusal)
			}
		}
		if l.admitPeer(protocol.Pass{Match: "m", Seat: game.Nobody}, false) == nil {
			t.Errorf("with limits of %+v, a spectator gets in", most)
		}
	}
}

func TestWhichOtherNodesRefuseAPlayerOfTheirZones(t *testing.T) {
	for _, test := range []struct {
		limit       protocol.Limit
		load, seats int
		want        protocol.Limit
	}{
		{"", 50, 500, ""},
		{protocol.LimitCPU, 61, 500, protocol.LimitCPU},
		{protocol.LimitCPU, 61, 8, ""},
		{protocol.LimitBacklog, 10, 20, protocol.LimitBacklog},
		{protocol.LimitMatches, 50, 500, ""},
		{protocol.LimitMatches, 61, 500, protocol.LimitCPU},
	} {
		got := refusesPlayers(membership.Member{Full: test.limit != "", Limit: test.limit, Load: test.load, Seats: test.seats})
		if protocol.LimitOf(got) != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}

func TestTheSeatsThatANewMatchCounts(t *testing.T) {
	for _, test := range []struct{ least, most, seated, want int }{{1, 16, 0, 1}, {0, 16, 0, 1}, {8, 16, 0, 8}, {2, 16, 5, 5}, {1, 64, 0, 64}, {1, 4096, 0, 1}} {
		c := &pb.Create{Spec: &pb.Spec{MinPlayers: uint32(test.least), MaxPlayers: uint32(test.most)}, Players: &pb.Roster{Members: make([]*pb.Member, test.seated)}}
		if got := seatsOf(c); got != test.want {
			t.Errorf("%+v: got %d", test, got)
		}
	}
}

func TestATokenNamesOtherFailureDomainsOfItsRegionFirst(t *testing.T) {
	members := []membership.Member{{Name: "full", Region: "west", Zone: "y", Full: true}, {Name: "abroad", Region: "east", Zone: "q"},
		{Name: "beside", Region: "west", Zone: "x"}, {Name: "apart", Region: "west", Zone: "y"}, {Name: "owner", Region: "west", Zone: "x"}}
	for i := range members {
		members[i].Status, members[i].UDP = membership.Ready, "192.0.2.1:1"
	}
	var names []string
	for _, m := range (&tokenIssuer{random: rand.New(rand.NewPCG(1, 1))}).gateways(members, "owner") {
		names = append(names, m.Name)
	}
	if got := fmt.Sprint(names); got != "[owner apart beside abroad full]" {
		t.Error(got)
	}
}
