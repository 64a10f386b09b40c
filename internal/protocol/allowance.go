package protocol

import "time"

// Rate is how much may be spent in a second, and how much at once.
type Rate struct{ PerSecond, Burst float64 }

// Allowance is a token bucket on the caller's clock. The zero value is full.
type Allowance struct {
	spent float64
	at    time.Duration
}

// Covers reports whether so much more is within a rate.
func (a *Allowance) Covers(now time.Duration, r Rate, n int) bool {
	a.spent, a.at = max(a.spent-max(now-a.at, 0).Seconds()*r.PerSecond, 0), now
	return a.spent+float64(n) <= r.Burst
}

// Spend follows Covers.
func (a *Allowance) Spend(n int) { a.spent += float64(n) }

// Take spends one, if that is within a rate.
func (a *Allowance) Take(now time.Duration, r Rate) bool {
	ok := a.Covers(now, r, 1)
	if ok {
		a.Spend(1)
	}
	return ok
}

// Full reports whether all that was spent has been earned back.
func (a Allowance) Full(now time.Duration, r Rate) bool { return a.Covers(now, r, 0) && a.spent == 0 }
