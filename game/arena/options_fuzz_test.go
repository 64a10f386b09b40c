package arena_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
)

// FuzzOptions demands that whatever options are accepted give a state that steps, and survives a snapshot.
func FuzzOptions(f *testing.F) {
	for _, options := range []string{`{"frags":0,"seconds":0}`, `{"frags":3,"seconds":1}`, `{"frags":"3"}`, `{} x`, `null`} {
		f.Add([]byte(options))
	}
	f.Fuzz(func(t *testing.T, options []byte) {
		setup := game.Setup{Seed: 1, Tick: 40 * time.Millisecond, Options: options}
		state, err := arena.Game.New(setup)
		if err != nil {
			return
		}
		state.Step(&game.Step{Tick: 1})
		snapshot, err := state.AppendBinary(nil)
		other, _ := arena.Game.New(setup) // it has just accepted them
		if err == nil {
			err = other.UnmarshalBinary(snapshot)
		}
		if again, _ := other.AppendBinary(nil); err != nil || !bytes.Equal(again, snapshot) {
			t.Fatalf("with %q, the snapshot does not load as it was: %v", options, err)
		}
	})
}
