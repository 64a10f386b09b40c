package sandbox

// A compiler cannot be interrupted, and its time and memory grow faster than a function's size. So the rewriter
// estimates both from each function's shape: the effort in units of about a nanosecond, and the memory in bytes, which
// the next function uses again. BenchmarkCostliestFunction calibrates them.
const (
	maxInstructions   = 200_000 // of one function
	maxEdges          = 20_000  // likewise
	maxFunctionMemory = 512 << 20
	maxFunctionEffort = 3e9
	maxEffort         = 30e9
)

// A shape is what matters of a function to the compiler.
type shape struct {
	instructions int64
	accesses     int64 // those that check bounds
	calls        int64
	edges        int64 // of the control flow graph
	branches     int64 // the edges that name a label
	loops        int64
	depth        int64 // of the innermost loop
	values       int64 // that blocks, branches and calls pass
	height       int64 // at least that of the operand stack
	live         int64 // the sum of the heights at all edges
}

func (s *shape) edge(values int) {
	s.edges, s.values, s.live = s.edges+1, s.values+int64(values), s.live+s.height
}

// stack changes the height. Unreachable code may pop what is not there, but not what lies outside its block.
func (f *function) stack(change int) {
	f.shape.height = max(f.shape.height+int64(change), f.blocks[len(f.blocks)-1].height)
}

// stackEffect is what an instruction adds to the height at most, apart from calls and the ends of blocks.
func stackEffect(op byte) int {
	switch {
	case op >= opI32Eqz && op <= opLastNumeric:
		operands, _, _ := numeric(op)
		return 1 - operands
	case op >= opI32Store && op <= opI64Store32, op == opSelect, op == opSelectTyped, op == opTableSet:
		return -2
	case op == opIf, op == opBrIf, op == opBrTable, op == opDrop, op == opLocalSet, op == opGlobalSet, op == opCallIndirect:
		return -1
	case op >= opI32Const && op <= opF64Const, op == opLocalGet, op == opGlobalGet, op == opMemorySize, op == opRefNull, op == opRefFunc:
		return 1
	}
	return 0
}

// maxChain bounds a run of basic blocks that have one way in each. wazero searches all of it for each global and each
// access, which would take quadratic time.
const maxChain = 48

// lengthenChain notes that basic blocks have been added, and ends the chain with an empty if once it may be too long.
func (f *function) lengthenChain(blocks int) {
	if f.chain += blocks; f.chain > maxChain {
		f.code, f.chain = f.code.get(f.locals+localZero).op(opIf, void, opEnd), 0
	}
}

func (f *function) checkEffort() {
	s := f.shape
	locals := int64(f.locals)
	var (
		reloads = (s.calls + s.loops) * int64(len(f.globals)) // each call reloads them
		live    = s.live + 2*locals*s.edges                   // a value in each block; a local may also need a phi there
		nested  = locals * s.loops * (50 + min(s.loops, maxLoops))
		phis    = locals * s.loops * s.depth * s.depth // removing the needless ones takes a pass for each level
		bounds  = s.accesses * s.edges                 // each block lists the addresses that have been checked
		joins   = s.branches * s.edges                 // each searches for its dominator
	)
	memory := 3000*(s.instructions+s.values) + 180*reloads + 55*live + 20*nested + 30*bounds + 15*s.loops*s.edges
	effort := 20_000 + 1000*(s.instructions+s.values) + 3000*(s.accesses+s.calls+s.edges) +
		200*reloads + 300*live + 60*nested + 200*phis + 30*bounds + 150*joins + 10*s.edges*s.edges
	if s.instructions > maxInstructions || s.edges > maxEdges || effort > maxFunctionEffort || memory > maxFunctionMemory {
		refuse("%s would take too long to compile: split it, or inline less", f.name())
	}
	if f.effort += effort; f.effort > maxEffort {
		refuse("the module would take too long to compile: it has too much code")
	}
}
