package bots

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/internal/sim/play"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
	"github.com/tickmesh/tickmesh/internal/transport/rtc"
)

// A driver runs a bot's connection: as a game's is run, or as a member of a swarm.
type driver interface {
	connection.Runner
	Done() <-chan struct{}
	Err() *connection.Error
	Leave(context.Context) error
	Close()
	// runTask calls a task until that has no more to do, or the session or the context ends.
	runTask(context.Context, task)
}

// A task does what is due, as in Do, and says how long to wait for the next.
type task func(m *connection.Machine, now time.Duration) (wait time.Duration, more bool)

// solo is a bot with sockets and goroutines of its own.
type solo struct{ *connection.Conn }

func (s solo) runTask(ctx context.Context, a task) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	var wait time.Duration
	for more := true; more; timer.Reset(wait) {
		select {
		case <-timer.C:
			s.Do(func(m *connection.Machine, now time.Duration) { wait, more = a(m, now) })
		case <-s.Done():
			return
		case <-ctx.Done():
			return
		}
	}
}

// bot is one player.
type bot struct {
	match  *match
	name   string
	place  int // in its match
	n      int // in the run
	meter  *play.Player
	conn   driver // nil until it is in
	failed bool

	mesh    *rtc.Mesh     // nil unless it has opted in
	sockets atomic.Uint64 // that the mesh has opened

	pathMu sync.Mutex // its sockets share the path
	path   *link.Path
	pathAt time.Time // when it began to connect

	ticking chan struct{} // closed when it has seen a tick

	// These belong to the connection's lock.
	session        *player.Session
	framed, ticked bool
	shortestRTT    time.Duration
	settled        chan struct{} // to close when no action is pending
}

func (m *match) newBot(place int) *bot {
	b := &bot{match: m, place: place, n: m.index*m.run.Players + place, ticking: make(chan struct{})}
	b.name = fmt.Sprintf("bot-%s-%d", m.run.name, b.n+1)
	var linkName string
	b.path, linkName = play.PathFor(m.run.links, m.run.Seed, b.n)
	b.meter = m.run.meter.Player(m.id, linkName)
	return b
}

// where only reads the session, which is all that a hook can do. A handshake has come before it.
func (b *bot) where() play.Where {
	info := b.session.Info()
	return play.Where{Zone: info.Spec.GetZone(), Visit: info.Visit, Ending: Stage(b.match.stage.Load()) == Ending}
}

func (b *bot) listen() (net.PacketConn, error) {
	conn, err := connection.ListenUDP()
	if err != nil || b.path == nil {
		return conn, err
	}
	if b.pathAt.IsZero() {
		b.pathAt = time.Now()
	}
	start := b.pathAt
	return link.Wrap(conn, func(dir link.Direction, dst []time.Duration) []time.Duration {
		b.pathMu.Lock()
		defer b.pathMu.Unlock()
		return b.path.Delays(dir, time.Since(start), dst)
	}), nil
}

func (b *bot) config() connection.Config {
	c := connection.Config{Hooks: b.meter.Hooks(), Listen: b.listen, Received: b.received}
	if _, has := protocol.Games(b.match.run.Games).Named(b.match.info.Game); has && b.match.run.simulates(b.n) {
		c.Games = b.match.run.Games
	}
	if b.match.manyZones() {
		b.meter.Follow(b.where)
	}
	measure := c.Hooks.Frame
	c.Hooks.Frame = func(now time.Duration, epoch protocol.Epoch, shown game.Tick) {
		measure(now, epoch, shown)
		b.framed = true
		if shown > 0 && !b.ticked {
			b.ticked = true
			b.match.begin()
			close(b.ticking)
		}
	}
	return c
}

// connect asks for a new token, as a game would, when an outage outlasts the first.
func (b *bot) connect(ctx context.Context) error {
	m, join := b.match, api.Join{ID: b.match.id, Player: b.name, Via: b.match.via(b.place)}
	if m.run.Teams > 0 {
		join.Team = fmt.Sprintf("team-%d", b.place%m.run.Teams+1)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, waitLimit, fmt.Errorf("%v have passed", waitLimit))
	defer cancel()
	for {
		var seat api.Seat
		err := m.run.retry(ctx, retryFor, func() (err error) {
			seat, err = m.run.api.Join(ctx, join)
			if err != nil && join.Via != "" && !api.Transient(err) {
				join.Via = "" // that node may have gone since the run began
				seat, err = m.run.api.Join(ctx, join)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("join: %w", err)
		}
		if err = b.dial(ctx, seat.Token); err == nil {
			b.locate(seat)
			return b.joinMesh()
		}
		if e, ok := errors.AsType[*connection.Error](err); !ok || e.Reason != protocol.Unavailable && e.Reason != protocol.Expired {
			return fmt.Errorf("connect: %w", err)
		}
		if !retry.Sleep(ctx, retryEvery) {
			return fmt.Errorf("connect: %w", errors.Join(err, context.Cause(ctx)))
		}
	}
}

func (b *bot) dial(ctx context.Context, token []byte) error {
	if swarms := b.match.run.swarms; len(swarms) > 0 {
		member, err := swarms[b.n*len(swarms)/(b.match.run.Matches*b.match.run.Players)].dial(ctx, token, b.config())
		if err == nil {
			b.conn = member
		}
		return err
	}
	conn, err := connection.Dial(ctx, token, b.config())
	if err == nil {
		b.conn = solo{conn}
	}
	return err
}

// locate goes by the node that has answered, which need not be the one that was asked for.
func (b *bot) locate(seat api.Seat) {
	b.conn.Do(func(m *connection.Machine, _ time.Duration) {
		if home, known := b.match.run.addresses[seat.Node]; known && home != m.Gateway().String() {
			b.meter.Elsewhere()
		}
	})
}

func (b *bot) received(m *connection.Machine, now time.Duration) {
	b.session = m.Session
	if !b.framed {
		return
	}
	b.framed = false
	b.render(m, now)
	b.observe(m, now)
}

// render asks for what a game would draw.
func (b *bot) render(m *connection.Machine, now time.Duration) {
	switch run := b.match.run; {
	case run.stopping.Load():
		m.Session.Active().Skim()
	case !m.Session.Info().Spec.GetStateReplication():
		m.Session.State(now)
	case run.simulates(b.n):
		m.Session.View(now)
	default:
		m.Session.Active().Skim()
	}
}

func (b *bot) observe(m *connection.Machine, now time.Duration) {
	b.meter.Observe(m.Session, now, play.Traffic(m.Stats))
	if rtt := 2 * m.Session.Info().Uncertainty; rtt > 0 && (b.shortestRTT == 0 || rtt < b.shortestRTT) {
		b.shortestRTT = rtt
	}
	if b.settled != nil && m.Session.Info().Pending == 0 {
		close(b.settled)
		b.settled = nil
	}
}

// await reports whether a channel was closed in time, while the session lasted.
func (b *bot) await(ctx context.Context, c <-chan struct{}, limit time.Duration) bool {
	select {
	case <-c:
	case <-b.conn.Done():
	case <-ctx.Done():
	case <-time.After(limit):
	}
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// play acts from the first tick that the bot sees until the match has run for the duration.
func (b *bot) play(ctx context.Context) error {
	m := b.match
	if err := b.connect(ctx); err != nil {
		if cause := m.run.skips(err); cause != nil && m.refuse(b, cause) {
			return nil
		}
		return err
	}
	if !b.await(ctx, m.started, 2*waitLimit) {
		if err := b.conn.Err(); err != nil {
			return fmt.Errorf("before the start: %w", err)
		}
		return errors.New("the match has not started")
	}
	stop := m.startedAt + m.run.Duration
	if !b.await(ctx, b.ticking, stop-m.run.now()) {
		return nil
	}
	script, start := play.ScriptFor(m.run.recordings, m.run.Seed, b.n), m.run.now()
	action := script.Next()
	b.conn.runTask(ctx, func(machine *connection.Machine, now time.Duration) (time.Duration, bool) {
		due := min(m.run.now(), stop)
		for ; start+action.At <= due; action = script.Next() {
			b.meter.Act(machine.Session, now, start, action)
		}
		b.render(machine, now)
		return min(start+action.At, stop) - due, due < stop
	})
	return nil
}

// settle leaves what does not settle in time to be counted as unaccounted.
func (b *bot) settle(ctx context.Context) error {
	if b.conn == nil {
		return nil
	}
	settled := make(chan struct{})
	b.conn.Do(func(m *connection.Machine, now time.Duration) {
		b.settled = settled
		b.observe(m, now)
	})
	b.await(ctx, settled, waitLimit)
	if err := b.conn.Err(); err != nil && err.Reason != protocol.Ended {
		b.meter.Fail(err.Reason)
		b.failed = true
	}
	return nil
}

func (b *bot) awaitEnd(ctx context.Context) error {
	if b.conn == nil || b.failed {
		return nil
	}
	b.await(ctx, nil, waitLimit)
	if err := b.conn.Err(); err == nil && ctx.Err() == nil {
		b.meter.Fail("no_end")
	} else if err != nil && err.Reason != protocol.Ended {
		b.meter.Fail(err.Reason)
	}
	return nil
}

func (b *bot) leave(ctx context.Context) error {
	if b.conn == nil || b.failed {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	if b.conn.Leave(limited) != nil && ctx.Err() == nil {
		b.meter.Fail("no_leave")
	}
	return nil
}

func (b *bot) close(context.Context) error {
	if b.conn != nil {
		b.conn.Close()
		b.conn.Do(func(m *connection.Machine, now time.Duration) {
			b.observe(m, now)
			b.match.run.tally.note(b.shortestRTT, m.Session.Info())
		})
	}
	if b.mesh != nil {
		b.mesh.Close()
	}
	return nil
}
