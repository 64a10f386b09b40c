package play

import (
	"errors"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Traffic is a player's totals since it began to connect.
type Traffic struct {
	Up, Down   uint64 // bytes of UDP payload
	Reconnects int
}

// Player measures one session. Give the session its Hooks, issue actions with Act, and call Observe
// after each frame and once at the end.
type Player struct {
	meter *Meter
	match *match
	zone  *zone
	link  *linkTally

	where             func() Where
	firstVisit, visit uint32

	welcomed, gone, elsewhere bool
	welcomedAt, goneAt        time.Duration
	at                        place
	tickedAt, gap             time.Duration
	seen                      []sighting
	awaited                   []awaitedAction

	visitor     uint32
	hints       bool                    // as in player.Picture
	mateUpdates map[uint32][]mateUpdate // by visitor

	commands Commands
	open     []issue // by id, with no gaps
	firstID  uint64

	nextEvent uint64         // zero if any may come first
	arrivals  []eventArrival // until Observe can time them
	origin    origin
	earlier   origin // of the epoch before, whose ticks may become final only now

	stats             player.Stats
	traffic, idle     Traffic // idle is what it was before play began
	trafficAt, idleAt time.Duration
}

type eventArrival struct {
	tick game.Tick
	at   time.Duration
}

type issue struct {
	at               time.Duration
	command, settled bool
}

// origin is when match time was zero in an epoch, on the meter's clock.
type origin struct {
	epoch protocol.Epoch
	after game.Tick // the ticks up to this one are from earlier epochs
	at    time.Duration
}

// Hooks returns the hooks for the player's session.
func (p *Player) Hooks() player.Hooks {
	return player.Hooks{Event: p.event, Frame: p.frame, Picture: p.picture, Action: p.action}
}

// Where is a player's place in a match of many zones.
type Where struct {
	Zone  string // empty if the match has only one
	Visit uint32
	// Ending says that key events may come without word of their zone, as the last ones do for a
	// player who is between two.
	Ending bool
}

// Follow is for a match that may have many zones. Call it before the first hook. The hooks ask where.
func (p *Player) Follow(where func() Where) { p.where = where }

func (p *Player) locate(now time.Duration) (w Where) {
	if p.where != nil {
		w = p.where()
	}
	if w.Zone != "" && (!p.zone.many || w.Visit != p.visit) {
		if !p.zone.many {
			p.firstVisit = w.Visit
		}
		p.visit, p.welcomedAt = w.Visit, now
		p.move(w.Zone)
	}
	return w
}

// Act issues an action, at now on the session's clock. Its latency counts from start + a.At on the
// meter's clock, however late this call is. One that the session refuses counts as dropped.
func (p *Player) Act(s *player.Session, now, start time.Duration, a Action) {
	var id uint64
	var err error
	if a.Command {
		id, err = s.Command(now, []byte{1}, false)
	} else {
		id, err = s.Input(now, game.Controls{Buttons: a.Buttons, Data: a.Data[:]})
	}
	p.issued(id, err, issue{at: start + a.At, command: a.Command})
}

func (p *Player) issued(id uint64, err error, a issue) {
	if err == nil && id == 0 || errors.Is(err, player.ErrOver) {
		return
	}
	now := p.meter.clock()
	p.meter.mu.Lock()
	defer p.meter.mu.Unlock()
	p.meter.lateness.Add(now - a.at)
	p.commands.Issued++
	if err != nil {
		p.commands.Dropped++
		p.meter.drops["backlog"]++
		return
	}
	if len(p.open) == 0 {
		p.firstID = id
	}
	p.open = append(p.open, a)
}

func (p *Player) action(_ time.Duration, pr player.Progress) {
	now := p.meter.clock()
	p.meter.mu.Lock()
	defer p.meter.mu.Unlock()
	p.locate(now)
	for id := pr.ID; id < pr.ID+uint64(pr.Count); id++ {
		if i := id - p.firstID; i < uint64(len(p.open)) && !p.open[i].settled {
			p.advance(now, id, &p.open[i], pr)
		} else if pr.Stage >= player.Final {
			p.commands.Duplicated++
		}
	}
	for len(p.open) > 0 && p.open[0].settled {
		p.open, p.firstID = p.open[1:], p.firstID+1
	}
}

func (p *Player) advance(now time.Duration, id uint64, a *issue, pr player.Progress) {
	a.settled = pr.Stage >= player.Final
	switch pr.Stage {
	case player.Responded:
		p.link.response.Add(now - a.at)
	case player.Confirmed:
		p.link.confirm.Add(now - a.at)
		p.zone.spread(now, p, awaitedAction{place: place{pr.Epoch, pr.Shown}, executed: pr.Tick, issued: a.at, link: p.link}, id, a.command)
	case player.Final:
		p.commands.Executed++
	case player.Dropped:
		p.commands.Dropped++
		p.meter.drops[pr.Reason.String()]++
	}
}

func (p *Player) frame(_ time.Duration, epoch protocol.Epoch, shown game.Tick) {
	now := p.meter.clock()
	p.meter.mu.Lock()
	defer p.meter.mu.Unlock()
	p.locate(now)
	if !p.match.started && shown > 0 {
		p.match.started, p.match.startedAt = true, now
	}
	if !p.welcomed {
		p.welcomed, p.welcomedAt, p.tickedAt = true, now, now
		if shown == 0 && p.nextEvent == 0 {
			p.nextEvent = 1
		}
	}
	if shown > p.at.shown {
		p.gap, p.tickedAt = p.longestGap(now), now
	}
	p.at = place{epoch, shown}
}

// longestGap includes the wait that is going on. Only the time for which the match runs counts.
func (p *Player) longestGap(now time.Duration) time.Duration {
	if !p.welcomed || !p.match.started {
		return 0
	}
	if p.gone {
		now = p.goneAt
	}
	if p.match.ending != "" {
		now = min(now, p.match.endedAt)
	}
	return max(p.gap, now-max(p.tickedAt, p.match.startedAt))
}

func (p *Player) event(e *pb.Event) {
	if e.Seq == 0 {
		return
	}
	now, m := p.meter.clock(), p.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	m.events.Received++
	if e.Kind == protocol.EventEnded && p.match.ending == "" {
		p.match.ending, p.match.endedAt = e.Reason, now
	}
	if w := p.locate(now); p.zone.many && (w.Ending || e.ZoneSeq != 0 || e.Kind == protocol.EventEnded) {
		return
	}
	switch {
	case e.Seq < p.nextEvent:
		m.events.Repeated++
		return
	case e.Seq > p.nextEvent && p.nextEvent > 0 && !p.zone.many && !e.AfterPrivate:
		m.events.OutOfOrder++
	}
	p.nextEvent = e.Seq + 1
	same, first := p.zone.compare(e)
	if !same {
		m.events.Differing++
	}
	switch {
	case e.Kind == protocol.EventCheat && first:
		m.cheats[e.Reason]++
	case e.Kind != protocol.EventEnded && e.Kind != protocol.EventCheat && len(p.arrivals) < maxEvents:
		// Only the game's own events are brought about by their tick.
		p.arrivals = append(p.arrivals, eventArrival{game.Tick(e.Tick), now})
	}
}

// Observe takes what the hooks cannot tell, at now on the session's clock.
func (p *Player) Observe(s *player.Session, now time.Duration, t Traffic) {
	info, clock := s.Info(), p.meter.clock()
	matchTime, known := s.Time(now)
	p.meter.mu.Lock()
	defer p.meter.mu.Unlock()
	p.stats, p.visitor = s.Stats, info.Visitor
	if p.gone {
		return
	}
	p.traffic, p.trafficAt = t, clock
	if p.idleAt == 0 || info.Shown == 0 {
		p.idle, p.idleAt = t, clock
	}
	if known && info.Status.GetPhase() == pb.Phase_PHASE_RUNNING && !info.Spec.GetTurns() {
		if p.origin.epoch != info.Epoch {
			p.earlier, p.origin = p.origin, origin{epoch: info.Epoch, after: info.Final}
		}
		p.origin.at = clock - matchTime
	}
	for _, e := range p.arrivals {
		o := p.origin
		if e.tick <= o.after && p.earlier.epoch != 0 {
			o = p.earlier
		}
		if o.epoch != 0 {
			p.link.keyEvent.Add(e.at - o.at - time.Duration(e.tick)*protocol.Micros(info.Spec.GetTick()))
		}
	}
	p.arrivals = p.arrivals[:0]
	if s.Refusal() != nil {
		p.gone, p.goneAt, p.awaited = true, clock, nil
	}
}

// Elsewhere notes that the player's gateway is another node than its match's.
func (p *Player) Elsewhere() {
	p.meter.mu.Lock()
	defer p.meter.mu.Unlock()
	p.elsewhere = true
}

// Withdraw takes a player who will not play out of the report.
func (p *Player) Withdraw() {
	p.meter.mu.Lock()
	defer p.meter.mu.Unlock()
	is := func(o *Player) bool { return o == p }
	p.meter.players, p.match.players = slices.DeleteFunc(p.meter.players, is), slices.DeleteFunc(p.match.players, is)
	p.zone.players, p.gone = slices.DeleteFunc(p.zone.players, is), true
}

// Fail notes that the player did not get in, or lost its seat, for a reason of one word.
func (p *Player) Fail(reason string) {
	p.meter.mu.Lock()
	defer p.meter.mu.Unlock()
	p.meter.failures[reason]++
}
