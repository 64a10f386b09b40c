package master_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// greedyTick is the one tick in which the game "greedy" asks for much.
const greedyTick = 3

// A greed is what it asks for then.
type greed struct{ state, entities, events, data, cosmetic, carry int }

type greedy struct {
	greed
	tick game.Tick
}

func (g *greedy) Step(s *game.Step) {
	for _, c := range s.Commands {
		if strings.HasPrefix(string(c.Data), "echo") {
			s.Emit(game.Event{Kind: "echo", Seat: c.Seat, Data: c.Data, Key: true})
		}
	}
	g.tick = s.Tick
	if s.Tick != greedyTick {
		return
	}
	for i := range g.events + g.cosmetic {
		s.Emit(game.Event{Kind: "much", Key: i < g.events, Data: make([]byte, g.data)})
	}
	if g.carry > 0 {
		s.Send(0, "yard", make([]byte, g.carry))
	}
}

func (g *greedy) View(dst []game.Entity) []game.Entity {
	for i := 0; i < g.entities && g.tick == greedyTick; i++ {
		dst = append(dst, game.Entity{ID: game.EntityID(i)})
	}
	return dst
}

func (g *greedy) AppendBinary(b []byte) ([]byte, error) {
	b = binary.BigEndian.AppendUint32(b, uint32(g.tick))
	if g.tick == greedyTick && g.state > 0 {
		b = append(b, make([]byte, g.state-4)...)
	}
	return b, nil
}

func (g *greedy) UnmarshalBinary(b []byte) error {
	g.tick = game.Tick(binary.BigEndian.Uint32(b))
	return nil
}

// A trial is a zone of that game which has started, with ticks of 40 ms.
type trial struct {
	*master.Master
	now      time.Duration
	cosmetic int // events in the frames so far
}

func newTrial(t *testing.T, wants greed, settings api.Settings, members ...*pb.Member) *trial {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	g := game.Game{Name: "greedy", New: func(game.Setup) (game.State, error) { return &greedy{greed: wants}, nil }}
	settings.Game, settings.Tick = g.Name, "40ms"
	request, _ := json.Marshal(settings)
	spec, err := settings.Spec()
	check(err)
	spec.Match = "m"
	check(api.FitGame(g, spec, request))
	first, err := master.FirstRecord(g, spec, &pb.Roster{Members: members, LastTicket: uint32(len(members))})
	check(err)
	state, err := master.ReadState(protocol.Games{g}, [][]byte{first})
	check(err)
	z := &trial{Master: master.New(state, "node", 1, 0)}
	for _, m := range members {
		z.Attach(0, &pb.Attach{Seat: m.Seat, Ticket: m.Ticket, Hello: &pb.Hello{Session: 1}})
	}
	z.Start(0)
	return z
}

// run goes on for some ticks, with a journal and an event stream that take all at once, or nothing.
func (z *trial) run(ticks int, storing bool) {
	for range ticks {
		z.now += 40 * time.Millisecond
		for _, e := range z.Advance(z.now).GetEvents() {
			if e.Seq == 0 {
				z.cosmetic++
			}
		}
		if !storing {
			continue
		}
		if record, _ := z.Record(z.now); record != nil {
			z.Stored()
		}
		if events := z.Outbox(); len(events) > 0 {
			z.Published(events[len(events)-1].Seq)
		}
	}
}

// commands submits backend commands with the keys from one number up to another.
func (z *trial) commands(t *testing.T, from, to int, data []byte) {
	t.Helper()
	for i := from; i < to; i++ {
		if refusal := z.Command(z.now, master.KeyOf(fmt.Sprint(i)), data); refusal != nil {
			t.Fatalf("command %d: %v", i+1, refusal)
		}
	}
}

func TestAGamePlaysOnAtEachLimitAndEndsJustPastIt(t *testing.T) {
	for _, test := range []struct {
		at, past greed
		detail   string
	}{
		{greed{state: 4 << 20}, greed{state: 4<<20 + 1}, "takes 4194305 bytes, and the limit is 4194304"},
		{greed{entities: 16384}, greed{entities: 16385}, "16385 entities, and the limit is 16384"},
		{greed{events: 256}, greed{events: 257}, "257 key events in tick 3, and the limit is 256"},
		{greed{events: 1, data: 4096}, greed{events: 1, data: 4097}, "4097 bytes, and the limit is 4096"},
		{greed{carry: 1024}, greed{carry: 1025}, "away with 1025 bytes, and the limit is 1024"},
	} {
		for _, mode := range []string{"bucket", "timewarp", "trailing"} {
			play := func(wants greed) *pb.Status {
				z := newTrial(t, wants, api.Settings{Scheme: api.Scheme{Mode: mode}, Zones: []api.Zone{{Name: "yard"}}}, &pb.Member{Ticket: 1, Visitor: 1, Player: "ann"})
				z.run(50, true)
				if z.State.Ending == nil && z.State.Final <= greedyTick {
					t.Errorf("%s, %+v: only tick %d is final", mode, wants, z.State.Final)
				}
				return z.State.Ending
			}
			if end := play(test.at); end != nil {
				t.Errorf("%s, %+v: the match ends with %v", mode, test.at, end)
			}
			if end := play(test.past); end.GetReason() != "panic" || !strings.Contains(end.GetDetail(), test.detail) {
				t.Errorf("%s, %+v: the match ends with %v", mode, test.past, end)
			}
		}
	}
}

func TestCosmeticEventsPastTheLimitsAreSkipped(t *testing.T) {
	for wants, shown := range map[greed]int{{cosmetic: 256}: 256, {cosmetic: 257}: 256, {cosmetic: 1, data: 4096}: 1, {cosmetic: 1, data: 4097}: 0} {
		z := newTrial(t, wants, api.Settings{Scheme: api.Scheme{Mode: "bucket"}})
		z.run(10, true)
		if z.cosmetic != shown || z.State.Ending != nil {
			t.Errorf("%+v: %d are shown, and the end is %v", wants, z.cosmetic, z.State.Ending)
		}
	}
}

func TestBackendCommandsThatWait(t *testing.T) {
	z := newTrial(t, greed{}, api.Settings{Scheme: api.Scheme{Mode: "bucket"}})
	for sent := 0; sent < 512; sent += 256 {
		z.commands(t, sent, sent+256, nil)
		if r := z.Command(z.now, master.KeyOf("one more"), nil); r.GetReason() != "busy" || !strings.Contains(r.GetDetail(), "256") {
			t.Fatalf("one command too many gets %v", r)
		}
		z.run(10, true)
	}
}

func TestWhenAZonePauses(t *testing.T) {
	entries := func(n int) func(*trial) { // each counts for 1,008 bytes
		return func(z *trial) {
			command := protocol.AppendAction(nil, &zones.Entry{Kind: zones.Command, Data: make([]byte, 1000)}, 0)
			for i := range uint32(n) {
				now := z.now.Microseconds()
				z.Uplink(z.now, &pb.Uplink{Ticket: 1, Session: 1, Epoch: 1, First: i + 1, Actions: command, Through: now, Arrived: now})
				if i%256 == 255 {
					z.run(10, false)
				}
			}
			z.run(10, false)
		}
	}
	for _, test := range []struct {
		name, reason string
		at, past     func(*trial)
	}{
		{"a standstill", "stalled", func(z *trial) { z.Advance(2 * time.Second) }, func(z *trial) { z.Advance(2*time.Second + 1) }},
		{"ticks that are not final", "journal", func(z *trial) { z.run(15*25, false) }, func(z *trial) { z.run(15*25+2, false) }},
		{"entries that are not final", "journal", entries(1 << 20 / 1008), entries(1<<20/1008 + 1)},
	} {
		bucket := api.Settings{Scheme: api.Scheme{Mode: "bucket"}}
		at, past := newTrial(t, greed{}, bucket, &pb.Member{Ticket: 1}), newTrial(t, greed{}, bucket, &pb.Member{Ticket: 1})
		test.at(at)
		if at.Phase() != pb.Phase_PHASE_RUNNING {
			t.Errorf("%s: at the limit the zone is %v", test.name, at.Phase())
		}
		test.past(past)
		if status := past.Describe(past.now).Status; status.Phase != pb.Phase_PHASE_PAUSED || status.Reason != test.reason {
			t.Errorf("%s: past the limit the zone is %v", test.name, status)
		}
	}
}

func TestTheKeyEventsThatAReturningPlayerGets(t *testing.T) {
	z := newTrial(t, greed{}, api.Settings{Scheme: api.Scheme{Mode: "bucket"}}, &pb.Member{Ticket: 1, Player: "ann"})
	echo := func(from, to int) {
		z.commands(t, from, to, fmt.Appendf(nil, "echo%996s", ""))
		z.run(10, true)
	}
	kept := func() (first uint64, size int) {
		events := z.Attach(z.now, &pb.Attach{Ticket: 1, Hello: &pb.Hello{Session: 1, Resumed: true}}).Welcome.Events
		for _, e := range events {
			size += e.SizeVT()
		}
		return events[0].Seq, size
	}
	echo(0, 200)
	echo(200, 400)
	if first, size := kept(); first == 1 || size > 256<<10 || size < 255<<10 {
		t.Errorf("of 400 kB it gets %d bytes, from event %d on", size, first)
	}
	z.run(148*25, true)
	echo(400, 401)
	if first, _ := kept(); first > 200 {
		t.Errorf("after 149 s it gets the events from %d on", first)
	}
	z.run(2*25, true)
	echo(401, 402)
	if first, _ := kept(); first != 401 {
		t.Errorf("after 151 s it gets the events from %d on", first)
	}
}

func TestTheLargestMatchTakesItsPlayersAndNoMore(t *testing.T) {
	settings := api.Settings{MaxPlayers: new(4096)}
	for i := range 63 { // and the main zone
		settings.Zones = append(settings.Zones, api.Zone{Name: fmt.Sprint("z", i), Entrance: new(true)})
	}
	z := newTrial(t, greed{}, settings)
	for i := range 4096 + 1 {
		want := &pb.Member{Player: fmt.Sprint(i)}
		if i < 256 {
			want.Zone = "z0"
		} else if i == 256 {
			if _, _, r := z.Players.Join(z.now, &pb.Member{Player: "late", Zone: "z0"}); r.GetReason() != "full" || r.GetDetail() != "all 256 seats of zone z0 are taken" {
				t.Errorf("one too many for a zone gets %v", r)
			}
		}
		if _, _, r := z.Players.Join(z.now, want); i < 4096 && r != nil || i == 4096 && (r.GetReason() != "full" || r.GetDetail() != "match m has its 4096 players") {
			t.Fatalf("player %d gets %v", i+1, r)
		}
	}
}

func TestTheDetailOfAnEndIsCut(t *testing.T) {
	for _, size := range []int{1024, 1025} {
		z := newTrial(t, greed{}, api.Settings{})
		z.End(protocol.EndPanic, strings.Repeat("x", size))
		if len(z.State.Ending.Detail) != 1024 {
			t.Errorf("of %d bytes, %d are left", size, len(z.State.Ending.Detail))
		}
	}
}
