package link

import (
	"fmt"
	"io"
	"slices"
	"sort"
	"time"

	"github.com/tickmesh/tickmesh/internal/encoding/table"
)

// lost stands in for the delay of a probe that did not arrive.
const lost time.Duration = -1

// span is a stretch of send times, which ends where the next begins.
type span struct {
	from  time.Duration
	delay time.Duration
	// arriveBy keeps a packet from being overtaken by the next probe, so that a
	// stall releases its packets in order.
	arriveBy time.Duration
}

// trace is one direction of a recorded link.
type trace []span

func readTrace(name string, in io.Reader) (*Link, error) {
	columns := []string{Up: "up_ms", Down: "down_ms"}
	var timeline table.Timeline
	var delays [2][]time.Duration
	err := table.Read(name, in, append([]string{"t_ms"}, columns...), func(r table.Row) error {
		for dir, column := range columns {
			delay := lost
			if !r.Missing(column) {
				ms, err := r.Float(column, 0, float64(maxDelay.Milliseconds()))
				if err != nil {
					return err
				}
				delay = time.Duration(ms * float64(time.Millisecond)).Round(time.Microsecond)
			}
			delays[dir] = append(delays[dir], delay)
		}
		return timeline.Add(r)
	})
	if err != nil {
		return nil, err
	}
	l, step := &Link{name: name, length: timeline.Length()}, timeline.Step()
	for dir := range l.traces {
		if slices.Max(delays[dir]) == lost {
			return nil, fmt.Errorf("%s: the column %s is empty, so every packet would be lost", name, columns[dir])
		}
		l.traces[dir] = newTrace(timeline.Times, delays[dir], step, l.length)
	}
	return l, nil
}

func newTrace(times, delays []time.Duration, step, length time.Duration) trace {
	t := make(trace, 0, len(times))
	// Going backwards, next is the delay of the next probe that arrived, which
	// for the last rows is in the next loop.
	first := slices.IndexFunc(delays, func(d time.Duration) bool { return d != lost })
	end, next, nextArrival := length, delays[first], length+times[first]+delays[first]
	for i, at := range slices.Backward(times) {
		delay := delays[i]
		// A prober that waits for a lost probe measures nothing meanwhile. The
		// loss counts for one step, and the rest is filled in.
		if delay == lost && end-at > 2*step {
			t = append(t, span{at + step, next, nextArrival})
		}
		t = append(t, span{at, delay, max(at+delay, nextArrival)})
		end = at
		if delay != lost {
			next, nextArrival = delay, at+delay
		}
	}
	slices.Reverse(t)
	return t
}

func (t trace) delays(at time.Duration, dst []time.Duration) []time.Duration {
	s := t[sort.Search(len(t), func(i int) bool { return t[i].from > at })-1]
	if s.delay == lost {
		return dst
	}
	return append(dst, min(s.delay, s.arriveBy-at))
}
