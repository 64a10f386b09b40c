package testkit

import (
	"fmt"
	"os"
	"testing"

	"go.uber.org/goleak"
)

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
	if err := Leaks(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
