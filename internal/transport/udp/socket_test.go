package udp

import (
	"bytes"
	"net"
	"net/netip"
	"os"
	"sync"
	"testing"
	"time"
)

type opener = func(*net.UDPConn, *counters) (driver, error)

var (
	drivers   = map[string]opener{"native": newDriver, "portable": newPortable}
	loopback  = netip.MustParseAddrPort("127.0.0.1:0")
	loopback6 = netip.MustParseAddrPort("[::1]:0")
)

func eachDriver(t *testing.T, test func(*testing.T, opener)) {
	for name, d := range drivers {
		t.Run(name, func(t *testing.T) { test(t, d) })
	}
}

func open(tb testing.TB, addr netip.AddrPort, d opener) *Socket {
	tb.Helper()
	s, err := listen(addr, d)
	if err != nil && addr == loopback6 && os.Getenv("CI") != "true" {
		tb.Skipf("no IPv6 loopback: %v", err)
	} else if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := s.Close(); err != nil {
			tb.Error(err)
		}
	})
	return s
}

func drainUntil(tb testing.TB, s *Socket, each func(netip.AddrPort, []byte), done func() bool) {
	for deadline := time.Now().Add(30 * time.Second); ; s.Wait(10 * time.Millisecond) {
		s.Drain(each)
		if done() {
			return
		} else if time.Now().After(deadline) {
			tb.Fatalf("gave up with %+v", s.Counters())
		}
	}
}

func TestEcho(t *testing.T) {
	for name, addr := range map[string]netip.AddrPort{"IPv4": loopback, "IPv6": loopback6} {
		t.Run(name, func(t *testing.T) {
			eachDriver(t, func(t *testing.T, d opener) {
				a, b := open(t, addr, d), open(t, addr, d)
				const count = 100
				var wg sync.WaitGroup
				for i := range count {
					wg.Go(func() {
						packet := bytes.Repeat([]byte{byte(i)}, i)
						a.Queue(b.Addr(), packet)
						clear(packet)
					})
				}
				wg.Wait()
				// A full batch leaves by itself, and the rest at the flush.
				drainUntil(t, b, b.Queue, func() bool { return b.Counters().PacketsIn == batchSize })
				a.Flush()
				drainUntil(t, b, b.Queue, func() bool { return b.Counters().PacketsIn == count })
				b.Close()
				seen := map[int]bool{}
				drainUntil(t, a, func(from netip.AddrPort, p []byte) {
					if from != b.Addr() || bytes.Count(p, []byte{byte(len(p))}) != len(p) {
						t.Errorf("got % x from %v", p, from)
					}
					seen[len(p)] = true
				}, func() bool { return len(seen) == count })
				const size = count * (count - 1) / 2
				if got := b.Counters(); got != (Counters{PacketsIn: count, BytesIn: size, PacketsOut: count, BytesOut: size}) {
					t.Errorf("counted %+v", got)
				}
			})
		})
	}
}

func TestBadPacketsSpareTheRest(t *testing.T) {
	eachDriver(t, func(t *testing.T, d opener) {
		s := open(t, loopback, d)
		conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(s.Addr()))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		if _, err := conn.Write(make([]byte, 4000)); err != nil {
			t.Fatal(err)
		}
		s.Queue(s.Addr(), make([]byte, MaxPacket))
		s.Queue(s.Addr(), make([]byte, MaxPacket+1))
		s.Queue(netip.AddrPort{}, nil)
		s.Queue(netip.AddrPortFrom(loopback6.Addr(), s.Addr().Port()), nil) // the wrong family
		s.Queue(s.Addr(), []byte{1})
		s.Flush()
		want := Counters{PacketsIn: 2, BytesIn: MaxPacket + 1, PacketsOut: 2, BytesOut: MaxPacket + 1, Oversized: 1, DroppedOut: 3}
		drainUntil(t, s, func(netip.AddrPort, []byte) {}, func() bool { return s.Counters() == want })
	})
}

func TestFloodIsBounded(t *testing.T) {
	eachDriver(t, func(t *testing.T, d opener) {
		s := open(t, loopback, d)
		conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(s.Addr()))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		for sent := 0; s.Counters().DroppedIn == 0; sent++ {
			if _, err := conn.Write([]byte{1}); err != nil || sent > 1<<20 {
				t.Fatalf("no drop was counted: %+v, %v", s.Counters(), err)
			}
		}
		read := 0
		s.Drain(func(from netip.AddrPort, p []byte) {
			read++
			if read > MaxDrain {
				t.Fatal("Drain does not end")
			}
			s.Queue(from, p)
		})
	})
}

func TestWaitAndClose(t *testing.T) {
	eachDriver(t, func(t *testing.T, d opener) {
		s := open(t, loopback, d)
		if _, err := listen(s.Addr(), d); err == nil {
			t.Fatal("listened on a port in use")
		}
		start := time.Now()
		s.Wait(20 * time.Millisecond)
		if time.Since(start) < 20*time.Millisecond {
			t.Error("Wait returned early")
		}
		s.Queue(s.Addr(), nil)
		go s.Flush()
		s.Wait(time.Hour)
		s.Drain(func(netip.AddrPort, []byte) {})
		if s.Counters().PacketsIn != 1 {
			t.Error("Wait returned without a packet")
		}
		time.AfterFunc(10*time.Millisecond, func() { s.Close() })
		s.Wait(time.Hour)

		s.Queue(s.Addr(), nil)
		s.Flush()
		s.Wait(time.Hour)
		s.Drain(func(netip.AddrPort, []byte) { t.Error("read from a closed socket") })
		if s.Counters().DroppedOut != 1 {
			t.Errorf("counted %+v", s.Counters())
		}
		open(t, s.Addr(), d)
	})
}

// loop passes one batch from a socket to itself.
func loop(tb testing.TB, s *Socket) {
	var packet [100]byte
	for range batchSize {
		s.Queue(s.Addr(), packet[:])
	}
	want := s.counters.packetsIn.Load() + batchSize
	drainUntil(tb, s, func(netip.AddrPort, []byte) {}, func() bool { return s.counters.packetsIn.Load() == want })
}

func BenchmarkLoopback(b *testing.B) {
	for name, d := range drivers {
		b.Run(name, func(b *testing.B) {
			s := open(b, loopback, d)
			b.ReportAllocs()
			for b.Loop() {
				loop(b, s)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*batchSize), "ns/packet")
		})
	}
}
