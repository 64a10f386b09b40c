package master_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// A doorman is relay with rules of admission, and a function for the rest of each step.
type doorman struct {
	game.State
	step func(*game.Step)
}

func (d doorman) Step(s *game.Step) {
	d.State.Step(s)
	if d.step != nil {
		d.step(s)
	}
}

func (doorman) Admit(j game.Join, seated []game.Join) error {
	switch j.Player {
	case "bomb":
		panic("boom")
	case "bore":
		return errors.New("x" + strings.Repeat("é", game.MaxReason))
	}
	for _, o := range seated {
		if len(j.Data) == 1 && string(o.Data) == string(j.Data) {
			return errors.New("taken")
		}
	}
	return nil
}

func newDoor(s api.Settings, step func(*game.Step)) *master.Master {
	g := game.Game{Name: "door", New: func(s game.Setup) (game.State, error) { return doorman{sure(relay.Game.New(s)), step}, nil }}
	s.Game, s.Mode = g.Name, "bucket"
	spec := sure(s.Spec())
	request, _ := s.Canonical()
	if err := api.FitGame(g, spec, request); err != nil {
		panic(err)
	}
	m := master.New(sure(master.ReadState(protocol.Games{g}, [][]byte{sure(master.FirstRecord(g, spec, new(pb.Roster)))})), "node", 1, 0)
	m.Start(0)
	return m
}

func TestAPartyGetsAllItsSeatsOrNone(t *testing.T) {
	for _, zones := range [][]api.Zone{nil, {{Name: "hall", Entrance: new(true)}}} {
		m := newDoor(api.Settings{MaxPlayers: new(4), Zones: zones}, nil)
		m.Players.Kick(0, master.Kick{Player: "eve", Ban: true})
		for _, c := range []struct {
			party, refusal string // each member's name, team and data
			players        int
		}{
			{"ann/red/a bob/blue/b", " ", 2},
			{"ann/red/a bob/blue/b", " ", 2},
			{"cy/red/c dan/blue/c", "refused dan", 2},
			{"cy/red/c eve/blue/e", "banned eve", 2},
			{"cy/red/c dan/red/d", "full dan", 2},
			{"cy/red/c dan/blue/d fay/green/f", "full fay", 2},
			{"ann/red/a cy/red/c cy/red/c dan/blue/d", " ", 4},
		} {
			party := &pb.Party{TeamSize: 2}
			for text := range strings.FieldsSeq(c.party) {
				f := strings.Split(text, "/")
				party.Members = append(party.Members, &pb.Member{Player: f[0], Team: f[1], Data: []byte(f[2])})
			}
			_, r := m.Players.Hold(0, party)
			if players := m.State.Players(); r.GetReason()+" "+r.GetPlayer() != c.refusal || len(players.Members) != c.players || int(players.LastTicket) != c.players {
				t.Errorf("with the zones %v, %s gets %v, and the players are %v", zones, c.party, r, players)
			}
		}
	}
}

func TestBackfillDoesNotBringBackAKickedPlayer(t *testing.T) {
	m := newDoor(api.Settings{}, nil)
	m.State.Spec.Pool = 1
	ann := &pb.Member{Player: "ann", Team: "1"}
	m.Players.Join(0, ann)
	m.Players.Kick(0, master.Kick{Player: "ann"})
	_, backfill := m.Players.Hold(0, &pb.Party{Members: []*pb.Member{ann}})
	if _, _, byID := m.Players.Join(0, ann); backfill.GetPlayer() != "ann" || byID != nil {
		t.Errorf("backfill gets %v, and a join by id %v", backfill, byID)
	}
}

func TestAPlayerWhoseSeatHasLapsedDoesNotJoinAQueuesMatchWithoutATeam(t *testing.T) {
	m := newDoor(api.Settings{}, nil)
	m.State.Spec.Pool = 1
	m.Players.Hold(0, &pb.Party{Members: []*pb.Member{{Player: "ann", Team: "2"}}})
	if held, _, r := m.Players.Join(0, &pb.Member{Player: "ann"}); r != nil || held.Team != "2" {
		t.Fatalf("in time she gets %v, %v", held, r)
	}
	late := protocol.SeatHold + time.Second
	m.Review(late)
	if seat, _, r := m.Players.Join(late, &pb.Member{Player: "ann"}); r.GetReason() != protocol.NotFound || !strings.HasPrefix(r.Detail, "player: ") {
		t.Errorf("too late she gets %v, %v", seat, r)
	}
}

func TestAGameThatMisbehavesAtTheDoor(t *testing.T) {
	m := newDoor(api.Settings{}, nil)
	if _, _, r := m.Players.Join(0, &pb.Member{Player: "bore"}); len(r.GetDetail()) != game.MaxReason-1 || !utf8.ValidString(r.Detail) {
		t.Errorf("a long reason becomes %v", r)
	}
	if _, _, r := m.Players.Join(0, &pb.Member{Player: "bomb"}); r.GetReason() != protocol.Ended || m.State.Ending.GetReason() != protocol.EndPanic {
		t.Errorf("a panic gives %v, and the ending %v", r, m.State.Ending)
	}
	m = newDoor(api.Settings{}, func(s *game.Step) {
		s.Remove(game.Removal{Seat: 7, Ban: true}) // nobody's
		s.Admission = game.Admission(s.Tick)
	})
	m.Advance(time.Second)
	if e := m.State.Ending; !strings.Contains(e.GetDetail(), "in tick 4, the game set Admission to 4") || len(m.State.Roster.Banned) > 0 {
		t.Errorf("the ending is %v, with the roster %v", e, m.State.Roster)
	}
}

func TestTheLimitOfBans(t *testing.T) {
	m := newDoor(api.Settings{}, func(s *game.Step) { s.Remove(game.Removal{Ban: true}) })
	for i := range protocol.MaxBans {
		if _, r := m.Players.Kick(0, master.Kick{Player: fmt.Sprint(i), Ban: true}); r != nil {
			t.Fatal(r)
		}
	}
	_, repeated := m.Players.Kick(0, master.Kick{Player: "0", Ban: true})
	if _, r := m.Players.Kick(0, master.Kick{Player: "more", Ban: true}); repeated != nil || r.GetReason() != protocol.Full || protocol.LimitOf(r) != protocol.LimitBans || !strings.HasPrefix(r.Detail, "ban: ") {
		t.Errorf("a repeat gets %v, and one more %v", repeated, r)
	}
	m.Players.Join(0, &pb.Member{Player: "ann"})
	m.Record(0)
	m.Stored()
	m.Attach(0, &pb.Attach{Ticket: 1, Hello: &pb.Hello{Session: 1}})
	m.Advance(time.Second)
	if r := m.State.Roster; len(r.Banned) != protocol.MaxBans || !protocol.IsBanned(r, "ann") || protocol.IsBanned(r, "0") {
		t.Errorf("after the game's ban there are %d, with ann: %t", len(r.Banned), protocol.IsBanned(r, "ann"))
	}
	encoded, _ := m.Record(time.Second)
	if r := new(pb.Record); r.UnmarshalVT(encoded) != nil || r.Version == protocol.Version {
		t.Error("a node that knows nothing of bans could take the match over")
	}
}

func TestTheOldestReasonsAreForgotten(t *testing.T) {
	m := newDoor(api.Settings{}, nil)
	reason := strings.Repeat("x", game.MaxReason)
	for range 63 {
		m.Players.Join(0, &pb.Member{Player: "ann"})
		m.Players.Kick(0, master.Kick{Player: "ann", Reason: reason})
	}
	m.Record(0)
	m.Stored()
	for ticket, kept := range map[uint32]bool{1: false, 2: true, 63: true} {
		if r := m.Attach(0, &pb.Attach{Ticket: ticket, Hello: &pb.Hello{Session: 1}}).GetRefusal(); r.GetReason() != protocol.Removed || (r.Detail == reason) != kept {
			t.Errorf("ticket %d is told %v", ticket, r)
		}
	}
}

func TestManyZonesKeepOnlySoMuchJoinData(t *testing.T) {
	m := newDoor(api.Settings{Zones: []api.Zone{{Name: "a", Entrance: new(true)}, {Name: "b", Entrance: new(true)}}}, nil)
	for i := range 257 {
		listed, _, r := m.Players.Join(0, &pb.Member{Player: fmt.Sprint(i), Data: make([]byte, protocol.MaxJoinData)})
		if r != nil || listed.DataOmitted != (i == 256) {
			t.Fatalf("player %d gets %v, with its data omitted: %t", i, r, listed.GetDataOmitted())
		}
	}
}
