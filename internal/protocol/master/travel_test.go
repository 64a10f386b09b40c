package master_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// In the game "tour", zones send their players on at random. A player carries its count of moves,
// and each arrival is a key event with that count.
type tour struct {
	zone  string
	zones []game.Zone
	Rand  game.Rand
	Moves map[game.Seat]int
}

var tourGame = game.Game{Name: "tour", MaxPlayers: 4, New: func(s game.Setup) (game.State, error) {
	return &tour{zone: s.Zone, zones: s.Zones, Rand: game.Rand(s.Seed + uint64(len(s.Zone))), Moves: map[game.Seat]int{}}, nil
}}

func (t *tour) Step(s *game.Step) {
	for _, seat := range s.Leaves {
		delete(t.Moves, seat)
	}
	for _, j := range s.Joins {
		moves := 0
		_ = json.Unmarshal(j.Data, &moves)
		t.Moves[j.Seat] = moves
		s.Emit(game.Event{Kind: "arrived", Seat: j.Seat, Data: fmt.Append(nil, moves), Key: true})
	}
	for _, in := range s.Inputs {
		if to := t.zones[t.Rand.IntN(len(t.zones))].Name; to != t.zone && t.Rand.IntN(5) == 0 && s.Tick < 150 {
			s.Send(in.Seat, to, fmt.Append(nil, t.Moves[in.Seat]+1))
			delete(t.Moves, in.Seat)
		}
	}
}

func (t *tour) AppendBinary(b []byte) ([]byte, error) {
	text, err := json.Marshal(t)
	return append(b, text...), err
}

func (t *tour) UnmarshalBinary(b []byte) error {
	clear(t.Moves)
	return json.Unmarshal(b, t)
}

// A realm is the zones of one match, on a store and a network that lose, repeat and delay.
type realm struct {
	t      *testing.T
	rand   game.Rand
	now    time.Duration
	zones  []*station
	wire   []func()
	events []*pb.Event // as backends get them
	calm   bool
}

type station struct {
	*master.Master
	journal  [][]byte
	inFlight []byte
	epoch    protocol.Epoch
}

func newRealm(t *testing.T, seed game.Rand) *realm {
	settings := api.Settings{Game: "tour", Seed: new(uint64(seed)), Zones: []api.Zone{
		{Name: "a", Scheme: api.Scheme{Mode: "bucket"}}, {Name: "bb", Scheme: api.Scheme{Mode: "trailing", Tick: "30ms"}}}}
	request, _ := json.Marshal(settings)
	spec, err := settings.Spec()
	r := &realm{t: t, rand: seed}
	r.check(err)
	spec.Match, spec.Nonce = "m", 1
	r.check(api.FitGame(tourGame, spec, request))
	for i, z := range spec.Zones {
		own := spec
		if i > 0 {
			own = protocol.ZoneSpec(spec, z)
		}
		first, err := master.FirstRecord(tourGame, own, new(pb.Roster))
		r.check(err)
		r.zones = append(r.zones, &station{journal: [][]byte{first}})
		r.restart(r.zones[i])
	}
	return r
}

func (r *realm) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// restart begins a new epoch. The append that was under way may or may not have been stored.
func (r *realm) restart(s *station) {
	if s.inFlight != nil && r.rand.IntN(2) == 0 {
		s.journal = append(s.journal, s.inFlight)
	}
	from := 0 // the last checkpoint, or else all of it, as a replay would
	for i, b := range s.journal {
		if record := new(pb.Record); record.UnmarshalVT(b) == nil && record.Checkpoint != nil && s.epoch%2 == 0 {
			from = i
		}
	}
	state, err := master.ReadState(protocol.Games{tourGame}, s.journal[from:])
	r.check(err)
	s.journal, s.inFlight, s.epoch = append(s.journal, state.Claim()), nil, s.epoch+1
	s.Master = master.New(state, "node", s.epoch, r.now)
	s.Start(r.now)
}

func (r *realm) run(steps int) {
	for range steps {
		r.now += 10 * time.Millisecond
		for _, s := range r.zones {
			r.step(s)
		}
		wire := r.wire
		r.wire = nil
		for _, deliver := range wire {
			switch r.rand.IntN(6) {
			case 0:
			case 1:
				r.wire = append(r.wire, deliver)
			case 2:
				r.wire = append(r.wire, deliver)
				deliver()
			default:
				deliver()
			}
		}
	}
}

func (r *realm) step(s *station) {
	if dice := r.rand.IntN(120); dice == 0 && !r.calm || s.Released() {
		r.restart(s)
	} else if dice == 1 && !r.calm {
		s.HandOver()
	}
	s.Advance(r.now)
	if s.inFlight == nil {
		s.inFlight, _ = s.Record(r.now)
	} else if r.rand.IntN(2) == 0 {
		s.journal, s.inFlight = append(s.journal, s.inFlight), nil
		s.Stored()
	}
	for _, name := range s.Recipients(nil) {
		post, to := proto.CloneOf(s.TransfersFor(name)), r.zone(name)
		r.wire = append(r.wire, func() {
			to.ReceiveTransfers(r.now, post)
			receipt := to.AckFor(post.From)
			r.wire = append(r.wire, func() { s.ReceiveAck(receipt) })
		})
	}
	if s != r.zones[0] {
		return
	}
	for _, e := range s.Outbox() {
		if int(e.Seq) > len(r.events) {
			r.events = append(r.events, e)
		}
		if int(e.Seq) > len(r.events) || !r.events[e.Seq-1].EqualVT(e) {
			r.t.Fatalf("event %v follows a gap, or differs from what was published", e)
		}
		s.Published(e.Seq)
	}
}

func (r *realm) zone(name string) *station {
	return r.zones[slices.IndexFunc(r.zones, func(s *station) bool { return s.State.Spec.Zone == name })]
}

// find asks one zone after another for a visitor, as a peer does, and returns the one that has it.
func (r *realm) find(visitor uint32) string {
	zone := game.MainZone
	for try := range 200 {
		if try%6 == 0 {
			zone = game.MainZone
		}
		reply := r.zone(zone).Attach(r.now, &pb.Attach{Id: 1, Nonce: 1, Visitor: visitor, Hello: &pb.Hello{Session: 1}})
		switch {
		case reply.GetRedirect() != "":
			zone = reply.Redirect
		case reply.GetRefusal() != nil:
			return reply.Refusal.Reason
		case reply != nil:
			return zone
		}
		r.run(1)
	}
	return "nowhere"
}

func TestTransfersHappenExactlyOnceWhicheverZonesFail(t *testing.T) {
	transfers := 0
	for seed := range game.Rand(25) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { transfers += playTour(t, seed) })
	}
	if transfers < 1000 {
		t.Errorf("only %d transfers were tried", transfers)
	}
}

func TestWhatAPlayerCarriesOutlastsAKickAndACrash(t *testing.T) {
	r := newRealm(t, 1)
	r.calm = true
	s := r.zone("bb") // which seals late
	s.ReceiveTransfers(r.now, &pb.Post{From: "a", Nonce: 1, Mail: []*pb.Mail{
		{Number: 1, Body: &pb.Mail_Arrival{Arrival: &pb.Member{Player: "ann", Visitor: 1, Visit: 1, From: "a", Data: []byte("7")}}}}})
	if reply := s.Attach(r.now, &pb.Attach{Id: 1, Nonce: 1, Visitor: 1, Hello: &pb.Hello{Session: 1}}); reply != nil {
		t.Errorf("before the seat is in the journal, a peer gets %v", reply)
	}
	s.ReceiveTransfers(r.now, &pb.Post{From: "main", Nonce: 1, Mail: []*pb.Mail{{Number: 1, Body: &pb.Mail_Kick{Kick: 1}}}})
	r.run(15)
	if s.AckFor("main").Mail != 1 || len(r.events) > 0 {
		t.Fatalf("the kick is not final, or the Join is: %v", r.events)
	}
	r.restart(s)
	r.run(200)
	if len(r.events) == 0 || string(r.events[0].Data) != "7" || len(s.State.Roster.Members) > 0 {
		t.Errorf("the game has seen %v, and the roster is %v", r.events, s.State.Roster)
	}
}

// The player may have been welcomed by this zone's successor, which alone knows what became of its actions.
func TestAPlayerFromAnUnknownVisitIsSentOnOnlyByAZoneThatCanStillWrite(t *testing.T) {
	r := newRealm(t, 1)
	r.calm = true
	r.run(5)
	ask := func(from string) *pb.Attached {
		return r.zone("a").Attach(r.now, &pb.Attach{Id: 1, Nonce: 1, Visitor: 1, Hello: &pb.Hello{Session: 1, Resumed: true, Zone: from, Visit: 2}})
	}
	if reply := ask("bb"); reply.GetRedirect() != game.MainZone {
		t.Errorf("one who comes from another zone is told %v", reply)
	}
	if reply := ask("a"); reply != nil {
		t.Errorf("before another record, it is told %v", reply)
	}
	r.run(50)
	if reply := ask("a"); reply.GetRedirect() != game.MainZone {
		t.Errorf("after another record, it is told %v", reply)
	}
}

func playTour(t *testing.T, seed game.Rand) (transfers int) {
	const players = 9 // of 12 seats, so that zones are often full
	r := newRealm(t, seed)
	r.calm = true
	for i := range players {
		if _, _, refused := r.zones[0].Players.Join(r.now, &pb.Member{Player: fmt.Sprint("p", i), Zone: r.zones[i%3].State.Spec.Zone}); refused != nil {
			t.Fatal(refused)
		}
	}
	r.run(60)
	for i := range uint32(players) {
		r.find(i + 1)
	}
	r.calm = false
	r.run(300)
	r.calm = true
	r.run(20)
	if _, refused := r.zones[0].Players.Kick(r.now, master.Kick{Player: "p0"}); refused != nil {
		t.Fatal(refused)
	}
	r.run(20)
	r.calm = false
	r.run(300)
	r.calm = true
	r.run(900)

	where := map[string]string{}
	for _, s := range r.zones {
		for _, m := range s.State.Roster.Members {
			if where[m.Player] != "" {
				t.Errorf("%s is in %s and in %s", m.Player, where[m.Player], s.State.Spec.Zone)
			}
			where[m.Player] = s.State.Spec.Zone
			if r.find(m.Visitor) != s.State.Spec.Zone {
				t.Errorf("%s is in %s, and a peer comes to %s", m.Player, s.State.Spec.Zone, r.find(m.Visitor))
			}
		}
	}
	if len(where) != players-1 || len(r.zones[0].State.Players().Members) != players-1 || r.find(1) != protocol.Removed {
		t.Errorf("the zones have %v, and the list of players %v; want all but p0", where, r.zones[0].State.Players().Members)
	}

	ender := r.zones[seed%3]
	ender.End(protocol.EndOver, "enough")
	r.run(30)
	r.calm = false
	r.run(400)
	if last := r.events[len(r.events)-1]; last.Kind != protocol.EventEnded || last.Reason != protocol.EndOver {
		t.Errorf("the last event is %v", last)
	}
	for _, s := range r.zones {
		w := s.State.AnswerEnded(&pb.Attach{Nonce: 1, Visitor: 99, Hello: &pb.Hello{Resumed: true, Zone: "other", Visit: 3, LastEvent: 1 << 20}}).Welcome
		if len(w.Events) != 1 || w.Events[0].Kind != protocol.EventEnded || w.Visit <= 3 || w.Accounted {
			t.Errorf("a player who was on the way to %s at the end gets %v", s.State.Spec.Zone, w)
		}
	}
	moves := map[string][]int{}
	for _, e := range r.events[:len(r.events)-1] {
		var n int
		r.check(json.Unmarshal(e.Data, &n))
		moves[e.Player] = append(moves[e.Player], n)
	}
	for _, player := range slices.Sorted(maps.Keys(moves)) {
		for i, n := range slices.Sorted(slices.Values(moves[player])) {
			transfers++
			if n != i {
				t.Fatalf("%s arrived with these counts of moves: %v", player, moves[player])
			}
		}
	}
	return transfers
}

func TestAMainZoneWhoseJournalIsDamagedWhileItWindsUpStillEnds(t *testing.T) {
	r := newRealm(t, 1)
	s := r.zones[0]
	s.End(protocol.EndOver, "enough")
	record, _ := s.Record(r.now)
	state := sure(master.ReadState(nil, [][]byte{record}))
	state.Salvage(1, 0, nil)
	s.Master = master.New(state, "successor", 2, r.now)
	if record, _ := s.Record(r.now); record == nil {
		t.Fatal("it has nothing to journal, and no zone to wait for")
	}
	s.Stored()
	if events := s.Outbox(); s.Phase() != pb.Phase_PHASE_ENDED || len(events) != 1 || events[0].Kind != protocol.EventEnded {
		t.Errorf("it is %v, with the events %v", s.Phase(), events)
	}
}

// The main zone no longer knows which events are about such a player, and a part of them would leave gaps.
func TestNothingIsRelayedToAPlayerWhoIsOut(t *testing.T) {
	main := newRealm(t, 1).zones[0]
	member, _, refusal := main.Players.Join(0, &pb.Member{Player: "ann", Zone: "a"})
	if refusal != nil {
		t.Fatal(refusal)
	}
	relayed := func(listener uint32) bool {
		return main.Attach(0, &pb.Attach{Nonce: 1, Relay: true, Listener: listener, Hello: &pb.Hello{Heard: make([]uint64, 3)}}).Relayed != nil
	}
	before := relayed(member.Visitor)
	if _, refusal := main.Players.Kick(0, master.Kick{Player: "ann"}); refusal != nil {
		t.Fatal(refusal)
	}
	if after, spectator := relayed(member.Visitor), relayed(0); !before || after || !spectator {
		t.Errorf("events are relayed before the kick: %v, after it: %v, and to a spectator: %v", before, after, spectator)
	}
}

// A refusal may come on an old connection, when the client is in another zone, and would take unnamed events for that one's.
func TestTheEventsOfARefusalNameTheirZone(t *testing.T) {
	checked := 0
	for seed := range game.Rand(8) {
		r := newRealm(t, seed)
		r.calm = true
		main := r.zones[0]
		member, _, _ := main.Players.Join(r.now, &pb.Member{Player: "ann"})
		r.find(member.Visitor)
		r.run(700)
		main.Players.Kick(r.now, master.Kick{Player: "ann"})
		r.run(200)
		reply := main.Attach(r.now, &pb.Attach{Id: 1, Nonce: 1, Visitor: member.Visitor, Hello: &pb.Hello{Session: 1, Resumed: true, Zone: game.MainZone}})
		for _, e := range reply.GetWelcome().GetEvents() {
			if checked++; e.Zone != game.MainZone {
				t.Fatalf("seed %d: %v comes with %v", seed, reply.Refusal, e)
			}
		}
	}
	if checked == 0 {
		t.Error("no refusal had events")
	}
}
