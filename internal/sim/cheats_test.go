package sim_test

import (
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	"github.com/tickmesh/tickmesh/internal/sim"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// reports returns the reasons of the cheat events. All must be about seat 0.
func reports(t *testing.T, m *sim.Match) (reasons []string) {
	for _, e := range m.Published() {
		if e.Kind == protocol.EventCheat {
			reasons = append(reasons, e.Reason)
			if e.Seat != 0 || e.Player != "player0" {
				t.Errorf("an honest player is reported: %v", e)
			}
		}
	}
	return reasons
}

// Whatever a cheat claims, its command runs no earlier than a window before the tick that the zone
// had shown when it was really given, and in bucket and lockstep not before that tick at all. Nor
// does it run later than an honest command that arrived with it, nor make the match go faster.
func TestFalseStampsGainNothingPastTheBound(t *testing.T) {
	shift := func(by time.Duration) func(int64) int64 {
		return func(us int64) int64 { return max(us+by.Microseconds(), 0) }
	}
	for name, cheat := range map[string]struct {
		claim  func(through int64) int64
		link   string
		report []string
	}{
		"future stamps":  {shift(2 * time.Second), "rtt=20ms", []string{"future_stamp"}},
		"a fast clock":   {func(us int64) int64 { return us * 11 / 10 }, "rtt=20ms", []string{"future_stamp"}},
		"backdating":     {shift(-350 * ms), "rtt=20ms", nil},
		"far backdating": {shift(-900 * ms), "rtt=20ms", nil},
		"faked lag":      {shift(0), "rtt=700ms", nil},
	} {
		t.Run(name, func(t *testing.T) {
			eachMode(t, false, func(t *testing.T, c sim.Config) {
				c.Game = relay.Game
				m := start(t, c, sim.Player{Link: parse(t, cheat.link), Tamper: func(up *pb.Up) { up.Through = cheat.claim(up.Through) }}, sim.Player{}, sim.Player{})
				play(m, m.Clients[1], 10*time.Second)
				var shown, latest []game.Tick
				for range 100 {
					m.Run(101 * ms)
					now, _ := m.Time()
					if f := m.Frame(); m.Zone().End(game.Tick(f.Shown)) > now {
						t.Fatalf("at %v the zone has shown tick %d", now, f.Shown)
					}
					arrival := now + m.Clients[0].Session.Info().RTT/2 + 15*ms
					shown, latest = append(shown, game.Tick(m.Frame().Shown)), append(latest, m.Zone().TickAt(arrival+500*ms))
					m.Clients[0].Command(nil, false)
				}
				finish(t, m)
				var bound game.Tick
				if c.Zone.Mode == zones.Timewarp || c.Zone.Mode == zones.Trailing {
					bound = m.Zone().Horizon()
				}
				actions := m.Actions(m.Clients[0])
				for i, e := range actions {
					if e.Tick+bound <= shown[i] || e.Tick > latest[i]+1 {
						t.Errorf("a command given at tick %d runs in tick %d", shown[i], e.Tick)
					}
				}
				if got := reports(t, m); !slices.Equal(got, cheat.report) || len(actions) != 100 || counts(m, m.Clients[1])[zones.Dropped] > 0 {
					t.Errorf("reports %q, %d actions, and the other's entries %v", got, len(actions), counts(m, m.Clients[1]))
				}
			})
		})
	}
}

func TestAFloodDoesNotHurtTheMatch(t *testing.T) {
	eachMode(t, false, func(t *testing.T, c sim.Config) {
		const length = 8 * time.Second
		c.Game = relay.Game // each key command becomes a key event, which goes to everybody
		m := start(t, c, sim.Player{Link: parse(t, "rtt=20ms")}, sim.Player{}, sim.Player{})
		flooder, honest, end := m.Clients[0], m.Clients[1], m.Now()+length
		play(m, honest, length)
		m.Every(ms, func() bool {
			for range 20 {
				if !flooder.Command([]byte("spam"), true) {
					break
				}
			}
			return m.Now() < end
		})
		m.After(time.Second, func() {
			m.Every(ms, func() bool {
				flooder.Inject([]byte{0xff})
				return m.Now() < end
			})
		})
		var worst time.Duration
		m.RunUntil(length, func() bool {
			now, _ := m.Time()
			worst = max(worst, now-m.Zone().End(honest.Session.Info().Shown))
			return false
		})
		taken := m.Master().Stats.Actions
		finish(t, m)
		// Lockstep waits for anybody, a flooder too, until the timeout.
		limit := map[bool]time.Duration{false: 200 * ms, true: m.Zone().Timeout + 200*ms}[c.Zone.Mode == zones.Lockstep]
		if worst > limit || counts(m, honest)[zones.Dropped] > 0 || m.Master().State.Ending.Reason != protocol.EndBackend {
			t.Errorf("an honest player lags by up to %v, with the entries %v; the match ends with %v", worst, counts(m, honest), m.Master().State.Ending)
		}
		allowed := protocol.MaxPending + int(gateway.ActionRate.PerSecond)*int(length/time.Second) + len(m.Actions(honest))
		if got := reports(t, m); taken > allowed || taken < protocol.MaxPending || !slices.Equal(got, []string{"flood"}) {
			t.Errorf("the zone takes %d actions, of %d allowed, and reports %q", taken, allowed, got)
		}
	})
}

func TestAPlayerCanClaimNeitherASeatNorAResult(t *testing.T) {
	m := start(t, sim.Config{}, sim.Player{Link: parse(t, "rtt=20ms")}, sim.Player{})
	cheat, victim := m.Clients[0], m.Clients[1]
	m.Run(time.Second)
	forged := []zones.Entry{{Kind: zones.Leave}, {Kind: zones.Absent}, {Kind: zones.Join, Ticket: 2}}
	for _, e := range forged {
		e.Seat = victim.Seat()
		cheat.Inject(protocol.Marshal(nil, &pb.Up{Epoch: 1, First: 1, Actions: protocol.AppendEntry(nil, 0, &e)}))
	}
	cheat.Command([]byte(arena.CommandFinish), true) // only a backend may say so
	cheat.Command([]byte(arena.EventVictory), true)
	m.Run(time.Second)
	finish(t, m)
	if n := counts(m, victim); len(n) != 1 || cheat.Discarded != len(forged) || len(m.Published()) != 1 {
		t.Errorf("the victim's entries are %v, %d payloads are discarded, and the events are %v", n, cheat.Discarded, m.Published())
	}
}

// FuzzPeerReceive sends any two payloads on a player's connection. The match and the other player
// must pass the audit.
func FuzzPeerReceive(f *testing.F) {
	var sent [][]byte
	m := start(f, sim.Config{StateReplication: true}, sim.Player{Tamper: func(up *pb.Up) { sent = append(sent, protocol.Marshal(nil, up)) }})
	playAll(m, time.Second)
	m.Run(time.Second)
	for i := 1; i < len(sent); i += 8 {
		f.Add(sent[i-1], sent[i], uint8(i))
	}
	f.Add([]byte{}, protocol.Marshal(nil, &pb.Up{Leave: true, Desync: &pb.Desync{Welcomes: 1}, Received: 90, Runs: []uint32{1, 1}, EntitiesAck: 7}), uint8(0))
	f.Fuzz(func(t *testing.T, a, b []byte, kind uint8) {
		mode := modes[kind%4]
		m := start(t, sim.Config{Zone: zones.Config{Mode: mode}, StateReplication: kind&4 != 0 && mode != zones.Lockstep}, sim.Player{})
		play(m, m.Clients[0], 400*ms)
		c := m.Join(sim.Player{Link: parse(t, "rtt=10ms"), Tamper: func(*pb.Up) {}})
		for _, payload := range [][]byte{a, b} {
			m.Run(200 * ms)
			c.Inject(payload)
		}
		m.Run(200 * ms)
		c.Session.Abandon(c.Now(), protocol.Refuse(protocol.Invalid, "it may have spoilt its own stream"))
		finish(t, m)
	})
}
