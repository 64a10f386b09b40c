package udp

import (
	"net/netip"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestTheSocketsBuffers(t *testing.T) {
	fd := open(t, loopback, newDriver).driver.(*batched).fd
	for option, file := range map[int]string{unix.SO_RCVBUF: "rmem_max", unix.SO_SNDBUF: "wmem_max"} {
		setting, err := os.ReadFile("/proc/sys/net/core/" + file)
		allowed, _ := strconv.Atoi(strings.TrimSpace(string(setting)))
		got, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, option)
		if err != nil || got != 2*min(4<<20, allowed) { // Linux doubles it, for its own bookkeeping
			t.Errorf("under a %s of %d, the buffer has %d bytes (%v)", file, allowed, got, err)
		}
	}
}

func TestThePacketsOfOneBurst(t *testing.T) {
	s := open(t, loopback, newDriver)
	if err := unix.SetsockoptInt(s.driver.(*batched).fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 16<<20); err != nil && os.Getenv("CI") != "true" {
		t.Skipf("only root can have room for them: %v", err)
	}
	most, total := 0, 0
	// Loopback may hand the last few over late, so there are many more than one burst.
	const sent = 2 * 4096
	for range sent {
		s.Queue(s.Addr(), []byte{1})
	}
	for s.Flush(); total < sent && s.Counters().DroppedIn == 0; s.Wait(time.Millisecond) {
		read := 0
		s.Drain(func(netip.AddrPort, []byte) { read++ })
		most, total = max(most, read), total+read
	}
	if most != 4096 || total != sent {
		t.Errorf("%d are read, and up to %d at once", total, most)
	}
}
