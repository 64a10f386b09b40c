package clock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/testkit"
)

func TestAWaitEndsWithItsContext(t *testing.T) {
	a := NewAgenda(1)
	defer a.Close()
	p, ended := a.NewProcess(Clock{Offset: time.Hour}), []string{}
	sleep := func(name string, ctx context.Context) {
		p.Go(func() {
			slept := p.Sleep(ctx, 5*time.Second)
			ended = append(ended, fmt.Sprint(name, " ", a.Now(), " ", slept))
		})
	}
	plain, cancelPlain := context.WithCancel(t.Context())
	timed, cancelTimed := p.WithTimeout(t.Context(), 2*time.Second)
	defer cancelTimed()
	inner, cancelInner := context.WithCancel(timed)
	defer cancelInner()
	long, cancelLong := p.WithTimeout(plain, time.Minute)
	defer cancelLong()
	p.At(time.Second, cancelPlain)
	sleep("whole", t.Context())
	sleep("timed", timed)
	sleep("inner", inner)
	sleep("long", long)
	a.Run(time.Minute)
	if want := []string{"long 1s false", "timed 2s false", "inner 2s false", "whole 5s true"}; !slices.Equal(ended, want) || !errors.Is(timed.Err(), context.DeadlineExceeded) {
		t.Errorf("got %q, and the error %v", ended, timed.Err())
	}
}

func TestFaultsMoveAProcesssTimers(t *testing.T) {
	for name, c := range map[string]struct {
		fault func(*Process)
		want  string
	}{
		"none":       {func(*Process) {}, "true 3s, own 3s"},
		"pause":      {func(p *Process) { p.Pause(5 * time.Second) }, "true 6s, own 6s"},
		"suspension": {func(p *Process) { p.Suspend(5 * time.Second) }, "true 8s, own 3s"},
		"jump":       {func(p *Process) { p.Jump(time.Second) }, "true 2s, own 3s"},
		"crash":      {(*Process).Kill, ""},
	} {
		a := NewAgenda(1)
		p, got := a.NewProcess(Clock{}), ""
		p.NewTimer(func() {
			got = fmt.Sprintf("true %v, own %v", a.Now().Round(time.Millisecond), p.Now().Round(time.Millisecond))
		}).Set(3 * time.Second)
		a.At(time.Second, func() { c.fault(p) })
		a.Run(time.Minute)
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestCloseLeavesNoGoroutine(t *testing.T) {
	a := NewAgenda(1)
	p := a.NewProcess(Clock{})
	p.Go(func() { p.Await(t.Context(), new(Signal), Forever) })
	p.Go(func() {})
	a.Run(time.Second)
	p.Kill()
	a.Close()
	if err := testkit.Leaks(); err != nil {
		t.Error(err)
	}
}
