package master_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// An ownerChain is the owners of one zone in turn, with its journal and pages. Its game counts each command
// that it is given, and kills its owner when kills says so: nothing more of that owner is then stored.
type ownerChain struct {
	*master.Master
	t          testing.TB
	games      protocol.Games
	now        time.Duration
	records    [][]byte // from the last checkpoint on
	appends    int
	pages      [][]byte
	noPages    bool
	kills      func(data string) bool
	dead       bool
	deaths     int
	executions map[string]int
}

type deadly struct {
	game.State
	d *ownerChain
}

func (g deadly) Step(s *game.Step) {
	for _, c := range s.Commands {
		g.d.executions[string(c.Data)]++
		g.d.dead = g.d.dead || g.d.kills != nil && g.d.kills(string(c.Data))
	}
}

func sure[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newOwnerChain(t testing.TB, mode string) *ownerChain {
	d := &ownerChain{t: t, executions: map[string]int{}}
	d.games = protocol.Games{{Name: "deadly", New: func(s game.Setup) (game.State, error) { return deadly{sure(relay.Game.New(s)), d}, nil }}}
	spec := sure(api.Settings{Game: "deadly", Scheme: api.Scheme{Mode: mode}}.Spec())
	spec.Match, spec.Nonce = "m", 7
	d.records = [][]byte{sure(master.FirstRecord(d.games[0], spec, new(pb.Roster)))}
	d.Master = master.New(sure(master.ReadState(d.games, d.records)), "node", 1, 0)
	d.Start(0)
	return d
}

// succeed has another node take over. It has not read the pages yet.
func (d *ownerChain) succeed() {
	d.records = append(d.records, sure(master.ReadState(nil, d.records)).Claim())
	kills := d.kills
	d.kills = nil
	d.Master = master.New(sure(master.ReadState(d.games, d.records)), "successor", 2, d.now)
	d.kills, d.dead = kills, false
}

func (d *ownerChain) recall() error {
	keys := d.State.EarlierKeys()
	for _, page := range d.pages {
		keys.Add(page)
	}
	err := keys.Missing()
	if err == nil {
		d.State.MergeKeys(keys)
	}
	return err
}

// store makes one append, if one is due.
func (d *ownerChain) store() bool {
	if d.dead {
		return false
	}
	record, checkpoint := d.Record(d.now)
	if record == nil {
		return false
	}
	d.appends++
	if checkpoint {
		d.records = nil
	}
	if len(record) > 200<<10 {
		d.t.Fatalf("a record has %d bytes", len(record))
	}
	d.records = append(d.records, record)
	d.Stored()
	return true
}

func (d *ownerChain) run(ticks int) {
	for range ticks {
		for d.store() {
		}
		if d.dead {
			d.deaths++
			d.succeed()
		}
		if page := d.KeyPage(); page != nil && !d.noPages {
			d.pages = append(d.pages, page)
			d.KeyPageStored()
		}
		d.now += 40 * time.Millisecond
		d.Advance(d.now)
	}
}

func (d *ownerChain) send(text string) *pb.Refusal {
	return d.Command(d.now, master.KeyOf(text), []byte(text))
}

func (d *ownerChain) final(text string) bool {
	_, refusal, final := d.State.Outcome(master.KeyOf(text), []byte(text))
	return final && refusal == nil
}

// sendAll gives the commands with the numbers from one up to another, as fast as they are taken.
func (d *ownerChain) sendAll(from, to int) {
	d.t.Helper()
	for i := from; i < to; i++ {
		if refusal := d.send(fmt.Sprint(i)); refusal != nil {
			d.t.Fatalf("command %d: %v", i, refusal)
		}
		if (i+1)%256 == 0 || i+1 == to {
			d.run(10)
		}
	}
}

func TestEveryKeyOutlivesItsOwners(t *testing.T) {
	d, random, sent := newOwnerChain(t, "bucket"), game.Rand(1), 0
	for range 12 {
		more := random.IntN(5000)
		d.sendAll(sent, sent+more)
		sent += more
		if random.IntN(2) == 0 {
			d.HandOver()
			d.run(1)
		}
		d.succeed()
		if d.State.EarlierKeys() != nil {
			if r := d.send("0"); r.GetReason() != "unavailable" && !d.final("0") {
				t.Fatalf("before the pages are read, the first command gets %v", r)
			}
			sure(0, d.recall())
		}
		for i := range sent {
			if !d.final(fmt.Sprint(i)) {
				t.Fatalf("of %d commands, number %d is forgotten", sent, i)
			}
		}
	}
	if _, refusal, _ := d.State.Outcome(master.KeyOf("0"), []byte("other")); refusal.GetReason() != "conflict" {
		t.Errorf("the first key with other data gets %v", refusal)
	}

	other := protocol.Marshal(nil, &pb.KeyPage{Nonce: 8, Number: 1})
	d.pages = append(slices.DeleteFunc(d.pages, func(page []byte) bool { return slices.Equal(page, d.pages[0]) }), other)
	d.succeed()
	if d.recall() == nil {
		t.Error("the first page is gone, and is not missed")
	}
}

func TestCommandsWaitUntilOlderKeysAreInAPage(t *testing.T) {
	d := newOwnerChain(t, "bucket")
	d.noPages = true
	d.sendAll(0, 4096)
	if r := d.send("4096"); r.GetReason() != "unavailable" {
		t.Fatalf("the command that would push the first key out gets %v", r)
	}
	d.noPages = false
	d.run(1)
	d.sendAll(4096, 4097)
}

// rewrite changes the checkpoint with which the zone has been handed over.
func (d *ownerChain) rewrite(change func(*pb.Record)) {
	d.HandOver()
	d.run(1)
	r := new(pb.Record)
	sure(0, r.UnmarshalVT(d.records[0]))
	change(r)
	d.records = [][]byte{protocol.Marshal(nil, r)}
	d.succeed()
}

func TestKeysOutliveAnOwnerThatKnowsNoPages(t *testing.T) {
	d := newOwnerChain(t, "bucket")
	d.sendAll(0, 9000)
	d.rewrite(func(r *pb.Record) {
		r.KeyPages, r.Checkpoint.EarlierKeys, r.Checkpoint.Keys[4095].DataSum = 0, 0, 0
	})
	sure(0, d.recall())
	d.run(2)
	d.sendAll(9000, 15000)
	d.rewrite(func(*pb.Record) {})
	sure(0, d.recall())
	for i := range 15000 {
		if !d.final(fmt.Sprint(i)) {
			t.Fatalf("command %d is forgotten", i)
		}
	}
}

func TestAZoneTakesItsLimitOfCommands(t *testing.T) {
	d := newOwnerChain(t, "bucket")
	d.rewrite(func(r *pb.Record) { r.Checkpoint.EarlierKeys = 4_194_304 - 1 })
	if last, next := d.send("last"), d.send("next"); last != nil || next.GetReason() != "full" || next.GetLimitReached() != "commands" {
		t.Errorf("the last command gets %v, and the next %v", last, next)
	}
}

func FuzzKeyPage(f *testing.F) {
	d := newOwnerChain(f, "bucket")
	d.sendAll(0, 2*4096) // so that the journal counts at least two pages
	d.succeed()
	f.Add(protocol.Marshal(nil, &pb.KeyPage{Nonce: 7, Number: 1}))
	f.Add(protocol.Marshal(nil, &pb.KeyPage{Nonce: 7, Number: 1, Keys: []*pb.CommandKey{{Digest: make([]byte, 16)}, {Digest: []byte{1}}}}))
	f.Fuzz(func(t *testing.T, page []byte) {
		keys := d.State.EarlierKeys()
		keys.Add(page)
		if keys.Missing() == nil {
			t.Error("one page passes for two")
		}
	})
}

// insist repeats commands, with long waits, until each is final or refused for good.
func (d *ownerChain) insist(texts ...string) (refused []string) {
	for round := 0; len(texts) > 0; round++ {
		if round == 20 {
			d.t.Fatalf("%q have no answer after %d deaths", texts, d.deaths)
		}
		texts = slices.DeleteFunc(texts, func(text string) bool {
			r := d.send(text)
			fatal := r.GetReason() == "invalid" && strings.Contains(r.Detail, "killed")
			if fatal {
				refused = append(refused, text)
			}
			return fatal || d.final(text)
		})
		d.run(500)
	}
	return refused
}

func TestOnlyTheCommandThatKillsIsRefused(t *testing.T) {
	for _, mode := range []string{"bucket", "timewarp", "trailing", "lockstep"} {
		d := newOwnerChain(t, mode)
		d.kills = func(data string) bool { return data == "poison" }
		if refused := d.insist("before", "poison", "after"); !slices.Equal(refused, []string{"poison"}) || d.deaths != 2 {
			t.Errorf("%s: %q are refused, after %d deaths", mode, refused, d.deaths)
		}
		if r := d.Command(d.now, master.KeyOf("poison"), []byte("mended")); r != nil {
			t.Errorf("%s: its key, which was never executed, is refused for other data: %v", mode, r)
		}
	}
}

func TestACommandThatKillsOnlyInTheMatchItselfIsRefusedToo(t *testing.T) {
	d := newOwnerChain(t, "bucket")
	d.kills = func(string) bool { return !d.Testing() }
	if refused := d.insist("poison"); len(refused) != 1 || d.deaths != 3 {
		t.Errorf("%q are refused, after %d deaths", refused, d.deaths)
	}
}

func TestDeathsAndHandoversBesideACommandDoNotRefuseIt(t *testing.T) {
	d := newOwnerChain(t, "timewarp")
	for i := range 6 {
		if r := d.send("innocent"); r != nil {
			t.Fatalf("after %d changes of owner: %v", i, r)
		}
		if i >= 4 {
			d.HandOver()
		}
		for d.store() {
		}
		d.succeed()
	}
	if refused := d.insist("innocent"); refused != nil {
		t.Errorf("%q is refused", refused)
	}
}

func TestACommandWaitsForItsRecordAndNoTickDoes(t *testing.T) {
	d := newOwnerChain(t, "bucket")
	d.send("a")
	if f := d.Advance(time.Second); f.Shown < 20 || len(d.executions) != 0 {
		t.Errorf("with nothing stored, tick %d is shown, and the game has had %v", f.Shown, d.executions)
	}
	d.now = time.Second
	for tick := range 50 {
		for i := range 20 {
			d.send(fmt.Sprint(tick, "-", i))
			d.store()
		}
		d.run(1)
	}
	d.run(10)
	if d.appends > 2*50+10 || len(d.executions) != 1+50*20 {
		t.Errorf("%d commands have taken %d appends", len(d.executions), d.appends)
	}
}

func TestARefusedCommandOutlastsThoseThatAreOnlySuspected(t *testing.T) {
	d := newOwnerChain(t, "bucket")
	d.kills = func(data string) bool { return data == "poison" }
	d.insist("poison")
	for round := range 3 {
		for i := range 256 {
			d.send(fmt.Sprint(round, "-", i))
		}
		d.store()
		d.succeed()
	}
	d.rewrite(func(r *pb.Record) {
		if n := len(r.Checkpoint.Attempts); n != 512 {
			t.Errorf("the checkpoint has %d attempts", n)
		}
	})
	if r := d.send("poison"); r.GetReason() != "invalid" {
		t.Errorf("the fatal command gets %v", r)
	}
}

func TestASuspectWaitsForItsNodesTurnAndThenTakesOneAppend(t *testing.T) {
	d := newOwnerChain(t, "bucket")
	sendAll := func() {
		for i := range 100 {
			d.send(fmt.Sprint(i))
		}
	}
	sendAll()
	d.store()
	d.succeed()
	free := false
	d.MayTest = func() bool { return free }
	sendAll()
	d.run(10)
	if len(d.executions) > 0 || d.Testing() {
		t.Fatalf("out of turn, the game has had %d commands", len(d.executions))
	}
	free, d.appends = true, 0
	d.run(10)
	if !d.final("99") || d.appends > 105 || d.Testing() {
		t.Errorf("after %d appends the last command is final: %v", d.appends, d.final("99"))
	}
}
