package master_test

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	stored "github.com/tickmesh/tickmesh/internal/storage/journal"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// A dealer gives an audience a key event and a cosmetic one in tick 3.
type dealer struct{ to game.Audience }

func (d dealer) Step(s *game.Step) {
	if s.Tick == 3 {
		s.Emit(game.Event{Kind: "hand", Seat: game.Nobody, Data: []byte("aces"), Key: true, To: d.to})
		s.Emit(game.Event{Kind: "wink", Seat: game.Nobody, Data: []byte("aces"), To: d.to})
	}
}

func (dealer) View(dst []game.Entity) []game.Entity  { return dst }
func (dealer) AppendBinary(b []byte) ([]byte, error) { return b, nil }
func (dealer) UnmarshalBinary([]byte) error          { return nil }

// deal plays ten ticks with ann on a gateway of 0.1.0 and bob on a newer one, and ends the match.
func deal(t *testing.T, to game.Audience) (m *master.Master, frames []*pb.Frame) {
	g := game.Game{Name: "dealer", New: func(game.Setup) (game.State, error) { return dealer{to}, nil }}
	spec, _ := api.Settings{Game: g.Name, Scheme: api.Scheme{Mode: "bucket", Replication: "state"}}.Spec()
	spec.Match = "m"
	first, _ := master.FirstRecord(g, spec, &pb.Roster{LastTicket: 2, Members: []*pb.Member{{Ticket: 1, Player: "ann", Team: "red"}, {Seat: 1, Ticket: 2, Player: "bob"}}})
	state, err := master.ReadState(protocol.Games{g}, [][]byte{first})
	if err != nil {
		t.Fatal(err)
	}
	m = master.New(state, "node", 1, 0)
	m.Attach(0, &pb.Attach{Ticket: 1, Hello: &pb.Hello{Session: 1}})
	m.Attach(0, &pb.Attach{Seat: 1, Ticket: 2, Hello: &pb.Hello{Session: 2}, FiltersEvents: true})
	m.Start(0)
	for tick := range 12 {
		now := time.Duration(tick) * 40 * time.Millisecond
		if tick == 10 {
			m.End(protocol.EndBackend, "enough")
		}
		if f := m.Advance(now); f != nil {
			frames = append(frames, f)
		}
		if record, _ := m.Record(now); record != nil {
			m.Stored()
		}
	}
	return m, frames
}

// A node of 0.1.0 knows no audience. From frames and from the journal, it gives players every event that has no zone.
func TestANodeOfTheLastReleasePassesNoPrivateEventOn(t *testing.T) {
	m, frames := deal(t, game.ToSeats(1))
	m.Published(2)
	closing := new(pb.Record)
	if err := closing.UnmarshalVT(m.Closing()); err != nil {
		t.Fatal(err)
	}
	events := closing.Checkpoint.GetEvents()
	for _, f := range frames {
		events = append(events, f.Events...)
	}
	events = slices.DeleteFunc(events, func(e *pb.Event) bool { return !bytes.Equal(e.Data, []byte("aces")) })
	if len(events) != 3 || slices.ContainsFunc(events, func(e *pb.Event) bool { return e.Zone == "" }) {
		t.Errorf("the journal and the frames have %v", events)
	}
}

func TestAPlayerOnAGatewayOfTheLastReleaseGetsItsKeyEventInAWelcome(t *testing.T) {
	for to, skipped := range map[game.Audience]int{game.ToSeats(0): 1, game.ToTeam("red"): 1, game.ToSeats(1): 0, {}: 0} {
		m, frames := deal(t, to)
		if got := int(frames[len(frames)-1].Seq) - len(frames); got != skipped {
			t.Errorf("for %+v, the frames skip %d numbers", to, got)
		}
		w := m.Attach(time.Second, &pb.Attach{Ticket: 1, Hello: &pb.Hello{Session: 1, Resumed: true}}).Welcome
		if got := w.Events[0].Kind == "hand"; got != (skipped == 1 || to.Everybody()) || len(w.Events[0].To.GetVisitors()) > 0 {
			t.Errorf("for %+v, the Welcome has %v", to, w.Events)
		}
	}
}

func TestBackendsSeeTheAudience(t *testing.T) {
	both := game.ToSeats(1, 7)
	both.Team = "red"
	for to, want := range map[game.Audience]string{{}: ``, game.ToSeats(): `,"to":{}`, both: `,"to":{"players":["bob"],"team":"red"}`} {
		m, _ := deal(t, to)
		got, _ := json.Marshal(stored.EventOf("m", "", m.Outbox()[0]))
		if string(got) != `{"match":"m","seq":1,"tick":3,"kind":"hand","data":"YWNlcw=="`+want+`}` {
			t.Errorf("for %+v, a backend gets %s", to, got)
		}
	}
}

func TestATeamsNameIsLimited(t *testing.T) {
	for team, reason := range map[string]string{strings.Repeat("x", 128): protocol.EndBackend, strings.Repeat("x", 129): protocol.EndPanic, "\xff": protocol.EndPanic} {
		if m, _ := deal(t, game.ToTeam(team)); m.State.Ending.GetReason() != reason {
			t.Errorf("with %q, the match ends as %v", team, m.State.Ending)
		}
	}
}
