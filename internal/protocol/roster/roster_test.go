package roster_test

import (
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/protocol/roster"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func newRoster() *roster.Roster {
	return roster.New(&pb.Spec{MinPlayers: 2, MaxPlayers: 2, IdleTimeout: time.Minute.Microseconds()}, &pb.Roster{}, 0)
}

func TestSeatsAreReusedAndTicketsAreNot(t *testing.T) {
	r := newRoster()
	ann, _ := r.Reserve(&pb.Member{Player: "ann"})
	r.Reserve(&pb.Member{Player: "bob"})
	again, _ := r.Reserve(&pb.Member{Player: "ann"})
	if _, refusal := r.Reserve(&pb.Member{Player: "cy"}); again != ann || refusal.GetReason() != protocol.Full {
		t.Errorf("asking again gives %v, and a third player gets %v", again, refusal)
	}
	r.Kick("ann")
	if cy, _ := r.Reserve(&pb.Member{Player: "cy"}); cy.GetSeat() != 0 || cy.GetTicket() != 3 {
		t.Errorf("the next player gets %v", cy)
	}
}

func TestTheStartWaitsForClocksAndLeadsByTheAverageLag(t *testing.T) {
	r := newRoster()
	both := []master.Presence{{Connected: true, Synchronized: true, OneWay: 10 * time.Millisecond}, {Connected: true, OneWay: 50 * time.Millisecond}}
	early := r.Review(0, both)
	both[1].Synchronized = true
	if v := r.Review(0, both); early.CanStart || !v.CanStart || v.Lead != 30*time.Millisecond {
		t.Errorf("first %+v, then %+v", early, v)
	}
}

func TestAMatchIsIdleOnlyWithoutMembersOrUse(t *testing.T) {
	r := newRoster()
	r.Reserve(&pb.Member{Player: "ann"})
	seated := r.Review(2*time.Minute, nil)
	r.Review(150*time.Second, []master.Presence{{Ticket: 1, Silent: protocol.SeatHold + 1}})
	r.Touch(170 * time.Second)
	if used, left := r.Review(200*time.Second, nil), r.Review(231*time.Second, nil); seated.Idle || used.Idle || !left.Idle {
		t.Errorf("seated %+v, used %+v, left alone %+v", seated, used, left)
	}
}
