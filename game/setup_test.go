package game_test

import (
	"encoding/binary"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

func TestNewMoveGetsOnlyWhatIsPublic(t *testing.T) {
	for options, want := range map[string]string{
		`{"speed": 3, "code": 7}`:         `{"speed":3}`,
		`{"speed": 3, "SPEED": [4, 5]}`:   `{"speed":[4,5]}`,
		`{"code": {"speed": 3}}`:          ``,
		`{"map": "a", "speed": "1e9999"}`: `{"map":"a","speed":"1e9999"}`,
		`[]`:                              ``,
		`{"speed": `:                      ``,
		``:                                ``,
	} {
		var whole, public game.Setup
		g := game.Game{
			PublicOptions: []string{"speed", "map"},
			Level:         func(s game.Setup) ([]byte, error) { return []byte{byte(s.Seed)}, nil },
			New:           func(s game.Setup) (game.State, error) { whole = s; return nil, nil },
			NewMove:       func(s game.Setup) (game.MoveFunc, error) { public = s; return nil, nil },
		}
		setup := game.Setup{Seed: 9, Tick: time.Second, Options: []byte(options), Zone: "z", Zones: []game.Zone{{Name: "z"}}}
		p, err := g.Prepare(setup)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = p.NewState()
		_, _ = p.NewMove()
		setup.Level = []byte{9}
		if !reflect.DeepEqual(whole, setup) {
			t.Errorf("New gets %+v", whole)
		}
		if !reflect.DeepEqual(public, game.Setup{Tick: time.Second, Zone: "z", Level: []byte{9}, Options: public.Options}) || string(public.Options) != want {
			t.Errorf("of %s, NewMove gets %+v with %s", options, public, public.Options)
		}
	}
}

func FuzzPublicOptions(f *testing.F) {
	f.Add(`{"Speed": {"a": 1}, "code": 7}`)
	f.Fuzz(func(t *testing.T, options string) {
		p, _ := game.Game{PublicOptions: []string{"speed"}}.Prepare(game.Setup{Options: []byte(options)})
		var got map[string]json.RawMessage
		if text := p.Public.Options; text != nil && (json.Unmarshal(text, &got) != nil || len(got) != 1 || got["speed"] == nil) {
			t.Errorf("got %s", text)
		}
	})
}

func TestTheLargestLevel(t *testing.T) {
	for size, ok := range map[int]bool{256 << 10: true, 256<<10 + 1: false} {
		if _, err := (game.Game{}).WithLevel(make([]byte, size)).Prepare(game.Setup{}); (err == nil) != ok {
			t.Errorf("%d bytes give %v", size, err)
		}
	}
}

func TestNumbersAreValues(t *testing.T) {
	a := game.NumbersOf(-1, 0, 256, 0, 0)
	b := a.With(5, 7)
	if a.Len() != 3 || b.Len() != 6 || a.At(0) != -1 || a.At(2) != 256 || a.At(5) != 0 || b.At(5) != 7 || b.With(5, 0) != a || game.NumbersOf(0) != (game.Numbers{}) {
		t.Errorf("%v and %v", a, b)
	}
	var back game.Numbers
	if text, _ := json.Marshal(a); string(text) != "[-1,0,256]" || json.Unmarshal(text, &back) != nil || back != a {
		t.Errorf("%s comes back as %v", text, back)
	}
}

func TestTheLimitsOfExtras(t *testing.T) {
	most, over, text := game.Numbers{}.With(31, 1), game.Numbers{}.With(32, 1), strings.Repeat("x", 64)
	var view []game.Entity
	var crowd []game.Extras
	for id := range game.EntityID(512<<10/128 + 1) {
		view, crowd = append(view, game.Entity{ID: 2 * id}), append(crowd, game.Extras{ID: 2 * id, More: most})
	}
	check := func(extras ...game.Extras) error { return game.CheckExtras(view, extras) }
	for want, err := range map[string]error{
		"entity 4, More has 33":     check(game.Extras{ID: 4, More: over}),
		"entity 0, Private has 33":  check(game.Extras{Private: over}),
		"entity 0, the Text has 65": check(game.Extras{Text: text + "x"}),
		"extras of entity 3":        check(game.Extras{ID: 3}),
		"extras of entity 2":        check(crowd[1], crowd[1]),
		"extras of entity 0":        check(crowd[1], crowd[0]),
		"the limit is 524288":       check(crowd...),
		"globals, Fields has 33":    game.CheckGlobals(game.Globals{Fields: over}),
		"globals, the Text has 65":  game.CheckGlobals(game.Globals{Text: text + "x"}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for _, err := range []error{check(crowd[1:]...), check(game.Extras{More: most, Private: most, Text: text}), game.CheckGlobals(game.Globals{Fields: most, Text: text})} {
		if err != nil {
			t.Error(err)
		}
	}
}

// Games keep entities in their state and save them with encoding/binary, as the tutorial's does. One more
// field would make their stored snapshots unreadable.
func TestAnEntityKeepsItsEncodedSize(t *testing.T) {
	if n := binary.Size(game.Entity{}); n != 107 {
		t.Errorf("it takes %d bytes", n)
	}
}
