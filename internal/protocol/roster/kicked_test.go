package roster

import (
	"fmt"
	"testing"

	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func TestAMatchThatCanRememberNoMoreKicksIsClosedToQuickPlay(t *testing.T) {
	r := New(&pb.Spec{Public: true, MaxPlayers: 2}, new(pb.Roster), 0)
	for i := range 1024 {
		name := fmt.Sprint(i)
		if _, refusal := r.Reserve(&pb.Member{Player: name, QuickPlay: true}); refusal != nil || !r.Kick(name) {
			t.Fatalf("after %d kicks a newcomer gets %v", i, refusal)
		}
	}
	if _, refusal := r.Reserve(&pb.Member{Player: "new", QuickPlay: true}); refusal == nil {
		t.Error("quick play seats a player whose kick would be forgotten")
	}
	if _, refusal := r.Reserve(&pb.Member{Player: "new"}); refusal != nil || !r.Kick("new") || len(r.State().Kicked) != 1024 {
		t.Errorf("a join by id gets %v, and %d kicks are remembered", refusal, len(r.State().Kicked))
	}
}
