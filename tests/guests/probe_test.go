package guests

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/wasm"
	"github.com/tickmesh/tickmesh/internal/wasm/abi"
	"github.com/tickmesh/tickmesh/internal/wasm/toolchain"
)

// The probe is one game in each language, which uses every part of its library.
const probes = "tests/guests/testdata/probe/"

func eachProbe(t *testing.T, test func(t *testing.T, g game.Game, dir string)) {
	for _, language := range []string{"c", "cpp", "rust"} {
		t.Run(language, func(t *testing.T) { test(t, load(t, probes+language), probes+language) })
	}
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

var (
	fullSetup = game.Setup{Seed: 1<<63 + 5, Tick: 7812 * time.Microsecond, Options: []byte(`{"n":1}`), Level: []byte{9, 8}, Zone: "cave",
		Zones: []game.Zone{{Name: "main"}, {Name: "cave", Area: game.Area{MinX: -1, MinY: 2, MaxX: 3, MaxY: 4}, Entrance: true,
			Mode: "bucket", Tick: time.Second, Replication: "state"}}}
	fullEntity = game.Entity{ID: 1, Kind: 2, Owner: 3, Pos: game.Vec{X: 4, Y: 5, Z: 6}, Vel: game.Vec{X: 7, Y: 8, Z: 9},
		Acc: game.Vec{X: 10, Y: 11, Z: -12}, Angle: 65000, Teleports: 14, Priority: 215, Fields: [6]int32{16, 0, 0, 0, 17, -18},
		Avatar: true, Secret: true, SeenBy: game.ToSeats(200).Seats}
	fullExtras = game.Extras{ID: 1, More: game.NumbersOf(19, 0, -20), Private: game.NumbersOf(21), Text: "ada"}
)

// A field that package game gains must reach the C header and the Rust crate, and these tests, too.
func TestTheLibrariesKnowEveryField(t *testing.T) {
	for value, fields := range map[any]int{&game.Game{}: 12, &game.Setup{}: 6, &game.Zone{}: 6, &game.Step{}: 13, &game.Join{}: 7,
		&game.Command{}: 4, &game.Event{}: 5, &game.Removal{}: 3, &game.Entity{}: 14, &game.Extras{}: 4, &game.Globals{}: 2, &game.Reckoning{}: 4} {
		if got := reflect.TypeOf(value).Elem().NumField(); got != fields {
			t.Errorf("%T has %d fields, and sdk/rules mirrors %d", value, got, fields)
		}
	}
}

func TestTheDescriptionAndTheSetup(t *testing.T) {
	eachProbe(t, func(t *testing.T, g game.Game, _ string) {
		plain := g
		plain.New, plain.NewMove, plain.Level, plain.Zones = nil, nil, nil, nil
		same(t, "the game", plain, game.Game{Name: "probe", Version: "2", MaxPlayers: 9, PublicOptions: []string{"n"}, UpgradesFrom: []string{"0", "1"},
			Reckoning: game.Reckoning{Threshold: 3, Turn: 4, Heartbeat: 5 * time.Second, Horizon: 6 * time.Millisecond},
			Interest:  game.Interest{Near: 7, Far: 8}})
		zones, err := g.Zones(fullSetup)
		must(t, err)
		same(t, "the zones", zones, fullSetup.Zones)
		_, err = g.New(game.Setup{Zone: "refuse"})
		same(t, "the refusal", fmt.Sprint(err), "refused")

		s := start(t, g, fullSetup)
		must(t, s.(game.Admitter).Admit(game.Join{Data: make([]byte, 100)}, nil)) // overwrites the request
		same(t, "the setup", save(t, s), abi.Writer{}.Setup(fullSetup))
		err = s.(game.Admitter).Admit(game.Join{Seat: game.Nobody, Player: "cy"}, []game.Join{{Player: "al"}, {Player: "bo"}})
		same(t, "the reason", fmt.Sprint(err), "cy after bo")
	})
}

func TestAStepAndTheView(t *testing.T) {
	eachProbe(t, func(t *testing.T, g game.Game, _ string) {
		s := start(t, g, fullSetup)
		step := game.Step{Tick: 1 << 31, Ending: true, Leaves: []game.Seat{1, 2}, Disconnects: []game.Seat{3}, Reconnects: []game.Seat{4, 5, 6},
			Joins:    []game.Join{{Seat: 7, Player: "zoë", Team: "red", Data: []byte{0, 255}, Visitor: 8, From: "main", TurnedAway: true}, {Seat: 255}},
			Inputs:   []game.Input{{Seat: 7, Controls: game.Controls{Buttons: 1<<31 + 1, Data: []byte{9}}}, {Seat: 255}},
			Commands: []game.Command{{Seat: 7, Rewind: 10, Data: bytes.Repeat([]byte{11}, 1000)}, {Seat: game.Nobody, Key: true}}}
		want := step
		s.Step(&step)
		same(t, "the step", save(t, s), abi.Writer{}.Step(&want))
		want.Emit(game.Event{Kind: "result", Seat: game.Nobody, Data: fmt.Appendf(nil, "%0500d", 7), Key: true})
		want.Emit(game.Event{Kind: "hand", Seat: 2, Data: []byte("ace"), To: game.ToSeats(1, 255)})
		want.Emit(game.Event{Kind: "chat", Seat: 3, Data: []byte("hi"), Key: true, To: game.ToTeam("red")})
		want.Send(4, "cave", []byte("sword"))
		want.Remove(game.Removal{Seat: 5, Reason: "idle", Ban: true})
		want.Admission, want.Over = game.Backfill, true
		same(t, "the outcome", step, want)

		var quiet game.Step
		s.Step(&quiet)
		same(t, "the next outcome", quiet, game.Step{})
		same(t, "the next step", save(t, s), abi.Writer{}.Step(&quiet))
		same(t, "the view", s.(game.Viewer).View(nil), []game.Entity{{Owner: game.Nobody, Everywhere: true}, fullEntity})
		same(t, "the extras", game.FindExtras(game.ExtrasOf(s, nil), 1), fullExtras)
		same(t, "the globals", s.(game.GlobalViewer).Globals(), game.Globals{Fields: game.NumbersOf(0, 22), Text: "overtime"})
	})
}

func TestLoadAndUpgrade(t *testing.T) {
	eachProbe(t, func(t *testing.T, g game.Game, _ string) {
		s := start(t, g, fullSetup)
		for state, want := range map[string]string{"": "cut short", "ab": "cut short", "abcd": "too long"} {
			for _, err := range []error{s.UnmarshalBinary([]byte(state)), s.(game.Upgrader).Upgrade("1", []byte(state))} {
				if !strings.Contains(fmt.Sprint(err), want) {
					t.Errorf("the state %q gives %v", state, err)
				}
			}
		}
		must(t, s.UnmarshalBinary([]byte("abc")))
		same(t, "loaded", string(save(t, s)), "abc")
		must(t, s.(game.Upgrader).Upgrade("1", []byte("def")))
		same(t, "upgraded", string(save(t, s)), "def1")
	})
}

// `tickmesh dev` numbers the builds of one version, which the game's own Upgrade knows nothing of.
func TestTheStateOfAnEarlierBuildIsLoadedAsItIs(t *testing.T) {
	load(t, probes+"c")
	file, err := toolchain.Build(t.Context(), "../../"+probes+"c", toolchain.Options{})
	must(t, err)
	m, err := wasm.Compile(wasm.WithVersion(file, "dev-2", []string{"dev-1", "1"}))
	must(t, err)
	s := start(t, m.Game(), fullSetup)
	for version, want := range map[string]string{"dev-1": "abc", "1": "abc1"} {
		must(t, s.(game.Upgrader).Upgrade(version, []byte("abc")))
		same(t, "the state of "+version, string(save(t, s)), want)
	}
}

func TestMoveAndTheClientModule(t *testing.T) {
	eachProbe(t, func(t *testing.T, g game.Game, dir string) {
		whole, client := compile(t, dir, toolchain.Options{}), compile(t, dir, toolchain.Options{Client: true})
		for _, secret := range []string{"boom at", "explode", "overtime", "sword"} {
			if !bytes.Contains(whole.Sandboxed(), []byte(secret)) || bytes.Contains(client.Sandboxed(), []byte(secret)) {
				t.Errorf("%q must be in the module, and not in the client module", secret)
			}
		}
		same(t, "the client module", []any{client.ClientOnly(), client.Game().Name, client.Game().Reckoning}, []any{true, g.Name, g.Reckoning})
		for _, g := range []game.Game{g, client.Game()} {
			move, err := g.NewMove(fullSetup)
			must(t, err)
			for sees, got := range map[int32]game.Entity{5: fullEntity, 3: {Everywhere: true, Acc: game.Vec{X: math.MaxInt32}}} {
				want := got
				want.Coast(65535)
				extras := map[int32]game.Extras{5: fullExtras}[sees]
				wantExtras := game.Extras{ID: extras.ID, More: extras.More.With(31, 9), Private: extras.Private.With(0, extras.Private.At(0)-2), Text: extras.Text}
				want.Fields[0], want.Fields[1] = 40, sees
				move(&got, &extras, game.Controls{Buttons: 65535, Data: []byte{0, 254}}, 40*time.Millisecond)
				same(t, "the avatar", got, want)
				same(t, "its extras", extras, wantExtras)
			}
		}
	})
}

func TestAPanicHasItsMessageAndItsFunction(t *testing.T) {
	eachProbe(t, func(t *testing.T, g game.Game, _ string) {
		defer func() {
			text := fmt.Sprint(recover())
			t.Log(text)
			if line, _, _ := strings.Cut(text, "\n"); !strings.Contains(line, "boom at 13") || !strings.Contains(line, "explode") || strings.Contains(line, "panicking") {
				t.Error("the first line must have the message and the function, and not the frames of the panic itself")
			}
		}()
		start(t, g, fullSetup).Step(&game.Step{Tick: 13})
	})
}

func TestTheArithmeticIsGos(t *testing.T) {
	encode := func(values ...any) (b []byte) {
		for _, v := range values {
			b, _ = binary.Append(b, binary.LittleEndian, v)
		}
		return b
	}
	eachProbe(t, func(t *testing.T, g game.Game, _ string) {
		s, r := start(t, g, fullSetup), game.Rand(1)
		number := func() int32 {
			if r.IntN(4) == 0 {
				return []int32{0, 1, -1, math.MinInt32, math.MaxInt32}[r.IntN(5)]
			}
			return int32(r.Uint64()) >> r.IntN(32)
		}
		for i := range 1 << 16 {
			u, v := game.Vec{X: number(), Y: number(), Z: number()}, game.Vec{X: number(), Y: number(), Z: number()}
			n, d, a, root := number(), number()|1, game.Angle(i), uint64(uint32(number()))
			rand := game.Rand([]uint64{r.Uint64(), root * root, root*root - 1}[i%3])
			step := game.Step{Tick: 14, Commands: []game.Command{{Data: encode(u, v, n, d, a, rand)}}}
			s.Step(&step)
			var inside int64
			if (game.Area{MinX: v.X, MinY: v.Y, MaxX: v.Z, MaxY: n}).Contains(u) {
				inside = 1
			}
			want := encode([]game.Vec{u.Add(v), u.Sub(v), u.Scale(n, d), u.WithLen(n), u.Limit(n), u.Rotate(a), a.Vec(n)},
				[]int64{u.Dot(v), u.Cross(v), int64(u.Len()), int64(u.Dist(v)), int64(u.Angle()), int64(game.MulDiv(v.X, n, d)),
					int64(game.Sqrt(uint64(rand))), int64(a.Sin()), int64(a.Cos()), int64(a.Sub(game.Angle(n))), inside})
			want = append(want, encode(rand.Uint64(), int32(rand.IntN(int(d&math.MaxInt32))))...)
			if got := step.Events[0].Data; !slices.Equal(got, want) {
				t.Fatalf("%v, %v, %d, %d and %d give\n%x, want\n%x", u, v, n, d, a, got, want)
			}
		}
	})
}
