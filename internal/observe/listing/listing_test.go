package listing

import (
	"fmt"
	"slices"
	"testing"
	"time"

	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// running describes a zone whose players are all connected.
func running(id string, players ...string) *pb.Description {
	d := &pb.Description{Spec: &pb.Spec{Match: id, Game: "g", Tick: 40_000, MaxPlayers: 8}, Status: &pb.Status{Phase: pb.Phase_PHASE_RUNNING},
		Node: "n@0000000000000001", Epoch: 1, Shown: 103, Sealed: 101, Final: 100, Roster: new(pb.Roster)}
	for seat, name := range players {
		d.Roster.Members, d.Connected = append(d.Roster.Members, &pb.Member{Seat: uint32(seat), Player: name}), append(d.Connected, uint32(seat))
	}
	return d
}

func (t *Table) add(d *pb.Description, s Sample) *Row {
	r := new(Row)
	r.Begin(0, d)
	t.Add(r)
	if report := r.Put(0, d, s); report != nil {
		t.Hear(0, report)
	}
	return r
}

func ids(l *pb.Listed) (all []string) {
	for _, m := range l.Page {
		all = append(all, m.Spec.Match)
	}
	return all
}

func TestSearch(t *testing.T) {
	var table Table
	labelled := running("duel-1", "Ada Lovelace")
	labelled.Spec.Labels = []*pb.Label{{Name: "map", Value: "Dust"}}
	table.add(labelled, Sample{})
	table.add(running("duel-2", "Grace", "Ian Ångström"), Sample{})
	table.add(running("my-duel", "dusty"), Sample{})
	for text, want := range map[string][]string{"DUEL": {"duel-1", "duel-2"}, "love": {"duel-1"}, "dust": {"duel-1", "my-duel"}, "map=d": {"duel-1"}, "uel": nil, "åNGSTRÖM": {"duel-2"}, "grace!": nil} {
		if got := ids(table.Search(0, &pb.ListQuery{Search: text, Limit: 9}, 1<<20)); !slices.Equal(got, want) {
			t.Errorf("%q finds %v, want %v", text, got, want)
		}
	}
	if l := table.Search(0, &pb.ListQuery{After: "duel-1", Limit: 9}, 1); !slices.Equal(ids(l), []string{"duel-2"}) || !l.More || l.Passed != 3 {
		t.Errorf("a page without room is %v", l)
	}
}

func TestTheWorstComesFirstAndTroublePasses(t *testing.T) {
	var table Table
	paused, behind, absent := running("paused"), running("journal"), running("disconnected", "a", "b")
	paused.Status.Phase, behind.Sealed, absent.Connected = pb.Phase_PHASE_PAUSED, 200, nil
	table.add(running("stuck"), Sample{})
	const now = 4 * time.Second
	for _, d := range []*pb.Description{paused, behind, absent} {
		table.add(d, Sample{}).Put(now, d, Sample{})
	}
	rows := map[string]*Row{}
	samples := map[string]Sample{"": {Ticks: 100, Overruns: 2, Actions: 100, Late: 2, RTT: 150 * time.Millisecond}, "desync": {Desyncs: 1},
		"overrun": {Ticks: 100, Overruns: 6}, "dropped": {Actions: 100, Dropped: 1}, "slow": {RTT: time.Minute}, "late": {Actions: 100, Late: 100}}
	for id, s := range samples {
		rows[id] = table.add(running(id), Sample{})
		rows[id].Put(now, running(id), s)
	}
	worst := table.Search(now, &pb.ListQuery{ByTrouble: true, Limit: 99}, 1<<20)
	if want := []string{"stuck", "paused", "desync", "journal", "overrun", "dropped", "slow", "late", "disconnected", ""}; !slices.Equal(ids(worst), want) {
		t.Errorf("got %q, want %q", ids(worst), want)
	}
	for _, m := range worst.Page {
		if m.Trouble.GetCause() != m.Spec.Match || (m.Connected == nil) != (m.Spec.Match == "stuck") {
			t.Errorf("%s has %v, and %v connected", m.Spec.Match, m.Trouble, m.Connected)
		}
	}
	for later := now; later <= now+2*window+time.Second; later += time.Second {
		rows["dropped"].Put(later, running("dropped"), samples["dropped"])
	}
	if got := rows["dropped"].trouble; got != nil {
		t.Errorf("one dropped action is still trouble: %v", got)
	}
}

func TestAMatchOfManyZones(t *testing.T) {
	var table Table
	main := running("m")
	main.Spec.Zone, main.Spec.Zones = "main", []*pb.Zone{{Name: "main"}, {Name: "east"}, {Name: "west"}}
	main.Census = &pb.Roster{Members: []*pb.Member{{Player: "ada", Visitor: 1, Zone: "east"}, {Player: "bob", Visitor: 2, Zone: "west"}}}
	row, east := table.add(main, Sample{}), running("m")
	east.Spec.Zone = "east"
	table.add(east, Sample{})
	if c := table.Count(); c.Matches != 1 || c.Zones != 2 || c.Versions[0].Matches != 1 {
		t.Errorf("the counts are %v", c)
	}
	listed := func(now time.Duration) *pb.ListedMatch {
		row.Put(now, main, Sample{})
		return table.Search(now, &pb.ListQuery{Limit: 9}, 1<<20).Page[0]
	}
	hear := func(now time.Duration, zone string, epoch uint32, players ...*pb.ListedPlayer) {
		table.Hear(now, &pb.ZoneReport{Match: "m", Zone: zone, Epoch: epoch, Players: players})
	}
	hear(0, "east", 1, &pb.ListedPlayer{Visitor: 1, Connected: true})
	if m := listed(0); m.Connected != nil || m.Trouble != nil {
		t.Errorf("before one zone has reported: %v", m)
	}
	hear(0, "west", 2, &pb.ListedPlayer{Visitor: 2, Connected: true}, &pb.ListedPlayer{Visitor: 1, Visit: 1, Seat: 1})
	hear(0, "east", 1, &pb.ListedPlayer{Visitor: 1, Connected: true}) // from before the crossing
	hear(0, "west", 1, &pb.ListedPlayer{Visitor: 2})                  // from a deposed owner
	if m := listed(0); m.GetConnected() != 2 || m.Players[0].Zone != "west" || m.Players[0].Seat != 1 {
		t.Errorf("as a player crosses a border: %v", m)
	}
	hear(0, "west", 2, &pb.ListedPlayer{Visitor: 2, Connected: true}, &pb.ListedPlayer{Visitor: 1, Visit: 1, Seat: 1})
	if m := listed(0); m.GetConnected() != 1 || m.Trouble.GetCause() != "disconnected" {
		t.Errorf("after it has failed to connect there: %v", m)
	}
	hear(5*time.Second, "main", 1)
	hear(5*time.Second, "east", 1)
	if m := listed(5 * time.Second); m.Connected != nil || m.Trouble.GetDetail() != "zone west: no report for 5 s" {
		t.Errorf("with a silent zone: %v", m)
	}
}

func TestAMatchOnADeadNodeIsNotRunning(t *testing.T) {
	zones, dead := []*pb.Description{running("m", "ada")}, func(string) bool { return false }
	if l := Hearsay(&pb.ListQuery{Phase: pb.Phase_PHASE_RUNNING, Limit: 9}, zones, dead, 1<<20); len(l.Page) > 0 {
		t.Errorf("it is listed as running: %v", l)
	}
	m := Hearsay(&pb.ListQuery{Limit: 9}, zones, dead, 1<<20).Page[0]
	if m.Status.Phase != pb.Phase_PHASE_PAUSED || m.Trouble.Score != 100 || !m.Unmeasured || m.Connected != nil {
		t.Errorf("got %v", m)
	}
}

// BenchmarkSearch is one node's work, if it has all of 10,000 matches of 16 players.
func BenchmarkSearch(b *testing.B) {
	var table Table
	for i := range 10_000 {
		var players []string
		for seat := range 16 {
			players = append(players, fmt.Sprintf("Player %d of %d", seat, i))
		}
		table.add(running(fmt.Sprint("match-", i), players...), Sample{RTT: time.Duration(i) * 50 * time.Microsecond})
	}
	for b.Loop() {
		if l := table.Search(0, &pb.ListQuery{Search: "15 of 9", ByTrouble: true, Limit: 51}, 1<<20); l.Passed != 1111 {
			b.Fatal(l.Passed)
		}
	}
}
