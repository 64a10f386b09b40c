// Package retry waits, and tries again, for as long as a context allows.
package retry

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// Sleep reports whether the time passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// Policy says how to repeat what fails.
type Policy struct {
	Every time.Duration
	For   time.Duration    // zero is until the context ends
	If    func(error) bool // nil repeats after any error
}

// Do returns the error of the last try, joined with the context's cause if that ended the tries.
func (p Policy) Do(ctx context.Context, try func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := try()
		if err != nil && p.If != nil && !p.If(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(p.Every)), backoff.WithMaxElapsedTime(p.For))
	switch failure := backoff.AsRetryError(err); {
	case failure == nil:
		return nil
	case errors.Is(failure.Cause, context.Cause(ctx)):
		return errors.Join(failure.LastErr, failure.Cause)
	default:
		return failure.LastErr
	}
}
