// Package testkit has what tests need to pass on a busy machine. It imports nothing of a node, so the
// tests of a node's parts can use it too.
package testkit

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tickmesh/tickmesh/internal/transport/ports"
)

// Patience is far above any real wait, for a busy machine's sake.
const Patience = 2 * time.Minute

// Await fails the test unless a condition comes to hold within Patience.
func Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	if !poll(holds) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

func poll(holds func() bool) bool {
	for limit := time.Now().Add(Patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(limit) {
			return false
		}
	}
	return true
}

// maxOutage is twice what a node gives a request, which is enough for a takeover and an election.
const maxOutage = 20 * time.Second

// An Outage follows the failures of a request that a test repeats, as the manual tells a backend to.
type Outage struct{ began time.Time }

// Repeat logs a failure, and reports whether to try again. It fails the test once the cluster has been
// unavailable for maxOutage. A refusal for lack of CPU is the machine's doing, and may last for Patience.
func (o *Outage) Repeat(t testing.TB, failure string, noCPU bool) bool {
	t.Helper()
	if o.began.IsZero() {
		o.began = time.Now()
		t.Logf("repeating after: %s", failure)
	}
	if lasted := time.Since(o.began); lasted > Patience || lasted > maxOutage && !noCPU {
		t.Errorf("still failing after %v: %s", lasted.Round(time.Second), failure)
		return false
	}
	time.Sleep(50 * time.Millisecond)
	return true
}

// FreePort returns a port of loopback that no other test is given while this one runs.
func FreePort(t testing.TB) int {
	free, release, err := ports.Reserve(1)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(release)
	port, _ := strconv.Atoi(free[0])
	return port
}

// Logger writes to the test's output until the test ends. Later, as from a library's goroutine that
// is still winding down, t.Output would panic.
func Logger(t testing.TB, level slog.Level) *slog.Logger {
	out := &output{to: t.Output()}
	t.Cleanup(func() {
		out.mu.Lock()
		defer out.mu.Unlock()
		out.to = io.Discard
	})
	return slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{Level: level}))
}

type output struct {
	mu sync.Mutex
	to io.Writer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.to.Write(p)
}

// Least returns the least of several counts of allocations. testing.AllocsPerRun counts those of every
// goroutine, so others can add to a count, and never take from it.
func Least(count func() float64) float64 {
	least := math.Inf(1)
	for try := 0; try < 10 && least > 0; try++ {
		least = min(least, count())
	}
	return least
}

// Buffer is safe from any goroutine.
type Buffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.Write(p)
}

// String returns all that has been written.
func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.String()
}

// Leaks names the other goroutines that do not end within Patience. By itself, goleak gives them under
// half a second.
func Leaks(options ...goleak.Option) (err error) {
	poll(func() bool {
		err = goleak.Find(options...)
		return err == nil
	})
	return err
}

// MainWithoutLeaks runs a package's tests, and fails if they pass but leave a goroutine behind.
func MainWithoutLeaks(m *testing.M) {
	if code := m.Run(); code != 0 {
		os.Exit(code)
	}
	// NATS 2.15.3 leaves a Raft log open if it shuts down while it is creating the group, and with it these two. A server
	// that has not been shut down has many others.
	const nats = "github.com/nats-io/nats-server/v2/server"
	if err := Leaks(goleak.IgnoreTopFunction(nats+".(*fileStore).flushStreamStateLoop"), goleak.IgnoreTopFunction(nats+"/ats.Register.func1")); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
