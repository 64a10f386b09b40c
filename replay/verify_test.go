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
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/replayfile"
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

func (c *counter) AppendBinary(b []byte) ([]byte, error) {
	return binary.LittleEndian.AppendUint64(b, c.n), nil
}

func (c *counter) UnmarshalBinary(b []byte) error {
	_, err := binary.Decode(b, binary.LittleEndian, &c.n)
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
	spec.GameVersion = "1"
	return playedWith(games, spec, ticks, "")
}

// playedWith upgrades the match between its epochs, if there is a version to go to.
func playedWith(games protocol.Games, spec *pb.Spec, ticks int, upgrade string) []schema.Entry {
	spec.Match = "m"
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
			if i == ticks-1 && epoch == 1 && upgrade != "" {
				m.Upgrade(now, upgrade)
			} else if i == ticks-1 && epoch == 1 {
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

func encoded(blocks []schema.Entry) []byte {
	var e replayfile.Encoder
	file := e.Header()
	for _, b := range blocks {
		file = append(file, must(e.Block(b))...)
	}
	return append(file, e.End()...)
}

func read(blocks []schema.Entry) (*File, error) {
	file := encoded(blocks)
	return Read(bytes.NewReader(file), int64(len(file)))
}

func fileOf(blocks []schema.Entry) *File { return must(read(blocks)) }

func verify(games protocol.Games, blocks []schema.Entry) (*Result, error) {
	f, err := read(blocks)
	if err != nil {
		return nil, err
	}
	return f.Verify(context.Background(), Check{Games: games})
}

func TestASavedJournalVerifies(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.replay")
	if err := os.WriteFile(path, encoded(played(50)), 0o600); err != nil {
		t.Fatal(err)
	}
	file := must(Open(path))
	defer file.Close()
	r := must(file.Verify(t.Context(), Check{Games: counting("1", 0)}))
	if !r.Verified || r.Ticks < 100 || r.Reason != "backend" || !reflect.DeepEqual(r.Epochs, []Epoch{{1, "node-1", 0}, {2, "node-2", 50}}) {
		t.Errorf("%+v", r)
	}
}

func TestTheFirstTickThatDiffersIsNamed(t *testing.T) {
	entries := played(20)
	for slip := game.Tick(1); slip <= 40; slip++ {
		r := must(verify(counting("1", slip), entries))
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
	if r := must(verify(announcing(7, "ann"), entries)); !r.Verified {
		t.Errorf("%+v", r.Mismatch)
	}
	for _, c := range []struct {
		at, differs game.Tick
		data, says  string
	}{{7, 7, "bob", `"bob"`}, {5, 5, "ann", `"ann"`}, {9, 7, "ann", "no event"}, {0, 7, "", "no event"}} {
		r := must(verify(announcing(c.at, c.data), entries))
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
	if r := must(verify(counting("1", 0), entries)); !r.Verified || r.FirstTick != 20 || r.Ticks < 20 {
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
		if _, err := verify(c.games, c.entries); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAFileHasEachZoneOnceAndOneMatch(t *testing.T) {
	zone := func(name string) []schema.Entry { return []schema.Entry{{Kind: replayfile.Zone, Owner: name}} }
	entries, module := played(3), []schema.Entry{{Kind: replayfile.Module, Data: []byte("code")}}
	if got := must(fileOf(slices.Concat(zone("main"), entries, module)).Modules()); len(got) != 1 || string(got[0]) != "code" {
		t.Errorf("the modules are %q", got)
	}
	for _, blocks := range [][]schema.Entry{
		slices.Concat(zone("main"), entries, zone("main"), entries), slices.Concat(zone("east"), entries), slices.Concat(zone("east"), zone("main"), entries),
	} {
		if _, err := read(blocks); !errors.Is(err, ErrDamaged) {
			t.Errorf("got %v", err)
		}
	}
}

// FuzzRecords goes behind the checksums, which a fuzzer does not get past.
func FuzzRecords(f *testing.F) {
	entries := played(10)
	for _, e := range entries[1:] {
		f.Add(entries[0].Data, e.Data)
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		file, err := read([]schema.Entry{{Data: first}, {Data: second}})
		if err != nil {
			return
		}
		r, err := file.Verify(context.Background(), Check{Games: counting("1", 0)})
		if err == nil && r.Verified == (r.Mismatch != nil) {
			t.Errorf("%+v", r)
		}
		if p, err := file.Play("", counting("1", 0)...); err == nil && p.Seek(p.Zone().Last) == nil && p.Seek(p.Zone().First) != nil {
			t.Error("the first tick plays once, and not twice")
		}
	})
}
