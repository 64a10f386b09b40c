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

// A delayBuffer holds back what a spectator is not to see yet. The peer follows the zone in the
// present, so that a gap is repaired at once, and only the sending waits.
type delayBuffer struct {
	held      []delayed
	heldBytes int
	decoder   *FrameDecoder // nil until it is needed
	closing   bool          // the end is in the buffer, and the zone is needed no more
}

func (b *delayBuffer) push(d delayed) {
	b.held, b.heldBytes = append(b.held, d), b.heldBytes+d.size
	b.closing = d.answer.GetRefusal() != nil || d.frame.GetStatus().GetPhase() == pb.Phase_PHASE_ENDED
}

func (b *delayBuffer) due(now time.Duration) bool { return len(b.held) > 0 && b.held[0].at <= now }

func (b *delayBuffer) pop() delayed {
	d := b.held[0]
	b.held[0], b.held, b.heldBytes = delayed{}, b.held[1:], b.heldBytes-d.size
	return d
}

// delayed is a frame, the zone's answer to an Attach, or other zones' key events.
type delayed struct {
	at     time.Duration
	origin time.Duration // of match time, as the spectator is told it
	size   int
	frame  *pb.Frame
	answer *pb.Attached
	notice *pb.Notice
}

// holdWelcome puts a Welcome in the buffer. The first of a match also lets the spectator in, to wait.
func (p *PlayerConn) holdWelcome(now time.Duration, a *pb.Attached, origin time.Duration) {
	if w := a.Welcome; p.client.welcomes == 0 || p.pass.Nonce != p.rematch.nonce {
		last := w.LastEvent
		if p.hello.Resumed {
			last = p.hello.LastEvent
		}
		p.welcome(now, &pb.Welcome{Spec: w.Spec, Reckoning: w.Reckoning, Epoch: w.Epoch, Seat: w.Seat, Node: w.Node, LastEvent: last, Setup: w.Setup,
			Status: &pb.Status{Phase: pb.Phase_PHASE_WAITING, Reason: "delay", Detail: fmt.Sprintf("the spectator is kept %v behind", p.pass.Delay)}}, 0)
		if w.Setup != nil {
			w.Setup = &pb.PublicSetup{Hash: w.Setup.Hash}
		}
	}
	p.hold(now, delayed{answer: a, origin: origin, size: a.SizeVT()})
}

func (p *PlayerConn) hold(now time.Duration, d delayed) {
	d.at, d.origin = now+p.pass.Delay, d.origin+p.pass.Delay
	p.delay.push(d)
	if p.delay.heldBytes > maxDelayed {
		p.Refuse(now, protocol.Refuse(protocol.Busy, fmt.Sprintf("%v of this match is over %d MB: ask for a shorter delay", p.pass.Delay, maxDelayed>>20)))
	}
}

// release tells the spectator what has waited long enough.
func (p *PlayerConn) release(now time.Duration) {
	for p.delay.due(now) {
		switch d := p.delay.pop(); {
		case d.frame != nil:
			if p.delay.decoder == nil {
				p.delay.decoder = new(FrameDecoder)
			}
			// The gateway's own FrameDecoder has read this frame without error.
			if f, _ := p.delay.decoder.Accept(now, d.frame, p.client.spec.StateReplication); f != nil {
				p.forward(now, f, d.origin)
			}
		case d.notice != nil:
			p.down.notify(d.notice)
		case d.answer.Refusal != nil:
			p.refuseAfterWelcome(now, d.answer)
		default:
			p.welcome(now, d.answer.Welcome, d.origin)
		}
		p.transmit(now)
	}
}
