// Package bots plays matches with real clients over real sockets, and reports what they measured.
package bots

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	"github.com/tickmesh/tickmesh/internal/sim/play"
)

const (
	// progressEvery is how often progress is told, besides at each change of Stage.
	progressEvery = 250 * time.Millisecond
	// retryFor is how long a request is repeated. It outlasts a restart of the cluster.
	retryFor   = time.Minute
	retryEvery = 200 * time.Millisecond
	// maxRequests bounds the requests in flight.
	maxRequests = 32
)

// Stage is how far a run has come, by its slowest match.
type Stage int32

// The stages, in order.
const (
	Creating Stage = iota
	Connecting
	Playing
	Settling // the bots have stopped, and wait for their actions to be final
	Ending
)

func (s Stage) String() string {
	return [...]string{"creating matches", "connecting", "playing", "settling", "ending"}[s]
}

// Progress is a run so far. In its Report, actions that are on their way count as unaccounted.
type Progress struct {
	Stage            Stage
	Played, Duration time.Duration
	Report           play.Report
}

type run struct {
	*plan
	api       api.Client
	name      string // makes the ids of this run's matches and players its own
	start     time.Time
	meter     *play.Meter
	nodes     []string          // that are ready
	addresses map[string]string // for players, by node
	swarms    []*swarm          // none if each bot needs a socket of its own
	requests  chan struct{}
	changed   chan struct{}
	tally     tally
	stopping  atomic.Bool // it was cancelled, so the bots do as little as they can
}

func (r *run) now() time.Duration { return time.Since(r.start) }

// Run plays, and calls progress, which may be nil, a few times a second on the caller's goroutine.
//
// Its error says that the run could not be made, or was cancelled; the report then holds what was
// measured so far. What the bots found wrong is in the report's Err, and in its Load. In any case it tries to end
// the matches that it made.
func Run(ctx context.Context, o Options, progress func(Progress)) (play.Report, error) {
	p, err := newPlan(o)
	if err != nil {
		return play.Report{}, err
	}
	r := &run{plan: p, api: api.Client{Conn: o.NATS}, name: strings.ToLower(rand.Text()[:6]), start: time.Now(),
		requests: make(chan struct{}, maxRequests), changed: make(chan struct{}, 1), addresses: map[string]string{}}
	r.meter = play.NewMeter(r.now)
	if err := r.findNodes(ctx); err != nil {
		return r.meter.Report(), err
	}
	defer r.stopSwarms()
	if err := r.startSwarms(); err != nil {
		return r.meter.Report(), err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	context.AfterFunc(ctx, func() { r.stopping.Store(true) })
	matches := make([]*match, r.Matches)
	var playing sync.WaitGroup
	for i := range matches {
		m := r.newMatch(i)
		matches[i] = m
		playing.Go(func() {
			if err := m.play(ctx); err != nil {
				cancel(fmt.Errorf("match %s: %w", m.id, err))
			}
		})
	}
	done := make(chan struct{})
	go func() { playing.Wait(); close(done) }()
	tick := time.Tick(progressEvery)
	for told := Stage(-1); ; {
		select {
		case <-done:
			report, err := r.report(ctx.Err() == nil), context.Cause(ctx)
			if err == nil && report.Players == 0 {
				err = fmt.Errorf("nobody was let in: %w", r.tally.first)
			}
			return report, err
		case <-r.changed:
			if r.progress(matches).Stage == told {
				continue
			}
		case <-tick:
		}
		if now := r.progress(matches); progress != nil {
			now.Report, told = r.meter.Report(), now.Stage
			progress(now)
		}
	}
}

func (r *run) progress(matches []*match) Progress {
	p := Progress{Stage: Ending, Played: r.Duration, Duration: r.Duration}
	for _, m := range matches {
		stage := Stage(m.stage.Load())
		p.Stage = min(p.Stage, stage)
		if stage < Playing {
			p.Played = 0
		} else if stage == Playing {
			p.Played = min(p.Played, r.now()-m.startedAt)
		}
	}
	return p
}

// findNodes does not wait long: a cluster that is not there at the start is a mistake.
func (r *run) findNodes(ctx context.Context) error {
	return r.retry(ctx, 3*time.Second, func() error {
		cluster, err := r.api.Status(ctx)
		for _, n := range cluster.Nodes {
			r.addresses[n.Name] = n.UDP
			if n.Status == "ready" {
				r.nodes = append(r.nodes, n.Name)
			}
		}
		return err
	})
}

// retry repeats a request while it fails in a way that may pass.
func (r *run) retry(ctx context.Context, limit time.Duration, request func() error) error {
	select {
	case r.requests <- struct{}{}:
		defer func() { <-r.requests }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return retry.Policy{Every: retryEvery, For: limit, If: api.Transient}.Do(ctx, request)
}
