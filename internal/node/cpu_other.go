//go:build !unix

package node

import "time"

// processCPU leaves the node to go by the time in its loop.
func processCPU() time.Duration { return 0 }
