//go:build (faults || soak) && linux

package faults

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
)

// A testimony is what a match's backend and bots had been told at one moment.
type testimony struct {
	*match
	orders []order
	bots   []told
}

// audit checks invariants 1 to 4.
func (c *cluster) audit() {
	c.t.Helper()
	c.check(c.verdict())
}

// verdict takes the testimonies first, so the store must hold all that they speak of. What is missing
// may be a replica's lag, and so counts only once it has stayed missing.
func (c *cluster) verdict() error {
	var all []testimony
	for _, m := range c.matches {
		t := testimony{match: m}
		t.orders, _ = m.answered()
		for _, b := range m.bots {
			said := b.testimony()
			if c.stranded(b) {
				said = said.excused()
			}
			t.bots = append(t.bots, said)
		}
		all = append(all, t)
	}
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		errs := []error{c.history.update(c.any(&c.admins))}
		if len(c.history.broken) > 0 {
			return errors.Join(c.history.broken...)
		}
		for _, t := range all {
			if err := t.against(c.history.zone(t.id)); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", t.id, err))
			}
		}
		if err := errors.Join(errs...); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// excused leaves out what a bot that is stranded cannot know.
func (b told) excused() told {
	b.sawEnd, b.fates = false, slices.DeleteFunc(slices.Clone(b.fates), func(f fate) bool { return f.stage == player.Unknown })
	return b
}

func (t testimony) against(z *zone) error {
	for _, o := range t.orders {
		if tick, ok := z.commands[o.data]; !ok || uint32(tick) != o.tick {
			return violate(1, "%q was answered with tick %d, and the journal has it in %d", o.data, o.tick, tick)
		}
	}
	for i, s := range z.stream {
		if i >= len(z.events) {
			return violate(2, "key event %d was published, and is not final", s.Seq)
		}
		if e := z.events[i]; e.Tick != s.Tick || e.Kind != s.Kind || !bytes.Equal(e.Data, s.Data) {
			return violate(2, "the stream has %+v, and the journal %v", s.Event, e)
		}
	}
	if n := len(z.stream); t.endsFor != "" && (n == 0 || z.stream[n-1].Kind != protocol.EventEnded || z.stream[n-1].Reason != t.endsFor) {
		return violate(2, "the stream's %d key events do not close with the end, for %q", n, t.endsFor)
	}
	if err := z.relaysAll(t.endsFor != ""); err != nil {
		return err
	}
	for i, b := range t.bots {
		events := b.eventsAgainst
		if len(z.past.Spec.GetZones()) > 0 {
			events = b.travelsAgainst
		}
		if err := errors.Join(b.commandsAgainst(z), events(z), b.ticksAgainst(z)); err != nil {
			return fmt.Errorf("%s: %w", t.match.bots[i].name, err)
		}
	}
	return nil
}

func (b told) commandsAgainst(z *zone) error {
	if err := errors.Join(b.wrong...); err != nil {
		return violate(1, "%v", err)
	}
	if b.stats.Duplicates > 0 {
		return violate(1, "it saw %d of its actions twice", b.stats.Duplicates)
	}
	for _, f := range b.fates {
		switch tick, final := z.commands[f.command]; {
		case f.stage == player.Unknown:
			return violate(1, "it never learnt what became of %q", f.command)
		case f.stage == player.Final && !final:
			return violate(1, "%q was final, and is not in the journal", f.command)
		case f.stage == player.Dropped && final:
			return violate(1, "%q was dropped, and is in tick %d", f.command, tick)
		}
	}
	return nil
}

func (b told) eventsAgainst(z *zone) error {
	for i, got := range b.events {
		switch {
		case i > 0 && got.Seq != b.events[i-1].Seq+1:
			return violate(2, "it got key event %d after %d", got.Seq, b.events[i-1].Seq)
		case got.Seq > uint64(len(z.events)):
			return violate(2, "it got key event %d, which is not final", got.Seq)
		case got.Seq > uint64(len(z.stream)):
			return violate(2, "it got key event %d, which is not in the stream", got.Seq)
		}
		if e := z.events[got.Seq-1]; e.Tick != got.Tick || e.Kind != got.Kind || !bytes.Equal(e.Data, got.Data) {
			return violate(2, "it got %v, and the journal has %v", got.Event, e)
		}
	}
	if n := len(b.events); b.sawEnd && (n == 0 || b.events[n-1].Kind != protocol.EventEnded) {
		return violate(2, "its %d key events do not close with the end", n)
	}
	return nil
}

func (b told) ticksAgainst(z *zone) error {
	for r, final := range b.finals {
		if epochs := z.named(r.zone).epochs; int(r.epoch) > len(epochs) || final > epochs[r.epoch-1].last {
			return violate(3, "%+v told it that tick %d was final, and the journal has %+v", r, final, epochs)
		}
	}
	if b.stats.Desyncs > 0 {
		return violate(4, "%d of its %d hashes differed", b.stats.Desyncs, b.stats.HashesChecked)
	}
	return nil
}

// totals says how much the audits have had to go on.
func (c *cluster) totals() string {
	var commands, events, epochs, hashes int
	dropped := map[string]int{}
	for _, m := range c.matches {
		z := c.history.zone(m.id)
		commands, events, epochs = commands+len(z.commands), events+len(z.stream), epochs+len(z.epochs)
		for _, b := range m.bots {
			t := b.testimony()
			hashes += t.stats.HashesChecked
			for _, f := range t.fates {
				if f.stage == player.Dropped {
					dropped[f.reason.String()]++
				}
			}
		}
	}
	if commands == 0 || events == 0 || hashes == 0 {
		c.t.Error("the audit has had nothing to check")
	}
	return fmt.Sprintf("%d matches, %d epochs, %d final commands, %v reported as dropped, %d key events, %d hashes",
		len(c.matches), epochs, commands, dropped, events, hashes)
}
