package protocol

import "time"

// Rate is how much may be spent in a second, and how much at once.
type Rate struct{ PerSecond, Burst float64 }

// RateLimiter is a token bucket on the caller's clock. The zero value is full.
type RateLimiter struct {
	spent float64
	at    time.Duration
}

// Allows reports whether so much more is within a rate.
func (l *RateLimiter) Allows(now time.Duration, r Rate, n int) bool {
	l.spent, l.at = max(l.spent-max(now-l.at, 0).Seconds()*r.PerSecond, 0), now
	return l.spent+float64(n) <= r.Burst
}

// Spend follows Allows.
func (l *RateLimiter) Spend(n int) { l.spent += float64(n) }

// Take spends one, if that is within a rate.
func (l *RateLimiter) Take(now time.Duration, r Rate) bool {
	ok := l.Allows(now, r, 1)
	if ok {
		l.Spend(1)
	}
	return ok
}

// Full reports whether all that was spent has been earned back.
func (l RateLimiter) Full(now time.Duration, r Rate) bool { return l.Allows(now, r, 0) && l.spent == 0 }
