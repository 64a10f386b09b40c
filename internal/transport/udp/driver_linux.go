package udp

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// mmsghdr is the kernel's struct of that name.
type mmsghdr struct {
	unix.Msghdr
	size uint32
}

// vector is the argument of recvmmsg or sendmmsg.
type vector struct {
	headers  [batchSize]mmsghdr
	buffers  [batchSize]unix.Iovec
	addrs    [batchSize]sockaddr
	controls [batchSize]control
}

func (v *vector) point(i int, buffer *byte, size int) {
	v.buffers[i].Base = buffer
	v.buffers[i].SetLen(size)
	h := &v.headers[i]
	h.Name, h.Namelen = &v.addrs[i][0], uint32(len(v.addrs[i]))
	h.Iov, h.Iovlen, h.Control = &v.buffers[i], 1, v.controls[i].bytes()
}

// batched reads and writes many packets in a call, on a descriptor that Go's
// poller does not know: the poller would wake a thread for every packet.
type batched struct {
	counters *counters
	ipv6     bool
	in, out  vector
	// One byte more than the limit shows that a packet is over it.
	packets [batchSize][MaxPacket + 1]byte
	current int // the packet that drain is handing over
	dropped atomic.Uint64

	// mu keeps a descriptor from being closed, and its number given to another
	// file, while a call uses it.
	mu       sync.RWMutex
	fd, wake int
	closed   bool
}

func newDriver(conn *net.UDPConn, c *counters) (driver, error) {
	// Closing conn takes the socket out of the poller. The duplicate keeps it
	// open, and non-blocking.
	defer conn.Close()
	b := &batched{counters: c, ipv6: conn.LocalAddr().(*net.UDPAddr).IP.To4() == nil}
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	if failed := raw.Control(func(fd uintptr) { b.fd, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) }); failed != nil {
		return nil, failed
	} else if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	if b.wake, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err != nil {
		return nil, errors.Join(os.NewSyscallError("eventfd", err), unix.Close(b.fd))
	}
	for i := range b.packets {
		b.in.point(i, &b.packets[i][0], len(b.packets[i]))
		b.in.headers[i].SetControllen(controlSize)
	}
	_ = unix.SetsockoptInt(b.fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1) // without it, arrivals are not known
	// No packet needs fragments, and the kernel draws no random id for one that may not have them.
	_ = unix.SetsockoptInt(b.fd, unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_DO)
	return b, nil
}

// call runs recvmmsg or sendmmsg. Neither blocks, so the scheduler is not
// told, which would wake its monitor thread.
func (b *batched) call(trap uintptr, headers []mmsghdr) (int, unix.Errno) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if b.closed {
		return 0, unix.EBADF
	}
	n, _, errno := unix.RawSyscall6(trap, uintptr(b.fd), uintptr(unsafe.Pointer(&headers[0])), uintptr(len(headers)), unix.MSG_DONTWAIT, 0, 0)
	return int(n), errno
}

func (b *batched) drain(each func(netip.AddrPort, []byte)) {
	for range MaxDrain / batchSize {
		n, errno := b.call(unix.SYS_RECVMMSG, b.in.headers[:])
		if errno != 0 {
			return
		}
		for i := range n {
			b.current = i
			b.counters.received(b.in.addrs[i].get(), b.packets[i][:b.in.headers[i].size], each)
			b.in.headers[i].SetControllen(controlSize)
		}
		if n < batchSize {
			return
		}
	}
}

func (b *batched) arrived() time.Time {
	return b.in.controls[b.current].arrived(int(b.in.headers[b.current].Controllen))
}

func (b *batched) destination() netip.Addr {
	return b.in.controls[b.current].destination(int(b.in.headers[b.current].Controllen))
}

func (b *batched) interrupt() {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if !b.closed {
		_, _ = unix.Write(b.wake, binary.NativeEndian.AppendUint64(nil, 1)) // fails only if one is pending
	}
}

func (b *batched) send(batch []outgoing) {
	for i := range batch {
		b.out.point(i, &batch[i].data[0], batch[i].size)
		b.out.addrs[i].set(batch[i].to, b.ipv6)
		h := &b.out.headers[i]
		h.SetControllen(0)
		if batch[i].from.IsValid() {
			h.SetControllen(b.out.controls[i].setSource(batch[i].from))
		}
	}
	for i := 0; i < len(batch); {
		n, errno := b.call(unix.SYS_SENDMMSG, b.out.headers[i:len(batch)])
		switch errno {
		case 0:
			for end := i + n; i < end; i++ {
				b.counters.sent(batch[i].size)
			}
		case unix.EAGAIN, unix.ENOBUFS:
			b.counters.droppedOut.Add(uint64(len(batch) - i))
			return
		default:
			// One bad address must not cost the other players their packets.
			b.counters.droppedOut.Add(1)
			i++
		}
	}
}

func (b *batched) wait(timeout time.Duration) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if !b.closed {
		awaitReadable(b.fd, b.wake, timeout)
	}
}

// awaitReadable also returns when the event descriptor wake has been written to, and clears that.
func awaitReadable(fd, wake int, timeout time.Duration) {
	fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}, {Fd: int32(wake), Events: unix.POLLIN}}
	// The kernel writes back the time that is left, so a signal does not add to it.
	left := unix.NsecToTimespec(int64(max(timeout, 0)))
	for {
		if _, err := unix.Ppoll(fds, &left, nil); !errors.Is(err, unix.EINTR) {
			if fds[1].Revents != 0 {
				_, _ = unix.Read(wake, make([]byte, 8))
			}
			return
		}
	}
}

// droppedIn asks the kernel, and remembers the answer for after the close.
func (b *batched) droppedIn() uint64 {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if !b.closed {
		var info [unix.SK_MEMINFO_VARS]uint32
		size := uint32(unsafe.Sizeof(info))
		if _, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(b.fd), unix.SOL_SOCKET, unix.SO_MEMINFO,
			uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0); errno == 0 {
			b.dropped.Store(uint64(info[unix.SK_MEMINFO_DROPS]))
		}
	}
	return b.dropped.Load()
}

func (b *batched) close() error {
	b.droppedIn()
	_, err := unix.Write(b.wake, binary.NativeEndian.AppendUint64(nil, 1))
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	return errors.Join(err, unix.Close(b.fd), unix.Close(b.wake))
}

// sockaddr is a sockaddr_in or a sockaddr_in6.
type sockaddr [unix.SizeofSockaddrInet6]byte

func (s *sockaddr) get() netip.AddrPort {
	port := binary.BigEndian.Uint16(s[2:])
	if binary.NativeEndian.Uint16(s[:]) == unix.AF_INET {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(s[4:])), port)
	}
	ip := netip.AddrFrom16([16]byte(s[8:]))
	if scope := binary.NativeEndian.Uint32(s[24:]); scope != 0 {
		ip = ip.WithZone(strconv.FormatUint(uint64(scope), 10))
	}
	return netip.AddrPortFrom(ip, port)
}

// set takes a zone only as a number, which is how get gives it.
func (s *sockaddr) set(addr netip.AddrPort, ipv6 bool) {
	*s = sockaddr{}
	binary.BigEndian.PutUint16(s[2:], addr.Port())
	ip := addr.Addr()
	if ip.Is4() && !ipv6 {
		binary.NativeEndian.PutUint16(s[:], unix.AF_INET)
		*(*[4]byte)(s[4:]) = ip.As4()
		return
	}
	binary.NativeEndian.PutUint16(s[:], unix.AF_INET6)
	*(*[16]byte)(s[8:]) = ip.As16()
	if zone := ip.Zone(); zone != "" {
		scope, _ := strconv.ParseUint(zone, 10, 32) // without one, the kernel refuses the packet
		binary.NativeEndian.PutUint32(s[24:], uint32(scope))
	}
}
