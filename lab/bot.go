package lab

import (
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/mates"
	"github.com/tickmesh/tickmesh/internal/sim"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/internal/sim/play"
	"github.com/tickmesh/tickmesh/zones"
)

// A bot does what those of `tickmesh bots` do: it acts from the first tick that it sees, and draws
// after each action and each frame.
type bot struct {
	*sim.Client
	trial  *trial
	meter  *play.Player
	script *play.Script

	next        play.Action
	start, stop time.Duration // on the match's clock
	framed      bool
	welcomedAt  time.Duration
	sealed      game.Tick
}

func (t *trial) join(index, place int) *bot {
	m, n := t.match, index*t.Players+place
	path, linkName := play.PathFor(t.links, t.Seed, n)
	b := &bot{trial: t, meter: t.meter.Player(fmt.Sprint("lab-", index+1), linkName), script: play.ScriptFor(t.recordings, t.Seed, n)}
	hooks := b.meter.Hooks()
	measure := hooks.Frame
	hooks.Frame = func(now time.Duration, epoch protocol.Epoch, shown game.Tick) {
		measure(now, epoch, shown)
		b.framed = true
	}
	clock := sim.Clock{Offset: m.Between(-maxOffset, maxOffset), Drift: (2*m.Rand().Float64() - 1) * maxDrift}
	player := sim.Player{Path: path, Clock: clock, Node: place, Hooks: hooks, Received: b.received}
	if t.Mesh { // a run without the mesh has the same team, as a game may play differently for it
		player.Team, player.Direct, player.Mates.Heard = "lab", t.mateLink, b.heard
	}
	b.Client = m.Join(player)
	if place%sim.Nodes != 0 {
		b.meter.Elsewhere()
	}
	return b
}

func (b *bot) received() {
	if !b.framed {
		return
	}
	m := b.trial.match
	b.framed = false
	if b.welcomedAt == 0 {
		b.welcomedAt = m.Now()
	}
	if b.start == 0 && b.Session.Info().Shown > 0 {
		b.start, b.next = m.Now(), b.script.Next()
		m.After(0, b.act)
		m.Every(sampleEvery, b.sample)
		if b.Client == m.Clients[0] {
			m.Every(frameEvery, b.draw)
		}
	}
	b.Session.View(b.Now())
	b.observe()
	now, running := m.Time()
	for ; b.sealed < b.Session.Info().Sealed; b.sealed++ {
		if running && b.playing() {
			b.trial.sealed.Add(now - m.Zone().End(b.sealed+1))
		}
	}
}

func (b *bot) heard(now time.Duration, visitor uint32, acted uint64, actions, position bool) {
	b.meter.Heard(visitor, acted, actions, position)
	if actions {
		b.Session.View(now)
	}
}

func (b *bot) observe() {
	b.meter.Observe(b.Session, b.Now(), play.Traffic{Up: uint64(b.Bytes[link.Up]), Down: uint64(b.Bytes[link.Down]), Reconnects: b.Reconnects()})
}

// playing is also true until the stop time is known, which is just after the first tick.
func (b *bot) playing() bool { return !b.Over() && (b.stop == 0 || b.trial.match.Now() <= b.stop) }

func (b *bot) act() {
	if !b.playing() {
		return
	}
	t := b.trial
	for ; b.start+b.next.At <= t.match.Now(); b.next = b.script.Next() {
		e := zones.Entry{Buttons: b.next.Buttons, Data: b.next.Data[:]}
		if b.next.Command {
			e = zones.Entry{Kind: zones.Command, Data: []byte{1}}
		}
		b.Issue(e, func() { b.meter.Act(b.Session, b.Now(), t.elapsed+b.start, b.next) })
	}
	b.Session.View(b.Now())
	t.match.At(b.start+b.next.At, b.act)
}

// draw is a frame of the one screen that is watched.
func (b *bot) draw() bool {
	if b.playing() {
		b.trial.motion.note(b.Session.View(b.Now()), b.Seat())
	}
	return b.playing()
}

// sample compares the bot's clock and picture with the truth.
func (b *bot) sample() bool {
	const settling = 2 * time.Second
	t := b.trial
	truth, running := t.match.Time()
	if own, known := b.Session.Time(b.Now()); known && running && b.playing() {
		if t.match.Now()-b.welcomedAt >= settling {
			t.clockError.Add((own - truth).Abs())
		}
		view := b.Session.View(b.Now())
		delay, _ := b.Session.ViewStats()
		t.positions.note(view, b.Seat(), truth, func(seat game.Seat) time.Duration {
			// A team-mate is drawn where it predicts itself: at the tick that its actions go into.
			direct := func(m mates.Mate) bool { return m.Seat == seat && m.Direct }
			if b.Mesh != nil && b.Mesh.Stats.Positions > 0 && slices.ContainsFunc(b.Mesh.Mates(b.Now()), direct) {
				return own + t.match.Zone().End(game.Tick(b.Session.Info().Status.GetPace().GetDelay()))
			}
			return own - delay
		})
	}
	return b.playing()
}
