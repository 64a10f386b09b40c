package connection

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

func (r *rig) reconnected(n int) func() bool {
	return func() bool { return r.Stats.Reconnects >= n && r.playing() }
}

func (r *rig) ended() bool { return r.Session.Refusal() != nil }

// The budget is the silence, and a round trip each for it, the challenge, the connection and the Welcome.
func TestBackWithin600msOfAKilledGateway(t *testing.T) {
	for seed := range uint64(20) {
		r := connected(t, seed)
		r.nodes[0].kill()
		took := r.until(time.Minute, r.reconnected(1))
		r.check(took <= 600*ms, "it took %v", took)
		r.run(5 * time.Second)
		r.check(r.playing() && r.greeted == 2 && r.openSockets() == 1, "%d greetings, %d sockets", r.greeted, r.openSockets())
	}
}

func TestGoesRoundDeadNodes(t *testing.T) {
	r := connected(t, 1)
	r.nodes[0].kill()
	r.nodes[1].kill()
	took := r.until(time.Minute, r.reconnected(1))
	r.check(took <= 700*ms && r.Gateway() == r.nodes[2].addr, "it took %v to reach %v", took, r.Gateway())
}

func TestStaysOnALinkThatComesBack(t *testing.T) {
	r := connected(t, 1)
	for _, stall := range []time.Duration{350 * ms, 2500 * ms, 400 * ms, 7 * time.Second, time.Second, 7 * time.Second} {
		r.stall(stall)
		r.run(150 * ms) // too short for new spares
	}
	r.run(10 * time.Second)
	r.check(r.playing() && r.Stats.Reconnects == 0 && r.greeted == 1, "%d reconnects, %d greetings", r.Stats.Reconnects, r.greeted)
	r.check(len(r.sockets) > 1 && r.openSockets() == 1, "%d of %d sockets are open", r.openSockets(), len(r.sockets))
	r.nodes[0].kill()
	r.check(r.until(time.Minute, r.reconnected(1)) <= 600*ms, "it had no spare ready")
}

func TestAStallThatOutlastsTheConnectionCostsOneToken(t *testing.T) {
	r := connected(t, 1)
	r.stall(16 * time.Second)
	took := r.until(time.Minute, r.reconnected(1))
	r.check(took <= 300*ms, "it took %v after the stall", took)
	r.run(10 * time.Second)
	r.check(r.greeted == 2 && r.openSockets() == 1, "%d greetings, %d sockets", r.greeted, r.openSockets())
}

func TestTheLastSpareWaitsWhileTheFirstCanSucceed(t *testing.T) {
	r := connected(t, 1)
	r.nodes[0].kill()
	r.noZone, r.noSpares = true, true
	r.until(time.Minute, func() bool { return r.greeted == 2 })
	r.run(3 * time.Second)
	r.stall(6 * time.Second)
	r.run(3 * time.Second)
	r.check(r.greeted == 2 && r.nodes[1].server.Len()+r.nodes[2].server.Len() == 1, "the last spare was spent")
	r.nodes[1].kill()
	r.noZone, r.noSpares = false, false
	r.until(2*time.Second, r.reconnected(1))
	r.check(r.playing() && r.Gateway() == r.nodes[2].addr, "the last spare was not used")
}

func TestAPlayerOutlivesGatewaysThatDieBeforeTheyWelcomeIt(t *testing.T) {
	r := connected(t, 1)
	r.noZone = true
	for dead := range 2 {
		r.nodes[dead].kill()
		r.until(time.Minute, func() bool { return len(r.nodes[dead+1].peers) > 0 })
		r.run(time.Second)
	}
	r.host++ // both of its first spares are spent by now
	r.noZone = false
	r.until(time.Minute, r.reconnected(1))
	r.check(r.playing(), "it is not back: %v", r.Session.Refusal())
}

func TestAddressChangesTwice(t *testing.T) {
	r := connected(t, 1)
	r.host++
	r.check(r.until(time.Minute, r.reconnected(1)) <= 600*ms, "it is not back")
	r.run(time.Second)
	// The first attempt shows its token to every node from an address that is gone before they answer.
	r.stall(2 * time.Second)
	r.host++
	r.until(time.Minute, r.reconnected(2))
	r.check(r.playing(), "it is not back: %v", r.Session.Refusal())
}

func TestMovesBeforeItLeaves(t *testing.T) {
	r := connected(t, 1)
	r.nodes[0].peers[0].peer.Resupply(r.clock, true)
	r.until(time.Second, func() bool {
		r.check(r.playing(), "the player is without a link")
		return false
	})
	r.check(r.Gateway() == r.nodes[1].addr && len(r.nodes[0].peers) == 0, "it is on %v", r.Gateway())
}

func TestAMoveThatIsRefusedIsTriedAgainSlowly(t *testing.T) {
	r := connected(t, 1)
	r.nodes[1].full = true
	r.nodes[0].peers[0].peer.Resupply(r.clock, true)
	r.run(5 * time.Second)
	r.check(r.playing() && r.greeted > 2 && r.greeted <= 6, "%d greetings", r.greeted)
	r.nodes[1].full = false
	r.until(3*time.Second, r.reconnected(1))
	r.check(r.Gateway() == r.nodes[1].addr, "it is on %v", r.Gateway())
}

func TestWaitsForAClusterAsLongAsTheSeatIsHeld(t *testing.T) {
	r := connected(t, 1)
	killAll := func() {
		for _, n := range r.nodes {
			n.kill()
		}
	}
	killAll()
	r.run(protocol.SeatHold - 2*time.Second)
	r.noZone = true
	r.nodes[2].start()
	r.run(10 * time.Second)
	r.noZone = false
	r.run(time.Second)
	r.check(r.playing() && r.greeted == 2, "%d greetings, and %v", r.greeted, r.Session.Refusal())
	killAll()
	took := r.until(time.Hour, r.ended)
	r.check(took.Round(time.Second) == protocol.SeatHold && r.Session.Refusal().Reason == protocol.Unavailable && r.openSockets() == 0,
		"after %v it has %v and %d sockets", took, r.Session.Refusal(), r.openSockets())
}

func TestGrowsPatientWithGatewaysThatKeepFallingSilent(t *testing.T) {
	r := connected(t, 1)
	outage := func() time.Duration {
		r.host++
		defer r.run(300 * ms)
		return r.until(time.Minute, r.reconnected(r.Stats.Reconnects+1))
	}
	for i, limit := range []time.Duration{600 * ms, 600 * ms, 600 * ms, 850 * ms, 1350 * ms, 2350 * ms, 2350 * ms} {
		took := outage()
		r.check(took <= limit && took > limit-200*ms, "outage %d took %v, want nearly %v", i+1, took, limit)
	}
	r.run(maxMoves * rememberFor)
	r.check(outage() <= 600*ms, "it has not forgotten")
}

func TestExpiry(t *testing.T) {
	r := newRig(t, 1)
	r.dial(r.mint(0, -time.Second), epoch)
	took := r.until(time.Minute, r.ended)
	r.check(took >= expiredGrace && took < 600*ms && r.Session.Refusal().Reason == protocol.Expired, "%v after %v", r.Session.Refusal(), took)

	r = newRig(t, 1)
	r.oneWay = 150 * ms
	r.dial(r.mint(0, time.Minute), epoch.Add(24*time.Hour))
	r.run(3 * time.Second)
	r.check(r.playing(), "a wrong clock kept the player out: %v", r.Session.Refusal())
}

func TestAProcessThatStoodStillListensFirst(t *testing.T) {
	r := connected(t, 1)
	r.clock += time.Second
	r.next = r.Step(r.clock)
	r.run(time.Second)
	r.check(len(r.sockets) == 1, "it opened %d sockets", len(r.sockets))
}

// Faults come in any order, with a few seconds of working network between the fatal ones.
func TestRecoversFromSeededFaults(t *testing.T) {
	for seed := range uint64(25) {
		r := connected(t, seed)
		dice := rand.New(r.random)
		r.loss, r.oneWay = 0.05*dice.Float64(), time.Duration(2+dice.IntN(150))*ms
		for range 6 {
			switch dice.IntN(4) {
			case 0:
				r.stall(time.Duration(dice.IntN(16000)) * ms)
			case 1:
				r.host++
			case 2:
				n := r.nodes[r.Gateway().Addr().As4()[3]-1]
				n.kill()
				r.run(time.Duration(dice.IntN(2000)) * ms)
				n.start()
			}
			r.run(time.Duration(dice.IntN(1500)) * ms)
			r.stall(time.Duration(dice.IntN(3000)) * ms)
			r.run(8 * time.Second)
			r.until(time.Second, r.playing)
			r.check(r.playing() && r.openSockets() <= 1+maxAttempts, "%v, with %d sockets", r.Session.Refusal(), r.openSockets())
		}
		r.check(r.Stats.Reconnects <= 6, "it reconnected %d times for 6 faults", r.Stats.Reconnects)
	}
}
