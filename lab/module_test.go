package lab_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/wasm"
	"github.com/tickmesh/tickmesh/internal/wasm/abi"
	"github.com/tickmesh/tickmesh/internal/wasm/wasmtest"
	"github.com/tickmesh/tickmesh/lab"
	"github.com/tickmesh/tickmesh/zones"
)

func TestAModuleThatFailsIsReported(t *testing.T) {
	for _, call := range []abi.Call{abi.Describe, abi.New, abi.Step, abi.Save, abi.Load, abi.View} {
		for _, state := range []bool{false, true} {
			rules := wasmtest.Rules{Errors: map[abi.Call]string{call: "broken"}}
			if call == abi.Describe { // a sound one
				rules.Errors = nil
			}
			m, err := wasm.Compile(rules.Module())
			if err != nil {
				t.Fatal(err)
			}
			result, err := lab.Compare(t.Context(), lab.Config{Game: m.Game(), Players: 2, Matches: 1, Duration: time.Second,
				Modes: []zones.Mode{zones.Timewarp}, StateReplication: state})
			text := fmt.Sprint(err)
			if err == nil {
				text = result.Runs[0].Fault
			}
			if sound := rules.Errors == nil; sound && text != "" || !sound && !strings.Contains(text, "broken") {
				t.Errorf("%v, state replication %v: got %q", call, state, text)
			}
		}
	}
}
