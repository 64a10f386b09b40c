package api

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Error is a request's failure. Its code is one of the refusal reasons of package protocol, or Timeout.
type Error struct {
	Code    string         `json:"code"`
	Message string         `json:"message"`
	Limit   protocol.Limit `json:"limit,omitempty"` // the one that has been reached, if that is why
	Player  string         `json:"-"`               // the member of a party who was refused
}

// Timeout is the code of a request that may or may not have taken effect. Every request is safe to
// repeat, but for a match.create without an id.
const Timeout = "timeout"

func (e *Error) Error() string { return e.Code + ": " + e.Message }

// Errorf makes an Error.
func Errorf(code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Fullf makes an Error with the code protocol.Full.
func Fullf(limit protocol.Limit, format string, args ...any) *Error {
	return &Error{Code: protocol.Full, Message: fmt.Sprintf(format, args...), Limit: limit}
}

// ErrorOf converts a refusal from the wire.
func ErrorOf(r *pb.Refusal) *Error {
	return &Error{Code: r.Reason, Message: r.Detail, Limit: protocol.LimitOf(r), Player: r.Player}
}

// Refusal is the reverse of ErrorOf.
func (e *Error) Refusal() *pb.Refusal {
	return &pb.Refusal{Reason: e.Code, Detail: e.Message, LimitReached: string(e.Limit), Player: e.Player}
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

// LimitOf returns the limit of an Error, and nothing for any other.
func LimitOf(err error) protocol.Limit {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Limit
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
