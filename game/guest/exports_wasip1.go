package guest

import (
	"runtime/debug"
	"unsafe"

	"github.com/tickmesh/tickmesh/internal/wasm/abi"
)

// By default, Go lets garbage reach 4 MB before it collects any, in each of a node's many instances.
func init() { debug.SetGCPercent(25) }

var requests []byte

//go:wasmexport tm_buffer
func buffer(size uint32) unsafe.Pointer {
	requests = make([]byte, size)
	return unsafe.Pointer(unsafe.SliceData(requests))
}

//go:wasmexport tm_call
func call(c, size uint32) unsafe.Pointer {
	return unsafe.Pointer(unsafe.SliceData(served.call(abi.Call(c), requests[:size:size])))
}
