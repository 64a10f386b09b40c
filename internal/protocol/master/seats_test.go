package master_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// newPair is a waiting match of two seats, of which ann has the first.
func newPair(t *testing.T) *solo {
	return newSolo(t, api.Settings{MinPlayers: new(2), MaxPlayers: new(2), IdleTimeout: "1m"})
}

func TestSeatsAreReusedAndTicketsAreNot(t *testing.T) {
	s := newPair(t)
	bob, _, _ := s.Players.Join(0, &pb.Member{Player: "bob"})
	again, _, _ := s.Players.Join(0, &pb.Member{Player: "bob"})
	if _, _, refusal := s.Players.Join(0, &pb.Member{Player: "cy"}); again != bob || refusal.GetReason() != protocol.Full {
		t.Errorf("asking again gives %v, and a third player gets %v", again, refusal)
	}
	s.Players.Kick(0, master.Kick{Player: "ann"})
	if cy, _, _ := s.Players.Join(0, &pb.Member{Player: "cy"}); cy.GetSeat() != 0 || cy.GetTicket() != 3 {
		t.Errorf("the next player gets %v", cy)
	}
}

func TestAJoinOrAKickHoldsOnlyOnceTheJournalHasIt(t *testing.T) {
	s := newPair(t)
	_, known, _ := s.Players.Join(0, &pb.Member{Player: "ann"})
	_, joined, _ := s.Players.Join(0, &pb.Member{Player: "bob"})
	kicked, _ := s.Players.Kick(0, master.Kick{Player: "ann"})
	repeated, refusal := s.Players.Kick(0, master.Kick{Player: "ann"})
	if !s.Written(known) || s.Written(joined) || s.Written(kicked) || s.Written(repeated) || refusal != nil {
		t.Fatalf("before the record the marks are %d, %d, %d and %d, and the repeated kick gets %v", known, joined, kicked, repeated, refusal)
	}
	s.advance(0)
	if stored := s.state().Roster.Members; !s.Written(joined) || !s.Written(repeated) || len(stored) != 1 || stored[0].Player != "bob" {
		t.Errorf("after the record the journal has %v", stored)
	}
	if _, refusal := s.Players.Kick(0, master.Kick{Player: "ann"}); refusal.GetReason() != protocol.NotFound {
		t.Errorf("a kick that is final, repeated, gets %v", refusal)
	}
	s.HandOver()
	if _, _, refusal := s.Players.Join(0, &pb.Member{Player: "cy"}); refusal != master.Moving {
		t.Errorf("during a handover a join gets %v", refusal)
	}
}

func TestAPlayerWhoIsKickedBeforeTheStartIsToldWhy(t *testing.T) {
	s := newPair(t)
	s.Players.Kick(0, master.Kick{Player: "ann", Reason: "rude"})
	s.advance(0)
	if reply, _ := s.Uplink(0, &pb.Uplink{Ticket: 1, Session: 1}); reply.GetRefusal().GetDetail() != "rude" {
		t.Error(reply)
	}
}

func TestAnUnknownTicketIsRefusedOnlyByAZoneThatCanStillWrite(t *testing.T) {
	s := newPair(t)
	s.advance(0)
	s.Players.Join(0, &pb.Member{Player: "bob"}) // which is not final, so a successor may have given the same ticket to another
	for _, ticket := range []uint32{2, 3} {
		if reply := s.Attach(0, &pb.Attach{Seat: 1, Ticket: ticket, Hello: &pb.Hello{Session: 1}}); reply != nil {
			t.Errorf("ticket %d is told %v", ticket, reply)
		}
	}
	s.advance(0)
	if reply := s.Attach(0, &pb.Attach{Seat: 1, Ticket: 3, Hello: &pb.Hello{Session: 1}}); reply.GetRefusal().GetReason() != protocol.Removed {
		t.Errorf("after another record, it is told %v", reply)
	}
}

func TestTheStartWaitsForClocksAndLeadsByTheAverageLag(t *testing.T) {
	s := newPair(t)
	s.Players.Join(0, &pb.Member{Player: "bob"})
	s.advance(0)
	ping := func(seat uint32, rtt time.Duration, synchronized bool) {
		s.Attach(0, &pb.Attach{Seat: seat, Ticket: seat + 1, Hello: &pb.Hello{Session: 1}})
		s.Uplink(0, &pb.Uplink{Seat: seat, Ticket: seat + 1, Session: 1, Rtt: protocol.Span(rtt), Synchronized: synchronized})
	}
	ping(0, 20*time.Millisecond, true)
	ping(1, 100*time.Millisecond, false)
	early := s.Review(0)
	ping(1, 100*time.Millisecond, true)
	if v := s.Review(0); early.CanStart || !v.CanStart || v.Lead != 30*time.Millisecond {
		t.Errorf("first %+v, then %+v", early, v)
	}
}

func TestAMatchIsIdleOnlyWithoutMembersOrUse(t *testing.T) {
	s := newPair(t)
	s.Attach(100*time.Second, &pb.Attach{Ticket: 1, Hello: &pb.Hello{Session: 1}})
	seated := s.Review(2 * time.Minute)
	s.Review(161 * time.Second)
	s.Command(170*time.Second, master.Key{}, nil)
	if used, left := s.Review(200*time.Second), s.Review(231*time.Second); seated.Idle || used.Idle || !left.Idle {
		t.Errorf("seated %+v, used %+v, left alone %+v", seated, used, left)
	}
}

func TestTheSeatHoldAndTheIdleTimeout(t *testing.T) {
	for after, over := range map[time.Duration]bool{time.Minute: false, time.Minute + 1: true} {
		silent, empty := newPair(t), newPair(t)
		silent.Review(after)
		empty.Players.Kick(0, master.Kick{Player: "ann"})
		if lapsed, idle := len(silent.State.Roster.Members) == 0, empty.Review(after).Idle; lapsed != over || idle != over {
			t.Errorf("after %v: the seat has lapsed is %t, the match is idle is %t", after, lapsed, idle)
		}
	}
}

func TestAMatchThatCanRememberNoMoreKicksIsClosedToQuickPlay(t *testing.T) {
	s := newPair(t)
	s.State.Spec.Public = true
	joinAndKick := func(want *pb.Member) *pb.Refusal {
		_, _, refusal := s.Players.Join(0, want)
		if refusal == nil {
			_, refusal = s.Players.Kick(0, master.Kick{Player: want.Player})
		}
		return refusal
	}
	for i := range 1024 {
		if refusal := joinAndKick(&pb.Member{Player: fmt.Sprint(i), QuickPlay: true}); refusal != nil {
			t.Fatalf("after %d kicks a newcomer gets %v", i, refusal)
		}
	}
	if _, _, refusal := s.Players.Join(0, &pb.Member{Player: "new", QuickPlay: true}); refusal == nil {
		t.Error("quick play seats a player whose kick would be forgotten")
	}
	if refusal := joinAndKick(&pb.Member{Player: "new"}); refusal != nil || len(s.State.Roster.Kicked) != 1024 {
		t.Errorf("a join by id gets %v, and %d kicks are remembered", refusal, len(s.State.Roster.Kicked))
	}
}
