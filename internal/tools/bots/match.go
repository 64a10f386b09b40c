package bots

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/sim/play"
)

const (
	// waitLimit is how long a bot waits to get in, for the start, for its actions to settle and for
	// the end. A link that is out for longer has lost its seat.
	waitLimit = protocol.SeatHold + 10*time.Second
	// cleanUpFor bounds the ending of a match whose run has failed or was cancelled.
	cleanUpFor = 2 * time.Second
)

// match is one match of a run, with its bots.
type match struct {
	run   *run
	id    string
	index int
	info  api.Match
	bots  []*bot

	stage     atomic.Int32
	ticking   atomic.Int32 // bots, with those that were refused
	refused   atomic.Int32
	starting  sync.Once
	started   chan struct{}
	startedAt time.Duration
}

func (r *run) newMatch(index int) *match {
	m := &match{run: r, index: index, started: make(chan struct{})}
	m.id = cmp.Or(r.Match, fmt.Sprintf("bots-%s-%d", r.name, index+1))
	for i := range r.Players {
		m.bots = append(m.bots, m.newBot(i))
	}
	return m
}

func (m *match) enter(s Stage) {
	m.stage.Store(int32(s))
	select {
	case m.run.changed <- struct{}{}:
	default:
	}
}

func (m *match) manyZones() bool { return m.run.zoned || len(m.info.Zones) > 0 }

// begin is called by each bot that sees the match ticking. A match of many zones waits for nobody, so
// there the bots wait for each other.
func (m *match) begin() {
	if m.manyZones() && int(m.ticking.Add(1)) < m.run.Players {
		return
	}
	m.starting.Do(func() {
		m.startedAt = m.run.now()
		m.enter(Playing)
		close(m.started)
	})
}

func (m *match) play(ctx context.Context) (err error) {
	defer func() {
		if err != nil {
			m.abandon(ctx)
		}
		// Each waits for its turn at a lock, which takes long if they wait one after another.
		_ = m.each(ctx, (*bot).close)
		if cause := m.run.skips(err); cause != nil {
			m.withdraw(cause, play.Refusal{Stranded: len(m.bots) - int(m.refused.Load())})
			err = nil
		}
	}()
	if err := m.find(ctx); m.run.skips(err) != nil {
		m.withdraw(refusal(err), play.Refusal{Matches: 1, Players: len(m.bots)})
		return nil
	} else if err != nil {
		return err
	}
	m.enter(Connecting)
	if err := m.each(ctx, (*bot).play); err != nil {
		return err
	}
	m.enter(Settling)
	if err := m.each(ctx, (*bot).settle); err != nil {
		return err
	}
	m.enter(Ending)
	if m.run.Match != "" {
		return m.each(ctx, (*bot).leave)
	}
	if err := m.end(ctx); err != nil {
		return fmt.Errorf("end it: %w", err)
	}
	return m.each(ctx, (*bot).awaitEnd)
}

// skips returns the refusal behind an error, if the run is to go on after that.
func (r *run) skips(err error) error {
	if !r.SkipRefused {
		return nil
	}
	return refusal(err)
}

// withdraw takes a match that cannot start out of the run.
func (m *match) withdraw(cause error, count play.Refusal) {
	m.run.tally.refuse(cause, count)
	for _, b := range m.bots {
		b.meter.Withdraw()
	}
	m.enter(Ending)
}

// refuse counts a bot that was not let in, and reports whether its match can do without it.
func (m *match) refuse(b *bot, cause error) (goesOn bool) {
	m.run.tally.refuse(cause, play.Refusal{Players: 1})
	m.refused.Add(1)
	b.meter.Withdraw()
	if m.manyZones() {
		m.begin()
	}
	return m.manyZones() || m.run.Match != ""
}

// each runs a step of every bot at once, until one fails.
func (m *match) each(ctx context.Context, step func(*bot, context.Context) error) error {
	all, running := errgroup.WithContext(ctx)
	for _, b := range m.bots {
		all.Go(func() error {
			if err := step(b, running); err != nil {
				return fmt.Errorf("player %s: %w", b.name, err)
			}
			return nil
		})
	}
	err := all.Wait()
	return cmp.Or(context.Cause(ctx), err)
}

func (m *match) find(ctx context.Context) error {
	create := api.Create{ID: m.id, Settings: m.run.Settings}
	create.Seed = cmp.Or(create.Seed, new(m.run.Seed+uint64(m.index)))
	return m.run.retry(ctx, retryFor, func() (err error) {
		if m.run.Match != "" {
			m.info, err = m.run.api.Get(ctx, m.id)
		} else {
			m.info, err = m.run.api.Create(ctx, create)
		}
		return err
	})
}

// via returns the gateway of the match's i-th player: the match's own node, then the others in turn.
func (m *match) via(i int) string {
	if m.run.Direct || len(m.run.nodes) == 0 {
		return ""
	}
	return m.run.nodes[(max(slices.Index(m.run.nodes, m.info.Node), 0)+i)%len(m.run.nodes)]
}

func (m *match) end(ctx context.Context) error {
	err := m.run.retry(ctx, retryFor, func() (err error) {
		if m.info.Game == arena.Game.Name {
			_, err = m.run.api.Command(ctx, api.Command{ID: m.id, Key: "finish", Data: []byte(arena.CommandFinish)})
		} else {
			_, err = m.run.api.End(ctx, m.id)
		}
		return err
	})
	if api.Code(err) == protocol.Ended {
		return nil
	}
	return err
}

// abandon tidies up as well as it can in a moment. What it leaves ends by being idle.
func (m *match) abandon(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpFor)
	defer cancel()
	if m.run.Match != "" {
		_ = m.each(ctx, (*bot).leave)
	} else if _, err := m.run.api.End(ctx, m.id); err == nil {
		_ = m.each(ctx, (*bot).awaitEnd) // which settles their actions
	}
}
