// Package clocksync estimates a remote clock from four-timestamp exchanges.
//
// An [Estimator] says what the remote clock reads now. Its answer moves a
// little with every sample, so a [Slew] turns it into a time that never runs
// backwards.
//
// The package reads no clock. Every time is a [time.Duration] since an
// arbitrary origin on a monotonic clock. No type is safe for concurrent use.
package clocksync
