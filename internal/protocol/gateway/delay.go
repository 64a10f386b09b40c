package gateway

import (
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// maxDelayed bounds what is held back for one spectator: two minutes of 270 kB a second. Frames are
// held as they were published, so the spectators of one gateway share them.
const maxDelayed = 32 << 20

// A delayLine holds back what a spectator is not to see yet. The peer follows the zone in the
// present, so that a gap is repaired at once, and only the telling waits.
type delayLine struct {
	held      []delayed
	heldBytes int
	feed      FrameDecoder
	closing   bool // the end is in the line, and the zone is needed no more
}

// delayed is a frame, or else the zone's answer to an Attach.
type delayed struct {
	at     time.Duration
	origin time.Duration // of match time, as the spectator is to reckon it
	size   int
	frame  *pb.Frame
	answer *pb.Attached
}

// holdWelcome puts a Welcome in the line. The first also lets the spectator in, to wait.
func (p *PlayerConn) holdWelcome(now time.Duration, a *pb.Attached, origin time.Duration) {
	if w := a.Welcome; p.welcomes == 0 {
		last := w.LastEvent
		if p.hello.Resumed {
			last = p.hello.LastEvent
		}
		p.welcome(now, &pb.Welcome{Spec: w.Spec, Reckoning: w.Reckoning, Epoch: w.Epoch, Seat: w.Seat, Node: w.Node, LastEvent: last,
			Status: &pb.Status{Phase: pb.Phase_PHASE_WAITING, Reason: "delay", Detail: fmt.Sprintf("the spectator is kept %v behind", p.pass.Delay)}}, 0)
	}
	p.hold(now, delayed{answer: a, origin: origin, size: a.SizeVT()})
}

func (p *PlayerConn) hold(now time.Duration, d delayed) {
	d.at, d.origin = now+p.pass.Delay, d.origin+p.pass.Delay
	p.held, p.heldBytes = append(p.held, d), p.heldBytes+d.size
	p.closing = d.answer.GetRefusal() != nil || d.frame.GetStatus().GetPhase() == pb.Phase_PHASE_ENDED
	if p.heldBytes > maxDelayed {
		p.Refuse(now, protocol.Refuse(protocol.Busy, fmt.Sprintf("%v of this match is over %d MB: ask for a shorter delay", p.pass.Delay, maxDelayed>>20)))
	}
}

// release tells the spectator what has waited long enough.
func (p *PlayerConn) release(now time.Duration) {
	for len(p.held) > 0 && p.held[0].at <= now {
		d := p.held[0]
		p.held[0], p.held, p.heldBytes = delayed{}, p.held[1:], p.heldBytes-d.size
		switch {
		case d.frame != nil:
			// The gateway's own FrameDecoder has read this frame without error.
			if f, _ := p.feed.Accept(now, d.frame, p.spec.StateReplication); f != nil {
				p.forward(now, f, d.origin)
			}
		case d.answer.Refusal != nil:
			p.dismiss(now, d.answer)
		default:
			p.welcome(now, d.answer.Welcome, d.origin)
		}
		p.transmit(now)
	}
}
