// Package sandbox rewrites a WebAssembly module so that it limits itself. The result counts its work and its
// stack, caps its memory, makes only canonical NaNs, and imports nothing but a log function. It therefore
// fails at the same instruction in every engine. docs/reference/modules.md specifies it.
//
// The rewriter does not check types, which the engine does afterwards. It does check every index, so that
// a module cannot reach what is added to it.
package sandbox

import "fmt"

// The limits of a module.
const (
	// MaxSize is the most bytes that a module's file may have.
	MaxSize = 16 << 20
	// MaxMemory is the most bytes of memory that an instance may have.
	MaxMemory = 64 << 20
	// PageSize is the unit of WebAssembly's memory.
	PageSize = 64 << 10
	// MaxPages is the most pages that a rewritten module asks its engine for.
	MaxPages = MaxMemory/PageSize + slackPages
	// Stack is the stack of one call, in units of about one local variable.
	Stack = 1 << 16
	// Slice is how much work a module does before it lets the Go scheduler run.
	Slice = 200_000
	// YieldAddress is where a module logs no bytes after each Slice.
	YieldAddress = 1

	maxTypes     = 4096
	maxParams    = 128
	maxResults   = 16
	maxImports   = 128
	maxFunctions = 50_000
	maxGlobals   = 1024
	maxTables    = 4
	maxElements  = 1 << 16 // of one table, and of all element segments together
	maxSegments  = 100_000
	maxLocals    = 4096
	maxNesting   = 8192
	maxLoops     = 100 // inside one another
	maxName      = 200
)

// The exports of a rewritten module. The first three are the module's own.
const (
	ExportMemory  = "memory"
	ExportBuffer  = "tm_buffer"
	ExportCall    = "tm_call"
	ExportStart   = "tm_start"
	ExportWork    = "tm_work"
	ExportReserve = "tm_reserve"
	ExportStack   = "tm_stack"
	ExportFault   = "tm_fault"
	// ExportRun is ExportCall with the budget as a third parameter. It sets the work and the stack itself.
	ExportRun = "tm_run"
	// ExportCopyable is there if an instance's whole state is its memory and the globals that are exported
	// as ExportGlobal and a number, from 0. A host may then copy a started instance and skip ExportStart.
	ExportCopyable = "tm_copyable"
	ExportGlobal   = "tm_global_"
)

// The values of ExportFault.
const (
	OutOfWork = iota + 1
	OutOfStack
	OutOfMemory
)

// VersionSection is the custom section that overrides the version of a module's game. It is kept as it is.
const VersionSection = "tickmesh.version"

// HelperPrefix begins the name of each function that the rewriter adds.
const HelperPrefix = "tickmesh:"

// A refusal unwinds the parser.
type refusal struct{ error }

func refuse(format string, args ...any) { panic(refusal{fmt.Errorf(format, args...)}) }

func refuseFeature(name string) { refuse("the module uses %s, which the sandbox does not allow", name) }

// Rewrite returns the sandboxed form of a module, or an error that names what is wrong with it. It takes
// time in proportion to the file's size.
func Rewrite(file []byte) (code []byte, err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case refusal:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	if len(file) > MaxSize {
		refuse("the module is too large: it has %d bytes, and the limit is %d", len(file), MaxSize)
	}
	m := parse(file)
	m.checkExports()
	return m.write(), nil
}
