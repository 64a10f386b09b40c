package netcode

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"
)

type datagram struct {
	from, to netip.AddrPort
	bytes    []byte
}

// world is one client, with a token for three servers, on a simulated network.
// It fails the test if a nonce repeats in either direction.
type world struct {
	t       *testing.T
	seed    byte
	now     time.Duration
	token   *Token
	client  *Client
	servers map[netip.AddrPort]*Server
	// delay is negative for a packet that is lost.
	delay     func() time.Duration
	inFlight  map[time.Duration][]datagram
	nonces    map[[2]any]bool
	connected int
	echoes    int
}

func newWorld(t *testing.T, seed byte, oneWay time.Duration, alive ...netip.AddrPort) *world {
	r := newRig(t, 1)
	w := &world{
		t: t, seed: seed, token: r.mint(grant(1, serverA, serverB, serverC)), delay: func() time.Duration { return oneWay },
		servers: map[netip.AddrPort]*Server{}, inFlight: map[time.Duration][]datagram{}, nonces: map[[2]any]bool{},
	}
	for _, addr := range alive {
		s, err := NewServer(ServerConfig{Key: testKey, ProtocolID: protocol, Addr: addr, MaxClients: 1, Rand: r.random,
			Send: func(_ netip.Addr, to netip.AddrPort, p []byte) { w.sender(addr)(to, p) }})
		if err != nil {
			t.Fatal(err)
		}
		w.servers[addr] = s
	}
	w.client = NewClient(w.token, ClientConfig{w.sender(player(1)), 250 * ms}, 0)
	return w
}

func (w *world) sender(from netip.AddrPort) func(netip.AddrPort, []byte) {
	return func(to netip.AddrPort, packet []byte) {
		if p, reason := split(packet); reason == notDropped {
			nonce := [2]any{from == player(1), p.sequence}
			if w.nonces[nonce] {
				w.t.Fatalf("seed %d: %v repeats nonce %d", w.seed, from, p.sequence)
			}
			w.nonces[nonce] = true
		}
		if d := w.delay(); d >= 0 {
			due := (w.now + d).Truncate(10 * ms)
			w.inFlight[due] = append(w.inFlight[due], datagram{from, to, bytes.Clone(packet)})
		}
	}
}

func (w *world) run(d time.Duration) {
	for end := w.now + d; w.now < end; w.now += 10 * ms {
		for _, p := range w.inFlight[w.now] {
			w.deliver(p)
		}
		if next := w.client.Update(w.now); next <= w.now {
			w.t.Fatalf("Update at %v asks for %v", w.now, next)
		}
		for _, addr := range w.token.Servers {
			if s := w.servers[addr]; s != nil && w.now%(100*ms) == 0 {
				s.Sweep(w.now, epoch.Add(w.now), func(*Conn) {})
			}
		}
	}
}

func (w *world) deliver(p datagram) {
	if p.to == player(1) {
		if string(w.client.Receive(w.now, p.from, p.bytes)) == "hi" {
			w.echoes++
		}
	} else if s := w.servers[p.to]; s != nil {
		switch e := s.Receive(w.now, epoch.Add(w.now), p.from, netip.Addr{}, p.bytes); e.Kind {
		case Connected:
			w.connected++
		case Payload:
			e.Conn.Send(e.Payload)
		}
	}
}

func (w *world) want(state State, conns int) {
	w.t.Helper()
	got := 0
	for _, s := range w.servers {
		got += s.Len()
	}
	if w.client.State() != state || got != conns {
		w.t.Fatalf("seed %d at %v: %v with %d connections, want %v with %d", w.seed, w.now, w.client.State(), got, state, conns)
	}
}

func TestConnectsInTwoRoundTrips(t *testing.T) {
	w := newWorld(t, 0, 10*ms, serverA)
	w.run(50 * ms)
	w.want(Connected, 1)
	w.run(20 * time.Second)
	w.client.Send(w.now, []byte("hi"))
	w.client.Send(w.now, nil)
	w.run(30 * ms)
	if w.echoes != 1 || w.client.Unsent() != 1 {
		t.Fatalf("%d echoes, %d unsent", w.echoes, w.client.Unsent())
	}
	w.client.Close()
	w.run(20 * ms)
	w.want(Disconnected, 0)
}

func TestLateChallengeIsAnswered(t *testing.T) {
	for _, alive := range [][]netip.AddrPort{{serverA, serverB, serverC}, {serverB}, {serverC}} {
		w := newWorld(t, 0, 350*ms, alive...)
		w.run(1910 * ms)
		w.want(Connected, 1)
		if w.client.Server() != alive[0] || w.connected != 1 {
			t.Errorf("connected %d times, to %v; want once, to %v", w.connected, w.client.Server(), alive[0])
		}
	}
}

func TestConnectsThroughLossAndStalls(t *testing.T) {
	for seed := range byte(100) {
		r := rand.New(rand.NewPCG(uint64(seed), 0))
		w := newWorld(t, seed, 0, serverA, serverB, serverC)
		from := time.Duration(r.IntN(1200)) * ms
		until := from + time.Duration(r.IntN(4000))*ms
		w.delay = func() time.Duration {
			d := time.Duration(10+r.IntN(340)) * ms
			if r.IntN(4) == 0 {
				return -1
			} else if w.now >= from && w.now < until {
				return until - w.now + d
			}
			return d
		}
		w.run(20 * time.Second)
		w.want(Connected, 1)
	}
}

func TestGoesRoundUntilTheOutageEnds(t *testing.T) {
	w := newWorld(t, 0, -1, serverB)
	w.run(30 * time.Second)
	w.want(Connecting, 0)
	w.delay = func() time.Duration { return 10 * ms }
	w.run(time.Second)
	w.want(Connected, 1)
}

func TestDenial(t *testing.T) {
	for full, want := range map[int]State{2: Connected, 3: Denied} {
		w := newWorld(t, 0, 10*ms, serverA, serverB, serverC)
		for _, addr := range w.token.Servers[:full] {
			w.servers[addr].config.MaxClients = 0
		}
		w.run(100 * ms)
		w.want(want, 3-full)
	}
}

func TestServerEndsOrFallsSilent(t *testing.T) {
	w := newWorld(t, 0, 10*ms, serverA)
	w.run(time.Second)
	w.servers[serverA].DisconnectAll(func(*Conn) {})
	w.run(20 * ms)
	w.want(Disconnected, 0)

	w = newWorld(t, 0, 10*ms, serverA)
	w.run(time.Second)
	clear(w.servers)
	w.run(4800 * ms)
	w.want(Connected, 0)
	w.run(300 * ms)
	w.want(TimedOut, 0)
}

func TestClientIgnoresBadPackets(t *testing.T) {
	w := newWorld(t, 0, 10*ms, serverA)
	hi := []byte("hi")
	ignores := func(from netip.AddrPort, packet []byte) {
		t.Helper()
		before := w.client.State()
		if got := w.client.Receive(w.now, from, packet); got != nil || w.client.State() != before {
			t.Fatalf("got %q, and is %v", got, w.client.State())
		}
	}
	ignores(serverA, down(w.token, packetPayload, 50, hi))
	ignores(serverA, down(w.token, packetKeepAlive, 51, make([]byte, 8)))
	w.run(time.Second)
	w.want(Connected, 1)

	good := down(w.token, packetPayload, 100, hi)
	ignores(serverA, w.token.request())
	ignores(serverA, down(w.token, packetResponse, 101, make([]byte, challengeSize)))
	ignores(serverA, down(w.token, packetDenied, 102, nil))
	ignores(serverB, down(w.token, packetDisconnect, 103, nil))
	ignores(player(2), bytes.Clone(good))
	ignores(serverA, flipped(good, 3, 1))
	if got := w.client.Receive(w.now, serverA, bytes.Clone(good)); !bytes.Equal(got, hi) {
		t.Fatalf("got %q", got)
	}
	ignores(serverA, good)
}

func TestATokenOutlivesTheServersThatItWasSpentOn(t *testing.T) {
	w := newWorld(t, 0, 10*ms, serverA, serverB, serverC)
	all := w.servers
	w.servers = map[netip.AddrPort]*Server{serverC: all[serverC]}
	for _, next := range []netip.AddrPort{serverA, serverB} {
		w.run(time.Second)
		w.want(Connected, 1)
		if w.client.Retry(w.now) {
			t.Fatal("a connection that works is given up")
		}
		replayed := down(w.token, packetPayload, w.client.window.newest+1, []byte("hi"))
		clear(w.servers)
		w.run(6 * time.Second)
		w.want(TimedOut, 0)

		w.servers[next] = all[next]
		if !w.client.Retry(w.now) {
			t.Fatalf("%v is not tried", next)
		}
		w.run(time.Second)
		w.want(Connected, 1)
		if w.client.Receive(w.now, next, replayed) != nil {
			t.Error("a packet of the last server is taken for this one's")
		}
	}
	clear(w.servers)
	w.run(6 * time.Second)
	if w.client.Retry(w.now) {
		t.Error("a server is tried twice, and would repeat its nonces after a restart")
	}
}
