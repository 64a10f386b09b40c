// Package wasm runs a game whose rules are a WebAssembly module, as one more [game.Game].
// docs/reference/modules.md specifies the interface.
//
// A module's failure is a panic of the function that called it, as it is with a game that is compiled in.
package wasm

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"sync/atomic"
	"unicode/utf8"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/wasm/abi"
	"github.com/tickmesh/tickmesh/internal/wasm/sandbox"
)

// MaxSize is the most bytes that a module's file may have.
const MaxSize = sandbox.MaxSize

// Hash is the SHA-256 of a module's file.
type Hash [sha256.Size]byte

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// Module is a compiled module. It is safe for concurrent use.
type Module struct {
	hash     Hash
	code     []byte
	runtime  wazero.Runtime
	compiled wazero.CompiledModule
	image    atomic.Pointer[image] // nil if every instance has to start by itself
	game     game.Game
	has      abi.Features
	unknown  []string // the versions of UpgradesFrom that only WithVersion has listed
}

// Sandbox checks a module's file and returns what [Module.Sandboxed] would, without compiling it. It does not
// find wrong types in the code, or a bad description.
func Sandbox(file []byte) ([]byte, error) { return sandbox.Rewrite(file) }

// Compile checks, sandboxes and compiles a module's file, and asks it for its game. That takes milliseconds
// for C or Rust, and seconds for Go.
func Compile(file []byte) (*Module, error) {
	code, err := sandbox.Rewrite(file)
	if err != nil {
		return nil, err
	}
	return compile(code, sha256.Sum256(file))
}

// CompileSandboxed compiles what [Module.Sandboxed] returned on a node. It trusts that code to limit its own
// work, so it is for clients only.
func CompileSandboxed(code []byte) (*Module, error) {
	return compile(bytes.Clone(code), sha256.Sum256(code))
}

func compile(code []byte, hash Hash) (_ *Module, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the module cannot be loaded: %v", cause)
		}
	}()
	ctx := context.Background()
	config := wazero.NewRuntimeConfig().WithCoreFeatures(api.CoreFeaturesV2 &^ api.CoreFeatureSIMD).
		WithMemoryLimitPages(sandbox.MaxPages).WithCustomSections(true)
	// A runtime of its own lets the garbage collector free the machine code after the last state.
	m := &Module{hash: hash, code: code, runtime: wazero.NewRuntimeWithConfig(ctx, config)}
	_, err = m.runtime.NewHostModuleBuilder("tickmesh").NewFunctionBuilder().
		WithGoModuleFunction(api.GoModuleFunc(log), []api.ValueType{api.ValueTypeI32, api.ValueTypeI32}, nil).
		Export("log").Instantiate(ctx)
	if err != nil {
		return nil, err
	}
	if m.compiled, err = m.runtime.CompileModule(ctx, code); err != nil {
		return nil, fmt.Errorf("the module is not valid WebAssembly: %w", err)
	}
	first := m.instantiate()
	defer first.close()
	m.image.Store(first.takeImage(maxImage + len(code)))
	if err := m.describe(first); err != nil {
		return nil, fmt.Errorf("the module's description is refused: %w", err)
	}
	m.bind()
	return m, nil
}

var (
	validName    = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
	validVersion = regexp.MustCompile(`^\PC*$`) // with the length in it, it would take 1.4 MB
)

func (m *Module) describe(in *instance) error {
	r := abi.NewReader(must(in.call(abi.Describe, nil, budget)))
	m.game, m.has = r.Description()
	g := &m.game
	for _, section := range m.compiled.CustomSections() {
		if section.Name() == sandbox.VersionSection && r.Err() == nil {
			r = abi.NewReader(section.Data())
			own := g.UpgradesFrom
			g.Version, g.UpgradesFrom = r.Text(), r.Texts()
			m.unknown = slices.DeleteFunc(slices.Clone(g.UpgradesFrom), func(v string) bool { return slices.Contains(own, v) })
		}
	}
	switch k := g.Reckoning; {
	case r.Err() != nil:
		return r.Err()
	case !validName.MatchString(g.Name):
		return fmt.Errorf("the name %.80q is not 1 to 64 of A-Z a-z 0-9 _ -", g.Name)
	case !validVersion.MatchString(g.Version) || utf8.RuneCountInString(g.Version) > 64:
		return fmt.Errorf("the version %.80q is not up to 64 printable characters", g.Version)
	case k.Threshold < 0 || k.Heartbeat < 0 || k.Horizon < 0 || g.Interest.Near < 0 || g.Interest.Far < 0:
		return errors.New("a value of its reckoning or its interest is negative")
	case m.has&abi.HasState == 0 && (m.has == 0 || m.has&^abi.OfClient != 0):
		return errors.New("without the feature state, it must have move or new_move, and nothing else")
	case m.has&(abi.HasGlobals|abi.HasView) == abi.HasGlobals:
		return errors.New("it has the feature globals without view")
	}
	return nil
}

// bind gives the game the functions that the module has.
func (m *Module) bind() {
	g := &m.game
	if m.has&abi.HasState != 0 {
		g.New = m.newState
	}
	if m.has&abi.HasNewMove != 0 {
		g.NewMove = m.newMove
	} else if m.has&abi.HasMove != 0 {
		// Not Move, since a module's move also gets the extras, and since no two matches may share an instance.
		g.NewMove = func(game.Setup) (game.MoveFunc, error) { return (&mover{module: m}).move, nil }
	}
	if m.has&abi.HasLevel != 0 {
		g.Level = func(s game.Setup) ([]byte, error) { return m.once(abi.Level, s) }
	}
	if m.has&abi.HasZones != 0 {
		g.Zones = func(s game.Setup) ([]game.Zone, error) {
			reply, err := m.once(abi.Zones, s)
			if err != nil {
				return nil, err
			}
			r := abi.NewReader(reply)
			zones := r.Zones()
			checkReply(abi.Zones, &r)
			return zones, nil
		}
	}
}

// once makes a call in an instance of its own.
func (m *Module) once(c abi.Call, s game.Setup) ([]byte, error) {
	in := m.instantiate()
	defer in.close()
	reply, err := refusal(in.call(c, abi.Writer{}.Setup(s), budget))
	return append([]byte(nil), reply...), err
}

// Game returns the module's game. Its New is nil if the module is ClientOnly. Its states hold memory outside
// Go's heap, so pass each to [game.Release] when it is no longer needed.
func (m *Module) Game() game.Game { return m.game }

// ClientOnly reports whether the module can only move an avatar.
func (m *Module) ClientOnly() bool { return m.has&abi.HasState == 0 }

// Hash returns the hash of the bytes that were compiled.
func (m *Module) Hash() Hash { return m.hash }

// Sandboxed returns the module as it is run, here and by clients. Do not change it.
func (m *Module) Sandboxed() []byte { return m.code }

// Close frees the started instance that new ones are copied from. Its game and its states go on working, and the
// garbage collector frees the machine code after the last of them.
func (m *Module) Close() error {
	m.image.Store(nil)
	return nil
}

// WithVersion returns a module's file with another Version and UpgradesFrom than its code describes. The state
// of a version that the code does not list is loaded as it is.
func WithVersion(file []byte, version string, upgradesFrom []string) []byte {
	section := append([]byte{byte(len(sandbox.VersionSection))}, sandbox.VersionSection...)
	section = abi.Writer(section).Text(version).Texts(upgradesFrom)
	return slices.Concat(file, binary.AppendUvarint([]byte{0}, uint64(len(section))), section)
}

// ReadFile reads a module's file, and refuses one that is too large without reading it all.
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	file, err := io.ReadAll(io.LimitReader(f, MaxSize+1))
	if len(file) > MaxSize {
		return nil, fmt.Errorf("%s is too large: a module may have %d bytes", path, MaxSize)
	}
	return file, err
}
