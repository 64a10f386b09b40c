package game

import "io"

// Release closes a state if it is an [io.Closer]. tickmesh calls it when it no longer needs a state. The
// state of a WebAssembly module frees its memory then.
func Release(s State) {
	if c, ok := s.(io.Closer); ok {
		_ = c.Close() // nothing depends on the state any more
	}
}
