package wasm

import (
	"context"
	"encoding/binary"
	"fmt"
	"runtime"
	"strings"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/wasm/abi"
	"github.com/tickmesh/tickmesh/internal/wasm/sandbox"
)

const (
	// budget is the work of one call, in units of about one instruction.
	budget = 400_000_000
	// usedBudget is what a call gets first, in an instance that has made others. See [state].
	usedBudget = budget / 4
	// yieldEvery is how many slices take about a millisecond. Go would let a call keep its core for 10 to 20.
	yieldEvery = 16

	maxLog     = 4 << 10
	maxRefusal = 1 << 10
	minBuffer  = 1 << 10
)

// maxReply returns the most bytes that the reply to a call may have.
func maxReply(c abi.Call) uint32 {
	switch c {
	case abi.Level:
		return game.MaxLevel
	case abi.Save:
		return 4 << 20
	case abi.View:
		return 8 << 20
	}
	return 1 << 20
}

// An instance is a running copy of a module. It is not safe for concurrent use.
type instance struct {
	module api.Module
	memory api.Memory
	ctx    context.Context // holds the instance, for log

	tmRun, tmBuffer             api.Function
	work, reserve, stack, fault api.MutableGlobal

	buffer, room uint32 // the address and the size of the buffer for requests
	args         [3]uint64
	logged       []byte
	slices       uint // of work, that it has finished
}

type instanceKey struct{}

var anonymous = wazero.NewModuleConfig().WithName("").WithStartFunctions()

// instantiate returns a started instance, or panics.
func (m *Module) instantiate() *instance {
	in, image := &instance{}, m.image.Load()
	in.ctx = context.WithValue(context.Background(), instanceKey{}, in)
	var memory experimental.LinearMemory
	allocate := experimental.MemoryAllocatorFunc(func(_, most uint64) experimental.LinearMemory {
		memory = image.allocate(most)
		return memory
	})
	started := false
	defer func() {
		if !started && in.module != nil {
			in.close()
		} else if !started && memory != nil {
			memory.Free()
		}
	}()
	module, err := m.runtime.InstantiateModule(experimental.WithMemoryAllocator(in.ctx, allocate), m.compiled, anonymous)
	if err != nil {
		panic(&failure{text: "the module cannot be instantiated: " + err.Error()})
	}
	in.module, in.memory = module, module.Memory()
	in.tmRun = module.ExportedFunction(sandbox.ExportRun)
	in.work, in.reserve = in.global(sandbox.ExportWork), in.global(sandbox.ExportReserve)
	in.stack, in.fault = in.global(sandbox.ExportStack), in.global(sandbox.ExportFault)
	if image != nil {
		image.restore(in)
	} else {
		in.allow(budget)
		if err := in.run(module.ExportedFunction(sandbox.ExportStart)); err != nil {
			panic(in.explain("its start", err))
		}
		in.allow(budget)
		if f := in.makeRoom(minBuffer); f != nil {
			panic(f)
		}
	}
	started = true
	return in
}

func (in *instance) global(name string) api.MutableGlobal {
	g, ok := in.module.ExportedGlobal(name).(api.MutableGlobal)
	if !ok {
		panic(fmt.Errorf("it is not sandboxed, since it lacks the export %q", name))
	}
	return g
}

func (in *instance) close() { _ = in.module.Close(in.ctx) } // it has no files, so it cannot fail

// log is the module's only import.
func log(ctx context.Context, module api.Module, args []uint64) {
	in := ctx.Value(instanceKey{}).(*instance)
	if uint32(args[0]) == sandbox.YieldAddress && uint32(args[1]) == 0 {
		if in.slices++; in.slices%yieldEvery == 0 {
			runtime.Gosched()
		}
		return
	}
	text, _ := module.Memory().Read(uint32(args[0]), min(uint32(args[1]), uint32(maxLog-len(in.logged))))
	in.logged = append(in.logged, text...)
}

func (in *instance) allow(work uint64) {
	in.work.Set(sandbox.Slice)
	in.reserve.Set(work - sandbox.Slice)
	in.logged = in.logged[:0]
}

func (in *instance) run(f api.Function) error {
	in.stack.Set(sandbox.Stack)
	return f.CallWithStack(in.ctx, in.args[:])
}

func (in *instance) makeRoom(size uint32) *failure {
	if in.args[0] = uint64(size); in.tmBuffer == nil {
		in.tmBuffer = in.module.ExportedFunction(sandbox.ExportBuffer)
	}
	if err := in.run(in.tmBuffer); err != nil {
		return in.explain(sandbox.ExportBuffer, err)
	}
	in.buffer, in.room = uint32(in.args[0]), size
	return nil
}

// call returns a reply, which is valid until the instance is called again or closed. Its error is the
// module's own, or else a *failure, after which the instance must not be called again.
func (in *instance) call(c abi.Call, request []byte, work uint64) ([]byte, error) {
	if size := uint32(len(request)); size > in.room {
		in.allow(work)
		if f := in.makeRoom(size + size/4); f != nil {
			return nil, f
		}
	}
	if !in.memory.Write(in.buffer, request) {
		return nil, &failure{text: "the module's buffer lies outside its memory"}
	}
	in.args, in.logged = [3]uint64{uint64(c), uint64(len(request)), work}, in.logged[:0]
	if err := in.tmRun.CallWithStack(in.ctx, in.args[:]); err != nil {
		return nil, in.explain(c.String(), err)
	}
	at := uint32(in.args[0])
	head, ok := in.memory.Read(at, abi.ReplyHeader)
	if !ok {
		return nil, badReply(c, "it lies outside the memory")
	}
	status, size := binary.LittleEndian.Uint32(head), binary.LittleEndian.Uint32(head[4:])
	reply, ok := in.memory.Read(at+abi.ReplyHeader, size)
	switch {
	case size > maxReply(c):
		return nil, badReply(c, fmt.Sprintf("it has %d bytes, and the limit is %d", size, maxReply(c)))
	case !ok:
		return nil, badReply(c, "it lies outside the memory")
	case status == abi.Success:
		return reply, nil
	case status == abi.Failure:
		return nil, moduleError(strings.ToValidUTF8(string(reply[:min(size, maxRefusal)]), "?"))
	}
	return nil, badReply(c, fmt.Sprintf("it has the status %d", status))
}
