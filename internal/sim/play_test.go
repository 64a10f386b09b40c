package sim_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/sim"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// The audit in finish does the comparing: the journal with serial execution, and every sealed tick
// of every client with the journal. Relay's state is a hash of all that it was given.
func TestEverySchemeEndsAsSerialExecutionDoes(t *testing.T) {
	eachMode(t, false, func(t *testing.T, c sim.Config) {
		for c.Seed = range 5 {
			c.Game = relay.Game
			p := sim.Player{Link: parse(t, "rtt=100ms,jitter=45ms,loss=10%,dup=10%")}
			m := start(t, c, p, p, p)
			playAll(m, 5*time.Second)
			m.Run(5 * time.Second)
			finish(t, m)
			for _, k := range m.Clients {
				if n := counts(m, k); n[zones.Input] < 50 || n[zones.Dropped] > 0 || k.Session.Stats.HashesChecked < 30 || k.Traces < 50 {
					t.Errorf("seed %d: entries %v, %+v, %d journeys", c.Seed, n, k.Session.Stats, k.Traces)
				}
			}
		}
	})
}

func TestClassicBucketDropsExactlyWhatItsRuleCallsLate(t *testing.T) {
	const playout = 120 * ms
	var late []bool // by the number of the action, as the messages to the zone tell it
	c := sim.Config{Zone: zones.Config{Mode: zones.Bucket, Playout: playout, DropLate: true}, OnUplink: func(u *pb.Uplink) {
		actions, _ := protocol.ParseActions(nil, protocol.Micros(u.Through), u.Actions)
		for i, a := range actions {
			if int(u.First)+i == len(late)+1 {
				late = append(late, protocol.Micros(u.Arrived)-a.Sent > playout)
			}
		}
	}}
	m := start(t, c, sim.Player{Link: parse(t, "rtt=200ms,jitter=40ms,loss=5%")})
	playAll(m, 90*time.Second)
	m.Run(90 * time.Second)
	finish(t, m)
	actions := m.Actions(m.Clients[0])
	for i, e := range actions {
		if (e.Kind == zones.Dropped) != late[i] {
			t.Errorf("action %d is %+v, and late: %v", i+1, e, late[i])
		}
	}
	if n := counts(m, m.Clients[0])[zones.Dropped]; n < 50 || len(actions)-n < 50 {
		t.Errorf("%d of %d are dropped, which shows nothing", n, len(actions))
	}
}

func TestACorruptClientIsReportedAndHealed(t *testing.T) {
	eachMode(t, false, func(t *testing.T, c sim.Config) {
		var reported []game.Tick
		p := sim.Player{Hooks: player.Hooks{Desync: func(tick game.Tick) { reported = append(reported, tick) }}}
		p.Game = arenaWith(func(s *game.Step) {
			if s.Tick == 50 && reported == nil {
				s.Leaves = append(s.Leaves, 1)
			}
		})
		m := start(t, c, p, sim.Player{})
		playAll(m, 5*time.Second)
		m.Run(5 * time.Second)
		finish(t, m)
		_, got, _ := m.Clients[0].Session.Hash()
		// A frame has the hash of its last sealed tick only.
		if len(reported) != 1 || reported[0] < 50 || reported[0] > 52 || m.Master().Stats.Desyncs != 1 || got != m.Master().State.Hash {
			t.Errorf("the client reports %v and the zone %d; they end with %x and %x", reported, m.Master().Stats.Desyncs, got, m.Master().State.Hash)
		}
	})
}

func TestHonestClientsFarAwayAreNeverReported(t *testing.T) {
	eachMode(t, true, func(t *testing.T, c sim.Config) {
		p := sim.Player{Link: parse(t, "rtt=300ms,jitter=20ms,loss=2%")}
		m := start(t, c, p, p, p)
		playAll(m, 15*time.Second)
		m.Run(15 * time.Second)
		finish(t, m)
		if zone, own := m.Master().Stats, m.Clients[0].Session.Stats; zone.Desyncs+zone.Cheats+zone.Dropped > 0 || own.HashesChecked < 200 || own.Welcomes != 1 {
			t.Errorf("the zone has %+v, and a client %+v", zone, own)
		}
	})
}

// clockError returns the 99th percentile of a client's error, from 2 s after it joins.
func clockError(t *testing.T, m *sim.Match, clock sim.Clock, d time.Duration) time.Duration {
	c := m.Join(sim.Player{Link: parse(t, usualLink), Clock: clock, Node: len(m.Clients)})
	m.Run(2 * time.Second)
	var errs []time.Duration
	for end := m.Now() + d; m.Now() < end; m.Run(37 * ms) {
		truth, _ := m.Time()
		own, _ := c.Session.Time(c.Now())
		errs = append(errs, (own - truth).Abs())
	}
	c.Session.Leave()
	slices.Sort(errs)
	return errs[len(errs)*99/100]
}

func TestClocksAgreeHoweverOldTheMatch(t *testing.T) {
	m := start(t, sim.Config{Game: relay.Game, Nodes: 2, Zone: zones.Config{Tick: 100 * ms}})
	for _, age := range []time.Duration{0, 10 * time.Minute, 50 * time.Minute} {
		m.Run(age)
		for _, clock := range []sim.Clock{{Offset: time.Hour, Drift: 200e-6}, {Offset: -time.Hour, Drift: -200e-6}} {
			if p99 := clockError(t, m, clock, time.Minute); p99 >= 3*ms {
				t.Errorf("at %v, with %+v, p99 is %v", m.Now(), clock, p99)
			}
		}
	}
	finish(t, m)
}

func TestPastSeventyThousandTicksAndPackets(t *testing.T) {
	for _, state := range []bool{false, true} {
		m := start(t, sim.Config{Nodes: 1, Zone: zones.Config{Tick: 8 * ms}, StateReplication: state}, sim.Player{Clock: sim.Clock{Offset: time.Hour, Drift: 200e-6}})
		c := m.Clients[0]
		m.Run(500 * time.Second)
		play(m, c, 70*time.Second) // across 65,536
		m.Run(70 * time.Second)
		finish(t, m)
		if s := c.Session.Stats; m.Master().State.Final < 70_000 || min(c.Packets[0], c.Packets[1]) < 70_000 || s.Welcomes != 1 || counts(m, c)[zones.Dropped] > 0 {
			t.Errorf("state %v: %d ticks, %v packets, %+v", state, m.Master().State.Final, c.Packets, s)
		}
	}
}

func TestAPressShorterThanATickFires(t *testing.T) {
	eachMode(t, true, func(t *testing.T, c sim.Config) {
		shots := 0
		m := start(t, c, sim.Player{}, sim.Player{Hooks: player.Hooks{Event: func(e *pb.Event) {
			if e.Kind == arena.EventShot {
				shots++
			}
		}}})
		for i := range 10 {
			m.Run(303 * ms)
			m.Clients[0].Input(arena.Controls(0, 0, 1, false)) // a packet has just left
			m.Clients[0].Input(arena.Controls(0, 0, 0, true))
			m.Run(time.Duration(i) * ms)
			m.Clients[0].Input(arena.Controls(0, 0, 0, false))
		}
		m.Run(time.Second)
		finish(t, m)
		if shots != 10 {
			t.Errorf("10 presses fire %d shots", shots)
		}
	})
}

func TestAPanicEndsTheMatchWithItsReason(t *testing.T) {
	eachMode(t, true, func(t *testing.T, c sim.Config) {
		c.Game = *arenaWith(func(s *game.Step) {
			if s.Tick == 60 {
				panic("out of cheese")
			}
		})
		m := start(t, c, sim.Player{}, sim.Player{})
		playAll(m, 4*time.Second)
		m.Run(4 * time.Second)
		finish(t, m)
		last := m.Published()[len(m.Published())-1]
		if last.Kind != protocol.EventEnded || last.Reason != protocol.EndPanic || !strings.Contains(last.Detail, "tick 60: out of cheese") {
			t.Errorf("backends are told %v", last)
		}
		for _, k := range m.Clients {
			if r := k.Session.Refusal(); !strings.Contains(r.Detail, "out of cheese") {
				t.Errorf("a player is told %v", r)
			}
		}
	})
}

func TestAGameThatIsOverEndsTheMatch(t *testing.T) {
	eachMode(t, true, func(t *testing.T, c sim.Config) {
		m := start(t, c, sim.Player{}, sim.Player{})
		playAll(m, 8*time.Second)
		m.Clients[1].Cut(4 * time.Second) // it misses the end
		m.After(time.Second, func() { m.Command("k", []byte(arena.CommandFinish)) })
		m.Run(8 * time.Second)
		finish(t, m)
		if events := m.Published(); events[len(events)-2].Kind != arena.EventVictory || events[len(events)-1].Reason != protocol.EndOver {
			t.Errorf("the events are %v", events)
		}
	})
}

func TestTurnBasedPlay(t *testing.T) {
	m := start(t, sim.Config{Game: relay.Game, Zone: zones.Config{Mode: zones.Lockstep, Turns: true, Timeout: 30 * time.Second}}, sim.Player{}, sim.Player{})
	a, b := m.Clients[0], m.Clients[1]
	move := func(c *sim.Client, turn game.Tick) {
		c.Command([]byte{byte(turn)}, true)
		c.Session.EndTurn()
		c.Flush()
	}
	expect := func(shown game.Tick, waitingFor ...uint32) {
		t.Helper()
		if i := a.Session.Info(); i.Shown != shown || !slices.Equal(i.Status.WaitingFor, waitingFor) {
			t.Fatalf("at %v, want turn %d and a wait for %v: got %d and %v", m.Now(), shown, waitingFor, i.Shown, i.Status)
		}
	}
	for turn, trouble := range []func(){func() {}, m.HandOver, func() { m.Crash(time.Second) }} {
		move(a, game.Tick(turn+1))
		trouble()
		m.Run(20 * time.Second)
		expect(game.Tick(turn), 1)
		move(b, game.Tick(turn+1))
		m.Run(time.Second)
		expect(game.Tick(turn+1), 0, 1)
	}
	move(a, 4)
	m.Run(31 * time.Second)
	expect(4, 0) // the other has timed out
	move(b, 5)
	m.Run(time.Second)
	expect(4, 0)
	move(a, 5)
	m.Run(time.Second)
	expect(5, 0, 1)
	a.Session.Leave()
	b.Session.Leave()
	m.Run(2 * time.Second)
	finish(t, m)
	if a.Session.Refusal().Reason != protocol.Removed || counts(m, b)[zones.Command] != 4 {
		t.Errorf("after leaving: %v, %v", a.Session.Refusal(), counts(m, b))
	}
	for _, e := range m.History() {
		if e.Kind == zones.Command && !bytes.Equal(e.Data, []byte{byte(e.Tick)}) {
			t.Errorf("the move for turn %v is in turn %d", e.Data, e.Tick)
		}
	}
}

func TestLeavingBeforeTheStart(t *testing.T) {
	m := create(t, sim.Config{MinPlayers: 3})
	a, b := m.Join(sim.Player{Link: parse(t, usualLink)}), m.Join(sim.Player{Link: parse(t, usualLink)})
	m.Run(time.Second)
	a.Command(nil, false)
	a.Session.Leave()
	m.Kick(b)
	m.Run(time.Second)
	if a.Session.Refusal().GetReason() != protocol.Removed || b.Session.Refusal().GetReason() != protocol.Removed {
		t.Errorf("they are told %v and %v", a.Session.Refusal(), b.Session.Refusal())
	}
	finish(t, m)
}

func TestARefusalComesAtOnceWithItsReason(t *testing.T) {
	m := start(t, sim.Config{})
	other := arena.Game
	other.Version = "0"
	refused := func(p sim.Player, want string) {
		p.Link = parse(t, "rtt=60ms")
		c := m.Join(p)
		m.Run(250 * ms) // two round trips to connect, and one to be refused
		if c.Session.Refusal().GetReason() != want {
			t.Errorf("got %v, want %s", c.Session.Refusal(), want)
		}
	}
	refused(sim.Player{Game: &other}, protocol.WrongGame)
	refused(sim.Player{Tamper: func(up *pb.Up) { up.Hello = &pb.Hello{Version: protocol.Version + 1} }}, protocol.WrongWire)
	m.Run(time.Second)
	if len(m.Master().State.Roster.Members) > 0 {
		t.Errorf("those who were refused hold the seats %v", m.Master().State.Roster.Members)
	}
	finish(t, m)
	refused(sim.Player{Spectator: true}, protocol.Ended)
}
