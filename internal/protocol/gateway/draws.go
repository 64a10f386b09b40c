package gateway

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/render"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

const (
	// drawTicks is for how many ticks back a peer knows when its player drew them.
	drawTicks = 64
	// maxDraws bounds the requests that wait for the player's next ping.
	maxDraws = 16
	// A client's claims are held to this.
	maxClaim = time.Minute
)

// A DrawDriver is a Driver that adds to the traces of other players' actions.
type DrawDriver interface {
	// Drawn says how long after an action was issued this player had all that shows it, and drew it.
	Drawn(r *pb.DrawRequest, arrived, drawn time.Duration)
}

// draws is when the player drew the latest ticks, by its own reports.
type draws struct {
	ticks    [drawTicks]drawnTick
	from     game.Tick // the first that the client has surely timed since its Welcome
	reported game.Tick
	waiting  []*pb.DrawRequest
}

type drawnTick struct {
	tick           game.Tick
	late, delay    uint16 // in milliseconds
	guessed        uint16
	sent, reported bool
}

// at returns a tick's entry, in place of an older one's.
func (d *draws) at(tick game.Tick) *drawnTick {
	t := &d.ticks[tick%drawTicks]
	if t.tick != tick {
		*t = drawnTick{tick: tick}
	}
	return t
}

// sent notes an update of entities, of which so many ticks are a guess.
func (d *draws) sent(tick game.Tick, guessed uint32) {
	t := d.at(tick)
	t.sent, t.guessed = true, uint16(guessed)
}

// takeDraws takes a frame's requests for this player.
func (p *PlayerConn) takeDraws(f *DecodedFrame) {
	for _, r := range f.Draws {
		if d := &p.draws; game.Seat(r.Viewer) == p.client.seat && r.Epoch == f.Epoch && game.Tick(r.Shown) >= d.from && len(d.waiting) < maxDraws {
			d.waiting = append(d.waiting, proto.CloneOf(r))
		}
	}
}

// reportDraws takes a ping's part, and answers the requests that it can. A client of 0.1.0 reports nothing.
func (p *PlayerConn) reportDraws(ping *pb.Ping) {
	d, last := &p.draws, game.Tick(ping.LateTick)
	if shown := game.Tick(p.client.shown); last <= shown && len(ping.Late) <= min(int(last), protocol.MaxLate) {
		for i, late := range ping.Late {
			if tick := last - game.Tick(len(ping.Late)-1-i); shown-tick < drawTicks {
				t := d.at(tick)
				t.reported, d.reported = true, max(d.reported, tick)
				t.late = uint16(min(int64(late), maxClaim.Milliseconds()))
				t.delay = uint16(min(protocol.Micros(ping.ViewDelay)+time.Millisecond/2, maxClaim).Milliseconds())
			}
		}
	}
	d.waiting = slices.DeleteFunc(d.waiting, p.answerDraw)
}

// answerDraw reports whether a request is done with. One whose ticks were in a lost ping gets no answer.
func (p *PlayerConn) answerDraw(r *pb.DrawRequest) (done bool) {
	spec, executed, shown := p.client.spec, game.Tick(r.Tick), game.Tick(r.Shown)
	timing := render.TimingOf(zones.Mode(spec.GetMode()), protocol.Micros(spec.GetTick()), spec.GetStateReplication())
	var moved time.Duration
	for tick := shown; tick <= p.draws.reported; tick++ {
		t := &p.draws.ticks[tick%drawTicks]
		if t.tick != tick || !t.reported {
			return true
		}
		a := render.Arrival{Tick: tick, At: time.Duration(tick)*timing.Tick + time.Duration(t.late)*time.Millisecond,
			Delay: time.Duration(t.delay) * time.Millisecond}
		if tick == shown {
			moved = timing.Moved(a, executed, shown)
		}
		if !timing.StateReplication || t.sent && tick >= executed+game.Tick(t.guessed) {
			if out, ok := p.out.(DrawDriver); ok {
				issued := protocol.Micros(r.Issued)
				out.Drawn(r, max(a.At-issued, 0), max(moved, timing.Revealed(a), issued)-issued)
			}
			return true
		}
	}
	return game.Tick(p.client.shown) >= shown+drawTicks
}
