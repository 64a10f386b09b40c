package link

import (
	"errors"
	"net"
	"os"
	"testing"
	"time"
)

// pair returns a wrapped socket, whose packets meet these fates in turn, and a plain one.
func pair(tb testing.TB, fates ...[]time.Duration) (wrapped, plain net.PacketConn) {
	listen := func() net.PacketConn {
		conn, err := net.ListenPacket("udp", "127.0.0.1:0")
		if err != nil {
			tb.Fatal(err)
		}
		return conn
	}
	var count [2]int
	wrapped, plain = Wrap(listen(), func(dir Direction, dst []time.Duration) []time.Duration {
		count[dir]++
		return append(dst, fates[(count[dir]-1)%len(fates)]...)
	}), listen()
	tb.Cleanup(func() { wrapped.Close(); plain.Close() })
	return wrapped, plain
}

func send(tb testing.TB, from, to net.PacketConn, letters string) {
	buf := make([]byte, 1)
	for _, buf[0] = range []byte(letters) {
		if _, err := from.WriteTo(buf, to.LocalAddr()); err != nil {
			tb.Fatal(err)
		}
	}
}

func expect(tb testing.TB, from, to net.PacketConn, letters string) {
	tb.Helper()
	buf := make([]byte, 10)
	for _, want := range letters {
		_ = to.SetDeadline(time.Now().Add(30 * time.Second))
		if n, addr, err := to.ReadFrom(buf); err != nil || string(buf[:n]) != string(want) || addr.String() != from.LocalAddr().String() {
			tb.Fatalf("got %q from %v, %v; want %c", buf[:n], addr, err, want)
		}
	}
}

func TestWrapShapesBothWays(t *testing.T) {
	wrapped, plain := pair(t, []time.Duration{time.Hour}, nil, []time.Duration{0, 10 * ms}, []time.Duration{30 * ms})
	for _, way := range [][2]net.PacketConn{{wrapped, plain}, {plain, wrapped}} {
		start := time.Now()
		send(t, way[0], way[1], "abcd")
		expect(t, way[0], way[1], "ccd")
		if took := time.Since(start); took < 30*ms {
			t.Errorf("arrived after %v", took)
		}
	}
}

func TestWrapDeadlinesAndClose(t *testing.T) {
	wrapped, plain := pair(t, []time.Duration{900 * ms})
	read := func(want error) {
		t.Helper()
		if _, _, err := wrapped.ReadFrom(nil); !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
	time.AfterFunc(5*ms, func() { _ = wrapped.SetReadDeadline(time.Now().Add(5 * ms)) })
	read(os.ErrDeadlineExceeded)
	_ = wrapped.SetReadDeadline(time.Time{})

	send(t, wrapped, plain, "z")
	time.AfterFunc(5*ms, func() { wrapped.Close() })
	read(net.ErrClosed)
	expect(t, wrapped, plain, "z")
	if _, err := wrapped.WriteTo(nil, plain.LocalAddr()); !errors.Is(err, net.ErrClosed) {
		t.Errorf("wrote to a closed socket: %v", err)
	}
}

func TestWrapQueueIsBounded(t *testing.T) {
	wrapped, plain := pair(t, []time.Duration{time.Hour})
	send(t, wrapped, plain, string(make([]byte, 2*maxQueued)))
	if n := len(wrapped.(*shaped).lines[Up].queue); n != maxQueued {
		t.Errorf("%d packets wait", n)
	}
}

// BenchmarkWrap is a round trip over loopback, through a timer each way.
func BenchmarkWrap(b *testing.B) {
	wrapped, plain := pair(b, []time.Duration{2 * time.Microsecond})
	b.ReportAllocs()
	for b.Loop() {
		send(b, wrapped, plain, "a")
		expect(b, wrapped, plain, "a")
		send(b, plain, wrapped, "a")
		expect(b, plain, wrapped, "a")
	}
}
