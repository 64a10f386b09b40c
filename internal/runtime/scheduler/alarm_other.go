//go:build !linux

package scheduler

import "time"

// An Alarm sleeps as exactly as the system allows.
type Alarm struct{}

// NewAlarm makes an Alarm for one goroutine.
func NewAlarm() *Alarm { return new(Alarm) }

// Sleep is time.Sleep.
func (*Alarm) Sleep(d time.Duration) { time.Sleep(d) }

// Close does nothing.
func (*Alarm) Close() {}
