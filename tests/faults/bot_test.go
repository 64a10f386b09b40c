//go:build (faults || soak) && linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

const actEvery = 100 * time.Millisecond

// A bot plays with a real client, and writes down all that it is told.
type bot struct {
	name string
	conn transport

	mu sync.Mutex
	told
	commands map[uint64]string // by action
	issued   uint64            // the last action

	firstHeard, lastHeard time.Duration

	info     player.Info
	gateway  string
	epochAt  game.Tick // the first final tick of this epoch
	markedAt uint64    // the last action before mark
	lastDone uint64    // the last action that became final
	shown    game.Tick
	tickAt   time.Time
	gap      time.Duration
}

// told is a bot's part of the history. Its slices only grow.
type told struct {
	fates   []fate
	settled uint64 // actions that have had their last word
	events  []heard
	finals  map[reign]game.Tick // the highest in each
	stats   player.Stats
	wrong   []error
	sawEnd  bool
	visits  uint32
}

// A reign is an epoch of a zone.
type reign struct {
	zone  string
	epoch protocol.Epoch
}

type fate struct {
	command string
	stage   player.Stage
	reason  zones.Drop
}

type heard struct {
	*pb.Event
	at time.Time
	// The bot's changes of zone, before and after the packet that brought it.
	before, after uint32
}

// A transport keeps a bot's session connected.
type transport interface {
	Do(func(*connection.Machine, time.Duration))
	Err() *connection.Error
	Close()
}

func (m *match) newBot() (*bot, connection.Config) {
	b := &bot{name: fmt.Sprintf("%s-bot%d", m.id, len(m.bots)), commands: map[uint64]string{}, told: told{finals: map[reign]game.Tick{}}}
	return b, connection.Config{Games: safeGames, Received: b.received, Hooks: player.Hooks{Event: b.event, Frame: b.frame, Action: b.action}}
}

// addBots connects a bot through each of the nodes, side by side.
func (m *match) addBots(via ...string) {
	m.t.Helper()
	bots, errs := make([]*bot, len(via)), make([]error, len(via))
	var connecting sync.WaitGroup
	for i := range via {
		b, config := m.newBot()
		b.name, bots[i] = fmt.Sprintf("%s-bot%d", m.id, len(m.bots)+i), b
		connecting.Go(func() { errs[i] = m.connect(b, config, via[i]) })
	}
	connecting.Wait()
	for i, b := range bots {
		if errs[i] != nil {
			m.t.Fatalf("no seat for %s: %v", b.name, errs[i])
		}
		m.drive(b, rand.New(rand.NewPCG(*seed, uint64(m.made<<8+len(m.bots)))))
	}
}

func (m *match) connect(b *bot, config connection.Config, via string) error {
	return within(patience, func() error {
		seat, err := try(m.cluster, api.Client.Join, api.Join{ID: m.id, Player: b.name, Via: via})
		if err == nil {
			ctx, cancel := context.WithTimeout(m.life, patience)
			defer cancel()
			b.conn, err = connection.Dial(ctx, seat.Token, config)
		}
		return err
	})
}

// drive has a bot that is connected play until its session or the match's life ends.
func (m *match) drive(b *bot, random *rand.Rand) {
	m.bots = append(m.bots, b)
	m.playing.Go(func() {
		defer b.conn.Close()
		for n := 0; pause(m.life, actEvery) && b.ended() == nil; n++ {
			if n%4 == 0 {
				b.command(fmt.Sprint(b.name, " ", n), n%8 == 0)
			} else {
				b.input(game.Controls{Buttons: random.Uint32N(2), Data: []byte{byte(random.Uint32()), byte(random.Uint32()), byte(random.Uint32())}})
			}
		}
	})
}

func (b *bot) command(data string, key bool) {
	b.conn.Do(func(m *connection.Machine, now time.Duration) {
		if id, err := m.Session.Command(now, []byte(data), key); err == nil {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.commands[id], b.issued = data, id
		}
	})
}

func (b *bot) input(c game.Controls) {
	b.conn.Do(func(m *connection.Machine, now time.Duration) {
		id, _ := m.Session.Input(now, c) // an action that is refused has no id, and needs no account
		b.mu.Lock()
		defer b.mu.Unlock()
		b.issued = max(b.issued, id)
	})
}

func (b *bot) action(_ time.Duration, p player.Progress) {
	if p.Stage < player.Final {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if p.ID != b.settled+1 {
		b.wrong = append(b.wrong, fmt.Errorf("the last word on action %d follows that on %d", p.ID, b.settled))
	}
	if b.settled = p.ID + uint64(p.Count) - 1; p.Stage == player.Final {
		b.lastDone = b.settled
	}
	if command, ok := b.commands[p.ID]; ok {
		b.fates = append(b.fates, fate{command, p.Stage, p.Reason})
		delete(b.commands, p.ID)
	}
}

func (b *bot) event(e *pb.Event) {
	if e.Seq == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.events = append(b.events, heard{&pb.Event{Seq: e.Seq, Tick: e.Tick, Kind: e.Kind, Zone: strings.Clone(e.Zone), ZoneSeq: e.ZoneSeq,
		Player: strings.Clone(e.Player), Data: append([]byte(nil), e.Data...)}, time.Now(), b.info.Visit, math.MaxUint32})
}

// frame measures the time between new ticks. Going back to the final tick after a failover is none.
func (b *bot) frame(_ time.Duration, _ protocol.Epoch, shown game.Tick) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if now := time.Now(); shown > b.shown {
		if !b.tickAt.IsZero() {
			b.gap = max(b.gap, now.Sub(b.tickAt))
		}
		b.tickAt = now
	}
	b.shown = shown
}

func (b *bot) received(m *connection.Machine, now time.Duration) {
	info := m.Session.Info()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.lastHeard = now; b.info.Spec == nil {
		b.firstHeard = now
	}
	// A farewell may come from a zone that the bot has not been welcomed to.
	over := info.Status.GetPhase() == pb.Phase_PHASE_ENDED
	for i := len(b.events) - 1; i >= 0 && !over && b.events[i].after == math.MaxUint32; i-- {
		b.events[i].after = info.Visit
	}
	if info.Epoch != b.info.Epoch || info.Visit != b.info.Visit {
		b.epochAt = info.Final
	}
	if info.Spec != nil && m.Session.Refusal() == nil && !over {
		r := reign{info.Spec.Zone, info.Epoch}
		b.finals[r] = max(b.finals[r], info.Final)
	}
	b.visits = info.Visit
	b.info, b.stats, b.gateway = info, m.Session.Stats, m.Gateway().Addr().String()
}

func (b *bot) ended() *connection.Error { return b.conn.Err() }

func (b *bot) mark() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.markedAt = b.issued
}

func (b *bot) progressed(ticks uint32) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.lastDone > b.markedAt && b.info.Final >= b.epochAt+game.Tick(ticks) {
		return nil
	}
	return fmt.Errorf("through %s it has epoch %d of %s, shown %d, final %d, %d actions pending, %v",
		b.gateway, b.info.Epoch, b.info.Node, b.info.Shown, b.info.Final, b.info.Pending, b.info.Status)
}

func (b *bot) ticking() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return !b.tickAt.IsZero()
}

// takeGap returns the longest gap since the last call, and the host of the bot's gateway.
func (b *bot) takeGap() (gap time.Duration, gateway string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	gap, b.gap = max(b.gap, time.Since(b.tickAt)), 0
	return gap, b.gateway
}

func (b *bot) testimony() told {
	over := b.ended() != nil
	b.mu.Lock()
	defer b.mu.Unlock()
	t := b.told
	t.events = slices.Clone(t.events)
	if t.finals, t.sawEnd = maps.Clone(t.finals), over; over && b.settled != b.issued {
		t.wrong = []error{errors.Join(t.wrong...), fmt.Errorf("it was told of %d of its %d actions", b.settled, b.issued)}
	}
	return t
}
