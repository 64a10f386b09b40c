package demo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/sim/play"
	"github.com/tickmesh/tickmesh/internal/storage/store"
	"github.com/tickmesh/tickmesh/internal/tools/bots"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const takeoverTimeout = 30 * time.Second

// Modes are the schemes that Play runs side by side.
var Modes = []string{"bucket", "timewarp"}

// Scenario is what Play does, and whom it tells. All three functions are required.
type Scenario struct {
	// Bots is the run in each mode, but for its NATS.
	Bots bots.Options
	// Kill has a node that runs a match killed, half way through.
	Kill bool

	Progress func(bots.Progress)
	Killed   func(node string, matches []string)
	TookOver func(Takeover)
}

// Play has bots play in each of the Modes at once. With an error, the report has what was measured so far.
func (c *Cluster) Play(ctx context.Context, s Scenario) (Report, error) {
	nc, err := store.Connect(c.URL(), nil)
	if err != nil {
		return Report{}, err
	}
	defer nc.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var (
		tasks   sync.WaitGroup
		mu      sync.Mutex
		latest  = make([]bots.Progress, len(Modes))
		reports = make([]play.Report, len(Modes))
		killing *Killing
	)
	kill := sync.OnceFunc(func() {
		tasks.Go(func() {
			var err error
			if killing, err = c.killBusiest(ctx, api.Client{Conn: nc}, s); err != nil {
				cancel(fmt.Errorf("killing a node: %w", err))
			}
		})
	})
	for i, mode := range Modes {
		o := s.Bots
		o.NATS, o.Settings.Mode = nc, mode
		tasks.Go(func() {
			var err error
			reports[i], err = bots.Run(ctx, o, func(p bots.Progress) {
				mu.Lock()
				defer mu.Unlock()
				latest[i] = p
				all := slowest(latest)
				s.Progress(all)
				if s.Kill && all.Stage >= bots.Playing && all.Played >= all.Duration/2 {
					kill()
				}
			})
			if err != nil {
				cancel(err)
			}
		})
	}
	tasks.Wait()
	return newReport(reports, killing), context.Cause(ctx)
}

func slowest(runs []bots.Progress) bots.Progress {
	all := runs[0]
	for _, p := range runs[1:] {
		all.Stage, all.Played, all.Report = min(all.Stage, p.Stage), min(all.Played, p.Played), play.Sum(all.Report, p.Report)
	}
	return all
}

// killBusiest kills the node with the most matches, and waits until each has gone on elsewhere.
func (c *Cluster) killBusiest(ctx context.Context, client api.Client, s Scenario) (*Killing, error) {
	page, err := client.List(ctx, api.List{Status: api.StatusOf(pb.Phase_PHASE_RUNNING)})
	if err != nil {
		return nil, err
	}
	k, matches, epochs := new(Killing), map[string][]string{}, map[string]protocol.Epoch{}
	for _, m := range page.Matches {
		matches[m.Node], epochs[m.ID] = append(matches[m.Node], m.ID), m.Epoch
		if len(matches[m.Node]) > len(matches[k.Node]) {
			k.Node = m.Node
		}
	}
	if k.Node == "" {
		return nil, errors.New("no match is running any more; give the demo more time")
	}
	// The clock runs on a connection that the kill does not break.
	survivor, err := store.Connect(c.members[slices.IndexFunc(c.members, func(m *member) bool { return m.Name != k.Node })].NATSURL, nil)
	if err != nil {
		return nil, err
	}
	defer survivor.Close()
	frames := make(chan *nats.Msg, 1024)
	subjects := map[string]string{}
	for _, id := range matches[k.Node] {
		subject := api.StateSubject(id, protocol.MainZone)
		if _, err := survivor.ChanSubscribe(subject, frames); err != nil {
			return nil, err
		}
		subjects[subject] = id
	}
	killed := time.Now()
	if err := errors.Join(survivor.Flush(), c.Kill(k.Node)); err != nil {
		return nil, err
	}
	s.Killed(k.Node, matches[k.Node])
	for deadline := time.After(takeoverTimeout); len(subjects) > 0; {
		select {
		case <-ctx.Done():
			return k, ctx.Err()
		case <-deadline:
			return k, fmt.Errorf("%d matches of %s were not taken over in %v", len(subjects), k.Node, takeoverTimeout)
		case msg := <-frames:
			var f pb.Frame
			if id, waiting := subjects[msg.Subject]; waiting && f.UnmarshalVT(msg.Data) == nil && protocol.Epoch(f.Epoch) > epochs[id] {
				delete(subjects, msg.Subject)
				t := Takeover{Match: id, Node: membership.NameOf(f.Node), Epoch: protocol.Epoch(f.Epoch), After: play.Millis(time.Since(killed))}
				k.Takeovers = append(k.Takeovers, t)
				s.TookOver(t)
			}
		}
	}
	return k, nil
}
