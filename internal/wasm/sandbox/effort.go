package sandbox

// A compiler cannot be interrupted, and its time and memory grow faster than a function's size. So the
// rewriter estimates its effort, in units of about a nanosecond, from each function's shape.
const (
	maxInstructions   = 200_000 // of one function
	maxEdges          = 20_000  // likewise
	maxFunctionEffort = 4e9
	maxEffort         = 60e9
)

// A shape is what matters of a function to the compiler.
type shape struct {
	instructions int64
	accesses     int64 // those that check bounds
	calls        int64
	edges        int64 // of the control flow graph
	loops        int64
	values       int64 // that blocks, branches and calls pass
}

func (s *shape) edge(values int) { s.edges, s.values = s.edges+1, s.values+int64(values) }

func (f *function) checkEffort() {
	s := f.shape
	locals := int64(f.locals)
	effort := 20_000 + 500*(s.instructions+s.values) + 2000*(s.accesses+s.calls+s.edges) +
		500*(s.calls+s.loops)*int64(len(f.globals)) + // each call reloads them
		locals*(600*s.edges+s.loops*(8000+40*s.loops)) + // each may need a phi in each block
		15*s.edges*(s.instructions+s.values+s.edges) // each value may be live in each block
	if s.instructions > maxInstructions || s.edges > maxEdges || effort > maxFunctionEffort {
		refuse("%s would take too long to compile: split it, or inline less", f.name())
	}
	if f.effort += effort; f.effort > maxEffort {
		refuse("the module would take too long to compile: it has too much code")
	}
}
