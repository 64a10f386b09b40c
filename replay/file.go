// Package replay fetches a match's replay from a cluster, plays it back, and verifies it.
//
// A replay has all that the players sent, and so everything that the game hides. Filter what you show to others.
package replay

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/storage/replayfile"
	"github.com/tickmesh/tickmesh/internal/wasm"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// What can be wrong with a file. Test for these with errors.Is.
var (
	ErrNotReplay = replayfile.ErrNotReplay
	ErrVersion   = replayfile.ErrVersion
	ErrTruncated = replayfile.ErrTruncated
	ErrDamaged   = replayfile.ErrDamaged
)

// File is a replay file. It keeps an index in memory, and reads records as they are needed. It is safe for concurrent use.
type File struct {
	Match, Nonce, Game string

	source   io.ReaderAt
	opened   *os.File // by Open
	zones    []*journal
	modules  []extent
	compiled func() (protocol.Library, error) // the modules, once they are needed
}

// Zone describes one of a file's zones.
type Zone struct {
	Name string        // game.MainZone in a match of one
	Tick time.Duration // the length of a tick
	// First is 0, unless the cluster no longer had the beginning.
	First, Last game.Tick
	// Reason and Detail say why the match ended, if it has.
	Reason, Detail string
}

// A journal is the index of a zone's records.
type journal struct {
	Zone
	records []record
}

type extent struct {
	offset int64
	size   int
}

type record struct {
	extent
	epoch    protocol.Epoch
	owner    string
	last     game.Tick
	snapshot bool // it has the game's state after last
}

// Open checks a file and indexes it. Close it when you are done.
func Open(path string) (*File, error) {
	opened, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f, err := index(opened, opened)
	if err != nil {
		opened.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	f.opened = opened
	return f, nil
}

// Read is Open for a file that is elsewhere, such as in a bytes.Reader.
func Read(r io.ReaderAt, size int64) (*File, error) { return index(io.NewSectionReader(r, 0, size), r) }

// Close closes the file that Open has opened.
func (f *File) Close() error {
	if f.opened == nil {
		return nil
	}
	return f.opened.Close()
}

func index(from io.Reader, source io.ReaderAt) (*File, error) {
	f := &File{source: source}
	f.compiled = sync.OnceValues(f.compile)
	state, named := master.NewState(nil), ""
	err := replayfile.Read(from, func(b replayfile.Block, offset int64) error {
		switch b.Kind {
		case replayfile.Module:
			f.modules = append(f.modules, extent{offset, len(b.Data)})
		case replayfile.Zone:
			if named != "" && state.Spec == nil {
				return fmt.Errorf("%w: zone %.80q has no record", ErrDamaged, named)
			}
			state, named = master.NewState(nil), b.Owner
		default:
			return f.addRecord(state, named, b, offset)
		}
		return nil
	})
	if err == nil && state.Spec == nil {
		err = errors.New("the journal is empty")
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

// addRecord has the state of the record's zone check it.
func (f *File) addRecord(state *master.State, named string, b replayfile.Block, offset int64) error {
	first := state.Spec == nil
	r, err := state.Apply(b.Data)
	if errors.Is(err, master.ErrFormat) {
		return fmt.Errorf("%w: %w", ErrVersion, err)
	} else if err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if first {
		if err := f.addZone(state, named); err != nil {
			return err
		}
	}
	j := f.zones[len(f.zones)-1]
	if n := len(j.records); n > 0 && j.records[n-1].owner == b.Owner {
		b.Owner = j.records[n-1].owner // one copy does for an epoch
	}
	j.records = append(j.records, record{extent{offset, len(b.Data)}, b.Epoch, b.Owner, state.Final, len(r.Checkpoint.GetSnapshot()) > 0})
	j.Last, j.Reason, j.Detail = state.Final, state.Ending.GetReason(), state.Ending.GetDetail()
	return nil
}

func (f *File) addZone(state *master.State, named string) error {
	spec := state.Spec
	name, nonce := cmp.Or(spec.Zone, game.MainZone), fmt.Sprintf("%x", spec.Nonce)
	if len(f.zones) == 0 {
		f.Match, f.Nonce, f.Game = spec.Match, nonce, spec.Game
	}
	if _, err := f.journal(name); err == nil || len(f.zones) == game.MaxZones || name != cmp.Or(named, name) || spec.Match != f.Match || nonce != f.Nonce {
		return fmt.Errorf("%w: zone %.80q does not belong where it is", ErrDamaged, name)
	}
	tick := protocol.Micros(spec.Tick) + time.Duration(spec.TickNanos)
	f.zones = append(f.zones, &journal{Zone: Zone{Name: name, Tick: tick, First: state.Final}})
	return nil
}

// Zones lists the file's zones, the main one first.
func (f *File) Zones() (all []Zone) {
	for _, j := range f.zones {
		all = append(all, j.Zone)
	}
	return all
}

// journal returns the zone with a name, or with none the first.
func (f *File) journal(name string) (*journal, error) {
	if i := slices.IndexFunc(f.zones, func(j *journal) bool { return name == "" || j.Name == name }); i >= 0 {
		return f.zones[i], nil
	}
	var names []string
	for _, j := range f.zones {
		names = append(names, j.Name)
	}
	return nil, fmt.Errorf("the replay has no zone %.80q, only %s", name, strings.Join(names, ", "))
}

// Modules returns the WebAssembly modules of the game's versions, if it is not compiled in.
func (f *File) Modules() (all [][]byte, err error) {
	for _, at := range f.modules {
		module, err := f.read(at)
		if err != nil {
			return nil, err
		}
		all = append(all, module)
	}
	return all, nil
}

// catalog returns the games that can execute the file.
func (f *File) catalog(games []game.Game) (protocol.Library, error) {
	modules, err := f.compiled()
	return append(protocol.Games(games).Library(), modules...), err
}

// compile makes games of the file's modules. They run in the sandbox, since a file may come from anybody.
func (f *File) compile() (all protocol.Library, err error) {
	for i, at := range f.modules {
		file, err := f.read(at)
		if err != nil {
			return nil, err
		}
		m, err := wasm.Compile(file)
		if err == nil && m.ClientOnly() {
			err = errors.New("it is only for clients")
		}
		if err != nil {
			return nil, fmt.Errorf("module %d of the replay cannot run: %w", i+1, err)
		}
		hash := m.Hash()
		all = append(all, protocol.Rules{Game: m.Game(), Hash: hash[:]})
	}
	return all, nil
}

func (f *File) read(at extent) ([]byte, error) {
	data := make([]byte, at.size)
	if n, err := f.source.ReadAt(data, at.offset); n < len(data) {
		return nil, fmt.Errorf("the replay cannot be read again: %w", err)
	}
	return data, nil
}

func (f *File) decode(at record) (*pb.Record, error) {
	data, err := f.read(at.extent)
	if err != nil {
		return nil, err
	}
	r := new(pb.Record)
	if r.UnmarshalVT(data) != nil || game.Tick(r.Last) != at.last {
		return nil, fmt.Errorf("%w: it has changed since it was opened", ErrDamaged)
	}
	return r, nil
}

// lacking explains why a zone's ticks cannot be executed.
func lacking(games protocol.Library, spec *pb.Spec) error {
	if _, ok := protocol.GameOf(games, spec); ok {
		return fmt.Errorf("only the end of match %s is still kept, so there is no tick to execute", spec.Match)
	}
	have := []string{}
	for _, g := range games {
		have = append(have, g.Name+" version "+g.Version)
	}
	return fmt.Errorf("match %s needs the game %s version %s, and this program has %s; replay it with the program that ran it",
		spec.Match, spec.Game, spec.GameVersion, cmp.Or(strings.Join(have, ", "), "none"))
}
