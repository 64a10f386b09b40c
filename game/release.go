package game

// Releaser is a State that holds what the garbage collector does not see, as the state of a WebAssembly module
// does with its memory.
type Releaser interface {
	// ReleaseState is called when tickmesh no longer needs the state.
	ReleaseState()
}

// Release releases a state, if it is a Releaser.
func Release(s State) {
	if r, ok := s.(Releaser); ok {
		r.ReleaseState()
	}
}
