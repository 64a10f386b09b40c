package replay

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/testkit"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// counter adds up what it is sent. At the tick slip, if there is one, it miscounts.
type counter struct {
	n    uint64
	slip game.Tick
}

func (c *counter) Step(s *game.Step) {
	c.n += 1 + 1000*uint64(len(s.Commands))
	if s.Tick == c.slip {
		c.n++
	}
}

func (c *counter) AppendBinary(b []byte) ([]byte, error) { return order.AppendUint64(b, c.n), nil }

func (c *counter) UnmarshalBinary(b []byte) error {
	_, err := binary.Decode(b, order, &c.n)
	return err
}

func counting(version string, slip game.Tick) protocol.Games {
	return protocol.Games{{Name: "counter", Version: version, New: func(game.Setup) (game.State, error) { return &counter{slip: slip}, nil }}}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// played is the journal of a match with two epochs of so many ticks each.
func played(ticks int) []schema.Entry { return playedBy(counting("1", 0), ticks) }

func playedBy(games protocol.Games, ticks int) []schema.Entry {
	spec := must(api.Settings{Game: "counter", Scheme: api.Scheme{Mode: "bucket"}, MinPlayers: new(0)}.Spec())
	spec.Match, spec.GameVersion = "m", "1"
	records := [][]byte{must(master.FirstRecord(games[0], spec, &pb.Roster{}))}
	entries := []schema.Entry{{Epoch: 1, Owner: "node-1", Kind: schema.Checkpoint, Data: records[0]}}
	now := time.Second
	for epoch := protocol.Epoch(1); epoch <= 2; epoch++ {
		owner := fmt.Sprint("node-", epoch)
		m := master.New(must(master.ReadState(games, records)), owner, epoch, now)
		m.Start(now)
		for i := range ticks {
			now += 40 * time.Millisecond
			m.Command(now, master.KeyOf(now.String()), nil)
			m.Advance(now)
			if i == ticks-1 && epoch == 1 {
				m.HandOver()
			} else if i == ticks-1 {
				m.End(protocol.EndBackend, "enough")
			}
			if data, checkpoint := m.Record(now); data != nil {
				kind := map[bool]schema.Kind{false: schema.Ticks, true: schema.Checkpoint}[checkpoint]
				records, entries = append(records, data), append(entries, schema.Entry{Epoch: epoch, Owner: owner, Kind: kind, Data: data})
				m.Stored()
			}
		}
		m.Published(uint64(len(m.Outbox())))
		if epoch == 2 {
			entries = append(entries, schema.Entry{Epoch: epoch, Owner: owner, Kind: schema.Closing, Data: m.Closing()})
		}
	}
	return entries
}

func journalOf(entries []schema.Entry) Journal {
	return func(yield func(schema.Entry, error) bool) {
		for i := 0; i < len(entries) && yield(entries[i], nil); {
			i++
		}
	}
}

func encoded(entries []schema.Entry) []byte {
	var b bytes.Buffer
	return must(&b, write(&b, journalOf(entries))).Bytes()
}

func decoded(data []byte) (entries []schema.Entry, err error) {
	err = read(bytes.NewReader(data), func(e schema.Entry) bool {
		entries = append(entries, e)
		return true
	})
	return entries, err
}

func TestASavedJournalVerifies(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.replay")
	if err := Save(path, journalOf(played(50))); err != nil {
		t.Fatal(err)
	}
	r := must(Verify(t.Context(), counting("1", 0), File(path), nil))
	if !r.Verified || r.Ticks < 100 || r.Reason != "backend" || !reflect.DeepEqual(r.Epochs, []Epoch{{1, "node-1", 0}, {2, "node-2", 50}}) {
		t.Errorf("%+v", r)
	}
}

func TestTheFirstTickThatDiffersIsNamed(t *testing.T) {
	entries := played(20)
	for slip := game.Tick(1); slip <= 40; slip++ {
		r := must(Verify(t.Context(), counting("1", slip), journalOf(entries), nil))
		if r.Verified || r.Mismatch.Tick != slip || r.LastTick != slip-1 {
			t.Errorf("a slip at %d: %+v %+v", slip, r, r.Mismatch)
		}
	}
}

// announcer is a counter with a key event in one tick, which leaves no mark on the state.
type announcer struct {
	counter
	at   game.Tick
	data string
}

func (a *announcer) Step(s *game.Step) {
	a.counter.Step(s)
	if s.Tick == a.at {
		s.Emit(game.Event{Kind: "winner", Key: true, Data: []byte(a.data)})
	}
}

func TestAKeyEventThatDiffersIsNamed(t *testing.T) {
	announcing := func(at game.Tick, data string) protocol.Games {
		return protocol.Games{{Name: "counter", Version: "1", New: func(game.Setup) (game.State, error) { return &announcer{at: at, data: data}, nil }}}
	}
	entries := playedBy(announcing(7, "ann"), 20)
	if r := must(Verify(t.Context(), announcing(7, "ann"), journalOf(entries), nil)); !r.Verified {
		t.Errorf("%+v", r.Mismatch)
	}
	for _, c := range []struct {
		at, differs game.Tick
		data, says  string
	}{{7, 7, "bob", `"bob"`}, {5, 5, "ann", `"ann"`}, {9, 7, "ann", "no event"}, {0, 7, "", "no event"}} {
		r := must(Verify(t.Context(), announcing(c.at, c.data), journalOf(entries), nil))
		if r.Verified || r.Mismatch.Tick != c.differs || !strings.Contains(r.Mismatch.Replay, c.says) {
			t.Errorf("%+v gives %+v", c, r.Mismatch)
		}
	}
}

func TestAReplayBeginsAtAnyCheckpoint(t *testing.T) {
	entries := played(20)
	for entries = entries[1:]; entries[0].Kind != schema.Checkpoint; {
		entries = entries[1:]
	}
	if r := must(Verify(t.Context(), counting("1", 0), journalOf(entries), nil)); !r.Verified || r.FirstTick != 20 || r.Ticks < 20 {
		t.Errorf("%+v", r)
	}
}

func TestWhatCannotBeJudgedIsAnError(t *testing.T) {
	entries := played(20)
	for want, c := range map[string]struct {
		games   protocol.Games
		entries []schema.Entry
	}{
		"needs the game counter version 1, and this program has counter version 2": {counting("2", 0), entries},
		"only the end":     {counting("1", 0), entries[len(entries)-1:]},
		"journal is empty": {counting("1", 0), nil},
		"follows tick":     {counting("1", 0), []schema.Entry{entries[0], entries[4]}},
	} {
		if _, err := Verify(t.Context(), c.games, journalOf(c.entries), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEveryCutAndEveryFlippedBitIsNamed(t *testing.T) {
	data := encoded(played(3))
	for i := range data {
		if _, err := decoded(data[:i]); !errors.Is(err, ErrTruncated) {
			t.Fatalf("cut at %d: %v", i, err)
		}
		want := ErrDamaged
		if i < len(magic) {
			want = ErrNotReplay
		} else if i < len(magic)+2 {
			want = ErrVersion
		}
		for bit := range 8 {
			data[i] ^= 1 << bit
			if _, err := decoded(data); !errors.Is(err, want) {
				t.Fatalf("bit %d of byte %d: %v", bit, i, err)
			}
			data[i] ^= 1 << bit
		}
	}
	if _, err := decoded(append(data, 0)); !errors.Is(err, ErrDamaged) {
		t.Errorf("a byte too many: %v", err)
	}
}

func TestAFailedSaveLeavesTheOldFile(t *testing.T) {
	dir := t.TempDir()
	path, broken := filepath.Join(dir, "m.replay"), errors.New("broken")
	if err := os.WriteFile(path, []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	err := Save(path, func(yield func(schema.Entry, error) bool) { yield(schema.Entry{}, broken) })
	if !errors.Is(err, broken) || string(must(os.ReadFile(path))) != "old" || len(must(os.ReadDir(dir))) != 1 {
		t.Errorf("%v, and the folder has %v", err, must(os.ReadDir(dir)))
	}
}

func TestReadingAClusterChangesNothing(t *testing.T) {
	nc := testkit.JetStream(t)
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience) // without one, a request has 5 s
	defer cancel()
	js := must(jetstream.New(nc))
	streams := func() map[string]jetstream.StreamConfig {
		all := map[string]jetstream.StreamConfig{}
		for info := range js.ListStreams(ctx).Info() {
			all[info.Config.Name] = info.Config
		}
		return all
	}
	verify := func(match string) (*Result, error) {
		return Verify(ctx, counting("1", 0), Cluster(ctx, nc, match), nil)
	}
	if _, err := verify("m"); err == nil || !strings.Contains(err.Error(), "no journal") || len(streams()) > 0 {
		t.Fatalf("on an empty NATS: %v, and it has %v", err, streams())
	}

	store := must(journal.Open(ctx, nc, journal.Config{Retention: time.Hour, MaxBytes: 77<<20 + 7}))
	entries, before := played(50), streams()
	w := must(journalwriter.Create(ctx, store, schema.ZoneID{Match: "m", Zone: protocol.MainZone}, "node-1", entries[0].Data))
	for _, e := range entries[1:] {
		must(0, w.Append(ctx, e.Data, e.Kind))
	}
	if r, err := verify("m"); err != nil || !r.Verified || r.Ticks < 100 {
		t.Errorf("%+v, %v", r, err)
	}
	if _, err := verify("other"); err == nil || !strings.Contains(err.Error(), "no journal of a match other") {
		t.Error(err)
	}
	if after := streams(); !reflect.DeepEqual(before, after) {
		t.Errorf("the streams were %+v, and are %+v", before, after)
	}
}

func FuzzFile(f *testing.F) {
	f.Add(encoded(played(3)))
	f.Add(encoded(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		if entries, err := decoded(data); err == nil && !bytes.Equal(encoded(entries), data) {
			t.Error("it read what Save would not write")
		}
	})
}

// FuzzRecords goes behind the checksums, which a fuzzer does not get past.
func FuzzRecords(f *testing.F) {
	entries := played(10)
	for _, e := range entries[1:] {
		f.Add(entries[0].Data, e.Data)
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		entries := must(decoded(encoded([]schema.Entry{{Data: first}, {Data: second}})))
		if r, err := Verify(context.Background(), counting("1", 0), journalOf(entries), nil); err == nil && r.Verified == (r.Mismatch != nil) {
			t.Errorf("%+v", r)
		}
	})
}
