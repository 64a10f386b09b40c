package guests

import (
	"testing"

	"github.com/tetratelabs/wazero"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/wasm/abi"
	"github.com/tickmesh/tickmesh/internal/wasm/toolchain"
)

// A browser allocates all of a module's memory, and a node only the pages that it touches.
func TestASmallGameStaysSmall(t *testing.T) {
	const limit = 256 << 10
	for _, dir := range []string{"arena/c", "arena/rust", "starter/c", "starter/rust"} {
		t.Run(dir, func(t *testing.T) {
			code, ctx := compile(t, "examples/"+dir, toolchain.Options{}).Sandboxed(), t.Context()
			runtime := wazero.NewRuntime(ctx)
			defer runtime.Close(ctx)
			_, err := runtime.NewHostModuleBuilder("tickmesh").NewFunctionBuilder().WithFunc(func(uint32, uint32) {}).Export("log").Instantiate(ctx)
			must(t, err)
			m, err := runtime.Instantiate(ctx, code)
			must(t, err)
			run := func(export string, args ...uint64) []uint64 {
				m.ExportedGlobal("tm_work").(interface{ Set(uint64) }).Set(1 << 30)
				m.ExportedGlobal("tm_stack").(interface{ Set(uint64) }).Set(1 << 16)
				results, err := m.ExportedFunction(export).Call(ctx, args...)
				must(t, err)
				return results
			}
			run("tm_start")
			buffer := uint32(run("tm_buffer", 4096)[0])
			call := func(c abi.Call, request []byte) {
				m.Memory().Write(buffer, request)
				if status, _ := m.Memory().ReadUint32Le(uint32(run("tm_call", uint64(c), uint64(len(request)))[0])); status != abi.Success {
					t.Fatalf("%v has failed", c)
				}
			}
			call(abi.New, abi.Writer{}.Setup(game.Setup{Tick: endless.Tick}))
			for _, step := range script(1, 5000) {
				call(abi.Step, abi.Writer{}.Step(&step))
				call(abi.Save, nil)
				call(abi.View, nil)
			}
			t.Logf("%d kB", m.Memory().Size()>>10)
			if m.Memory().Size() > limit {
				t.Errorf("the memory is over %d kB", limit>>10)
			}
		})
	}
}
