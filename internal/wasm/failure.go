package wasm

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tickmesh/tickmesh/internal/wasm/abi"
	"github.com/tickmesh/tickmesh/internal/wasm/sandbox"
)

// A moduleError is an error that a module returned.
type moduleError string

func (e moduleError) Error() string { return string(e) }

// A failure is a trap, or a reply that breaks the interface.
type failure struct {
	text string
	// exhausted is set if the work or the memory ran out, which depends on the instance's past.
	exhausted bool
}

func (f *failure) Error() string { return f.text }

func badReply(c abi.Call, why string) *failure {
	return &failure{text: fmt.Sprintf("the module's reply to %v is invalid: %s", c, why)}
}

func checkReply(c abi.Call, r *abi.Reader) {
	if err := r.Err(); err != nil {
		panic(badReply(c, err.Error()))
	}
}

// must is for a call that may not return an error.
func must(reply []byte, err error) []byte {
	if err != nil {
		panic(err)
	}
	return reply
}

// refusal is for a call that may return an error. It panics with a failure.
func refusal[T any](reply T, err error) (T, error) {
	if f := asFailure(err); f != nil {
		panic(f)
	}
	return reply, err
}

// IsFailure reports whether the value of a panic is a module's failure.
func IsFailure(cause any) bool {
	switch cause.(type) {
	case *failure, moduleError:
		return true
	}
	return false
}

func asFailure(err error) *failure {
	f, _ := err.(*failure) //nolint:errorlint // it is never wrapped, and errors.As would allocate in every call
	return f
}

// maxFrames is how many of the module's functions a failure names.
const maxFrames = 12

// explain turns wazero's error into one that has the cause, the module's message, and its functions.
func (in *instance) explain(where string, err error) *failure {
	cause, trace, _ := strings.Cut(err.Error(), "\nwasm stack trace:\n")
	cause = "trapped (" + strings.TrimPrefix(cause, "wasm error: ") + ")"
	fault := uint32(in.fault.Get())
	switch fault {
	case sandbox.OutOfWork:
		cause = "ran out of work"
	case sandbox.OutOfStack:
		cause = "ran out of stack"
	case sandbox.OutOfMemory:
		cause = "ran out of memory"
	}
	text := fmt.Sprintf("the module %s in %s", cause, where)
	message, more, _ := strings.Cut(strings.TrimSpace(string(in.logged)), "\n")
	if message != "" {
		text += ": " + message
	}
	if names := functions(trace); len(names) > 0 {
		text += ", at " + strings.Join(names, " < ")
	}
	if more != "" {
		text += "\n" + more
	}
	return &failure{strings.ToValidUTF8(text, "?"), fault == sandbox.OutOfWork || fault == sandbox.OutOfMemory}
}

// rustPanicking matches the eight or so frames that every panic in Rust has, which would crowd out the game's own.
var rustPanicking = regexp.MustCompile(`^(__rustc|(std|core)::panicking|std::sys::backtrace)::`)

// functions returns the names in one of wazero's stack traces, the innermost first. Its lines look like
// "\t.name(i32,i32) i32".
func functions(trace string) (names []string) {
	for line := range strings.Lines(trace) {
		name, isFrame := strings.CutPrefix(line, "\t.")
		name, _, _ = strings.Cut(name, ") (") // several results
		end := strings.LastIndex(name, "(")
		if isFrame && end > 0 && !strings.HasPrefix(name, sandbox.HelperPrefix) && !rustPanicking.MatchString(name) {
			names = append(names, name[:end])
		}
	}
	// Go's runtime would crowd out the game's own functions.
	inRuntime := func(name string) bool { return strings.HasPrefix(name, "runtime.") }
	names = slices.Compact(slices.DeleteFunc(names, inRuntime))
	return names[:min(len(names), maxFrames)]
}
