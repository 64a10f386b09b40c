package api

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

// Error is a request's failure. Its code is one of the refusal reasons of package protocol, or Timeout.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Player  string `json:"-"` // the member of a party who was refused
}

// Timeout is the code of a request that may or may not have taken effect. Every request is safe to
// repeat, but for a match.create without an id.
const Timeout = "timeout"

func (e *Error) Error() string { return e.Code + ": " + e.Message }

// Errorf makes an Error.
func Errorf(code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Failure is the reply that carries an Error.
type Failure struct {
	Error *Error `json:"error"`
}

// Code returns the code of an Error, and nothing for any other.
func Code(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}

// AsError returns the Error that a caller is given for any error.
func AsError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return Errorf(protocol.Unavailable, "%v", err)
}

// Transient reports whether a request that failed is worth repeating.
func Transient(err error) bool {
	return slices.Contains([]string{Timeout, protocol.Unavailable, protocol.Busy}, Code(err))
}
