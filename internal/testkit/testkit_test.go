package testkit

import (
	"testing"
	"time"
)

type recorder struct {
	testing.TB
	failed bool
}

func (r *recorder) Errorf(string, ...any) { r.failed = true }

func TestALongOutageFailsTheTest(t *testing.T) {
	for _, c := range []struct {
		lasted        time.Duration
		noCPU, repeat bool
	}{{0, false, true}, {maxOutage + time.Second, false, false}, {maxOutage + time.Second, true, true}, {Patience + time.Second, true, false}} {
		r, o := &recorder{TB: t}, Outage{began: time.Now().Add(-c.lasted)}
		if repeat := o.Repeat(r, "unavailable", c.noCPU); repeat != c.repeat || r.failed == repeat {
			t.Errorf("%+v: it repeats: %v, and the test has failed: %v", c, repeat, r.failed)
		}
	}
}
