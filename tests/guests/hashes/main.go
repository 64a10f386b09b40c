// Command hashes plays a match on a module, and prints a hash of each tick's outcome and state, as JSON. Its
// arguments are the module's file and the match's: a setup and then steps, each as bytes of the module interface.
package main

import (
	"encoding/json"
	"hash/fnv"
	"os"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/wasm"
	"github.com/tickmesh/tickmesh/internal/wasm/abi"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func main() {
	match := abi.NewReader(must(os.ReadFile(os.Args[2])))
	r := abi.NewReader(match.Bytes())
	state := must(must(wasm.Compile(must(os.ReadFile(os.Args[1])))).Game().New(r.Setup()))
	var hashes []uint32
	for match.Left() > 0 {
		var step game.Step
		r = abi.NewReader(match.Bytes())
		r.Step(&step)
		state.Step(&step)
		hash := fnv.New32a()
		hash.Write(must(state.AppendBinary(abi.Writer{}.Outcome(&step))))
		hashes = append(hashes, hash.Sum32())
	}
	os.Stdout.Write(must(json.Marshal(hashes)))
}
