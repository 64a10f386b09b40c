//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/tickmesh/tickmesh"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/sim/play"
	"github.com/tickmesh/tickmesh/internal/tools/bots"
)

const (
	// workVariable makes this program a node whose arena does so many rounds of arithmetic in each step.
	workVariable = "BENCH_STEP_WORK"
	// A node's capacity is worked out from what trialMatches cost it for trialFor.
	trialMatches, trialFor = 6, 5 * time.Second
	offerAgainAfter        = 5 * time.Second
	latencyLimit           = 150 // ms
	// Memory rises and falls with NATS's cache of each stream's newest file, which takes minutes to fill. It has
	// levelled off if its peak in the last quarter of the run is no more than maxGrowth above those before.
	maxGrowth, samplesInQuarter = 0.05, 30
	// minUse is the share of its core that the node must put to work. It is easy to keep the promise for a few.
	minUse = 0.4
)

type overloadCmd struct {
	Times     float64       `default:"3" help:"How many times the load that would fill the node's core."`
	Duration  time.Duration `default:"12m" help:"How long that is offered."`
	MatchSize int           `default:"8"`
	Work      int           `default:"200000" help:"Rounds of arithmetic added to each step on the node, so that it runs short before the bots do."`
	Link      []string      `sep:"none" placeholder:"SPEC-or-FILE"`
}

// burdened is arena, with more work in each step.
type burdened struct {
	game.State
	game.Viewer
	rounds int
}

func (b burdened) Step(s *game.Step) {
	x := uint64(s.Tick) | 1
	for range b.rounds {
		x ^= x << 13
		x ^= x >> 7
	}
	runtime.KeepAlive(x)
	b.State.Step(s)
}

// serveIfAsked does not return in a process that the benchmark has started as its node.
func serveIfAsked() {
	rounds, err := strconv.Atoi(os.Getenv(workVariable))
	if err != nil {
		return
	}
	g := arena.Game
	g.New = func(setup game.Setup) (game.State, error) {
		state, err := arena.Game.New(setup)
		if err != nil {
			return nil, err
		}
		return burdened{state, state.(game.Viewer), rounds}, nil
	}
	tickmesh.Main(g)
	os.Exit(0)
}

// splitCores keeps this process off one of its cores, and returns that.
func splitCores() (own, node unix.CPUSet, err error) {
	if err := unix.SchedGetaffinity(0, &own); err != nil || own.Count() < 2 {
		return own, node, cmp.Or(err, errors.New("the node and the bots need a core each"))
	}
	for core := 0; node.Count() == 0; core++ {
		if own.IsSet(core) {
			own.Clear(core)
			node.Set(core)
		}
	}
	runtime.GOMAXPROCS(own.Count())
	threads, err := procfs.AllThreads(os.Getpid())
	for _, thread := range threads {
		err = cmp.Or(err, unix.SchedSetaffinity(thread.PID, &own))
	}
	return own, node, err
}

// onNode runs a function while a new node runs on its core.
func onNode(ctx context.Context, own, core *unix.CPUSet, use func(*nodes, *nats.Conn) error) error {
	node, err := startOn(ctx, own, core)
	if node != nil {
		defer node.stop()
	}
	if err != nil {
		return err
	}
	conn, err := nats.Connect(node.natsURL)
	if err != nil {
		return err
	}
	defer conn.Close()
	return use(node, conn)
}

// startOn starts a node, which inherits its core from the thread that starts it.
func startOn(ctx context.Context, own, core *unix.CPUSet) (*nodes, error) {
	binary, err := os.Executable()
	if err != nil {
		return nil, err
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.SchedSetaffinity(0, core); err != nil {
		return nil, err
	}
	node, err := startNodes(ctx, binary, 1)
	return node, cmp.Or(err, unix.SchedSetaffinity(0, own))
}

func (c *overloadCmd) Run(ctx context.Context) error {
	if c.Duration < 20*time.Second || c.Times <= 1 || c.Work < 0 {
		return errors.New("give a duration of at least 20s, times above 1, and work that is not negative")
	}
	own, core, err := splitCores()
	if err := cmp.Or(err, os.Setenv(workVariable, strconv.Itoa(c.Work))); err != nil {
		return err
	}
	var capacity float64
	if err := onNode(ctx, &own, &core, func(node *nodes, conn *nats.Conn) (err error) {
		capacity, err = c.trial(ctx, node, conn)
		return err
	}); err != nil {
		return err
	}
	offered := int(math.Ceil(c.Times * capacity))
	fmt.Printf("capacity: %.0f matches of %d would fill the node's core\noffered:  %d at once, to a node that has never run the game\n", capacity, c.MatchSize, offered)
	return onNode(ctx, &own, &core, func(node *nodes, conn *nats.Conn) error { return c.overload(ctx, node, conn, offered) })
}

func (c *overloadCmd) options(conn *nats.Conn, matches int, seed uint64, d time.Duration) bots.Options {
	return bots.Options{NATS: conn, Games: []game.Game{arena.Game}, Matches: matches, Players: c.MatchSize, Seed: seed, Duration: d, Links: c.Link, OwnSockets: true,
		Settings: api.Settings{Game: arena.Game.Name, Scheme: api.Scheme{Replication: "state"}}}
}

// trial returns how many matches would take all of the node's core.
func (c *overloadCmd) trial(ctx context.Context, node *nodes, conn *nats.Conn) (float64, error) {
	rest, idle, err := window(ctx, node, time.Second)
	if err != nil {
		return 0, err
	}
	var from, to sample
	var measuring sync.WaitGroup
	measure := sync.OnceFunc(func() { measuring.Go(func() { from, to, err = window(ctx, node, trialFor) }) })
	_, played := bots.Run(ctx, c.options(conn, trialMatches, 1, trialFor+2*time.Second), func(p bots.Progress) {
		if p.Played > time.Second {
			measure()
		}
	})
	measuring.Wait()
	return trialMatches / (coresUsed(from, to) - coresUsed(rest, idle)), cmp.Or(played, err)
}

func coresUsed(from, to sample) float64 { return (to.cpu - from.cpu) / to.at.Sub(from.at).Seconds() }

// An offer is what has become of one match, which is asked for again and again until it is let in.
type offer struct {
	refusals int
	reason   string
	report   play.Report
	err      error
}

func (c *overloadCmd) insist(ctx context.Context, conn *nats.Conn, seed uint64, end time.Time) (o offer) {
	for time.Until(end) > offerAgainAfter && ctx.Err() == nil {
		report, err := bots.Run(ctx, c.options(conn, 1, seed, time.Until(end)), nil)
		refusal, refused := errors.AsType[*api.Error](err)
		if !refused || refusal.Code != protocol.Full || report.Commands.Issued > 0 {
			o.report, o.err = report, cmp.Or(err, report.Err())
			break
		}
		o.refusals, o.reason = o.refusals+1, refusal.Message
		_ = pause(ctx, offerAgainAfter/2+time.Duration(seed*37%100)*offerAgainAfter/100) // the loop ends with ctx
	}
	return o
}

func (c *overloadCmd) overload(ctx context.Context, node *nodes, conn *nats.Conn, matches int) (err error) {
	offers, end := make([]offer, matches), time.Now().Add(c.Duration)
	var playing sync.WaitGroup
	for i := range offers {
		playing.Go(func() { offers[i] = c.insist(ctx, conn, uint64(i+1), end) })
	}
	var peaks [4]float64 // in MB
	var first, last sample
	for i := 0; i < len(peaks)*samplesInQuarter && err == nil; i++ {
		_, last, err = window(ctx, node, time.Until(end)/time.Duration(len(peaks)*samplesInQuarter-i))
		if i < samplesInQuarter {
			first = last
		}
		peaks[i/samplesInQuarter] = max(peaks[i/samplesInQuarter], last.resident/1e6)
	}
	playing.Wait()
	if err != nil {
		return err
	}
	var admitted, refusals int
	var confirm, remote, late float64
	var reason string
	for _, o := range offers {
		refusals, reason, err = refusals+o.refusals, cmp.Or(o.reason, reason), cmp.Or(err, o.err)
		if l := o.report.Latency; o.report.Commands.Issued > 0 {
			admitted, confirm, remote = admitted+1, max(confirm, l.Confirm.P99), max(remote, l.Remote.P99)
			late = max(late, o.report.Load.Lateness.P99)
		}
	}
	botLoad := (last.botCPU - first.botCPU) / last.at.Sub(first.at).Seconds() / float64(runtime.GOMAXPROCS(0))
	fmt.Printf("admitted: %d matches, with %d players\nrefused:  %d matches, %d times in all; full: %s\n", admitted, admitted*c.MatchSize, matches-admitted, refusals, reason)
	fmt.Printf("p99 in the worst match: confirm %.0f ms, remote %.0f ms; the bots themselves acted %.0f ms late\n", confirm, remote, late)
	fmt.Printf("CPU: the node %.0f%% of its core, the bots %.0f%% of theirs\n", 100*coresUsed(first, last), 100*botLoad)
	fmt.Printf("the peak of the node's memory in each quarter, in MB: %.1f\n", peaks)
	return errors.Join(err,
		failIf(admitted == 0 || admitted == matches, "the node has not admitted some and refused the rest"),
		failIf(coresUsed(first, last) < minUse, "the node has refused matches that it had room for"),
		failIf(remote == 0, "no player has drawn another's action"),
		failIf(max(confirm, remote) > latencyLimit, "the players were not kept within 150 ms"),
		failIf(peaks[3] > slices.Max(peaks[:3])*(1+maxGrowth), "the node's memory has not levelled off"),
		failIf(botLoad > 0.9, "the bots were short of CPU themselves: raise --work"))
}

func failIf(failed bool, why string) error {
	if failed {
		return errors.New(why)
	}
	return nil
}
