package master_test

import (
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// solo is a relay match with one member, and a journal that stores at once.
type solo struct {
	*master.Master
	t       *testing.T
	records [][]byte
}

func newSolo(t *testing.T, settings api.Settings) *solo {
	settings.Game = relay.Game.Name
	spec, err := settings.Spec()
	if err != nil {
		t.Fatal(err)
	}
	spec.Match, spec.GameVersion = "m", relay.Game.Version
	first, err := master.FirstRecord(relay.Game, spec, &pb.Roster{Members: []*pb.Member{{Ticket: 1, Player: "ann"}}, LastTicket: 1})
	if err != nil {
		t.Fatal(err)
	}
	s := &solo{t: t, records: [][]byte{first}}
	s.Master = master.New(s.state(), "node", 1, 0)
	return s
}

func (s *solo) state() *master.State {
	state, err := master.ReadState(protocol.Games{relay.Game}, s.records)
	if err != nil {
		s.t.Fatal(err)
	}
	return state
}

func (s *solo) advance(now time.Duration) {
	s.Advance(now)
	if record, _ := s.Record(now); record != nil {
		s.records = append(s.records, record)
		s.Stored()
	}
}

func TestAWaitingMatchHasCrashesUntilItsNodeHasLived(t *testing.T) {
	s := newSolo(t, api.Settings{})
	s.records = append(s.records, s.state().Claim())
	s.Master = master.New(s.state(), "successor", 2, 0)
	for _, step := range []struct {
		at      time.Duration
		crashes uint32
	}{{time.Second, 1}, {3 * time.Second, 0}} {
		s.advance(step.at)
		if s.state().Crashes != step.crashes {
			t.Errorf("after %v the journal has %d crashes, not %d", step.at, s.state().Crashes, step.crashes)
		}
	}
}

func TestAnOpenTurnIsBounded(t *testing.T) {
	s := newSolo(t, api.Settings{Scheme: api.Scheme{Mode: "lockstep", Turns: true}})
	s.Attach(0, &pb.Attach{Ticket: 1, Hello: &pb.Hello{Session: 1}})
	s.Start(0)
	command := protocol.AppendAction(nil, &zones.Entry{Kind: zones.Command, Data: make([]byte, 1000)}, 0)
	for seq := range uint32(2 * protocol.MaxPending) {
		s.Uplink(0, &pb.Uplink{Ticket: 1, Session: 1, Epoch: 1, First: seq + 1, Actions: command})
	}
	const share = 512 << 10 / 16 / 1000
	if got := s.Stats; got.Actions != protocol.MaxPending || got.Actions-got.Dropped != share {
		t.Errorf("the zone took %d actions and dropped %d; want %d, with all but %d dropped", got.Actions, got.Dropped, protocol.MaxPending, share)
	}
}

func TestOnlyUnpublishedEventsPauseAMatch(t *testing.T) {
	for _, publishing := range []bool{true, false} {
		s := newSolo(t, api.Settings{})
		s.Start(0)
		for i := range 1000 { // a megabyte of events
			now := time.Duration(i) * 40 * time.Millisecond
			s.Command(now, master.Key{byte(i), byte(i >> 8)}, make([]byte, 1000))
			s.advance(now)
			if events := s.Outbox(); publishing && len(events) > 0 {
				s.Published(events[len(events)-1].Seq)
			}
		}
		if paused := s.Phase() == pb.Phase_PHASE_PAUSED; paused == publishing {
			t.Errorf("publishing is %v, and paused is %v", publishing, paused)
		}
		for _, record := range s.records {
			if len(record) > 1<<20-1024 {
				t.Fatalf("a record of %d bytes is more than NATS takes by default", len(record))
			}
		}
	}
}
