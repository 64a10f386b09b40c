package demo

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
)

// goodbye on a node's standard input says that the demo is alive, and will clean up by itself.
const goodbye = "\n"

// Attach is a node's end of a demo, whose folder is dir. The context ends with the node's standard
// input: that is a pipe from the demo, and every system closes it when the demo dies. After the node
// has closed, cleanUp removes the folder if the demo no longer can.
//
// With an empty dir there is no demo, and neither does anything.
func Attach(dir string) (ctx context.Context, cleanUp func()) {
	if dir == "" {
		return context.Background(), func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var orphaned atomic.Bool
	go func() {
		said, _ := io.Copy(io.Discard, os.Stdin)
		orphaned.Store(said == 0)
		cancel()
	}()
	return ctx, func() {
		if orphaned.Load() && strings.HasPrefix(filepath.Base(dir), dirPrefix) {
			_ = os.RemoveAll(dir) // every node tries, and the last has nobody in its way
		}
	}
}
