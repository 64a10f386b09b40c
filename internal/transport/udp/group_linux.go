package udp

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Group is many IPv4 sockets on loopback, one for each client, that one goroutine reads. Calls of its methods, and of
// its sockets', must not overlap, except that Wait may overlap any but Close.
type Group struct {
	poll, wake int
	closed     bool
	sockets    map[int32]*GroupSocket
	events     [batchSize]unix.EpollEvent
	packet     [MaxPacket]byte
}

// A GroupSocket is one socket of a Group.
type GroupSocket struct {
	group   *Group
	fd      int
	receive func(from netip.AddrPort, packet []byte)
}

// NewGroup makes a group without sockets.
func NewGroup() (_ *Group, err error) {
	g := &Group{sockets: map[int32]*GroupSocket{}}
	if g.poll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	if g.wake, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err != nil {
		return nil, errors.Join(os.NewSyscallError("eventfd", err), unix.Close(g.poll))
	}
	return g, nil
}

// Open adds a socket on a free port. Drain lends its packets to receive.
func (g *Group) Open(receive func(from netip.AddrPort, packet []byte)) (*GroupSocket, error) {
	if g.closed {
		return nil, os.ErrClosed
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	if err := errors.Join(os.NewSyscallError("bind", unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})),
		os.NewSyscallError("epoll_ctl", unix.EpollCtl(g.poll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)}))); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	s := &GroupSocket{g, fd, receive}
	g.sockets[int32(fd)] = s
	return s, nil
}

// Drain hands over the packets that wait, up to MaxDrain, and never blocks.
func (g *Group) Drain() {
	for range MaxDrain / batchSize {
		n, _ := unix.EpollWait(g.poll, g.events[:], 0)
		for _, event := range g.events[:max(n, 0)] {
			if s := g.sockets[event.Fd]; s != nil { // a receiver may have closed it
				s.read()
			}
		}
		if n < batchSize {
			return
		}
	}
}

// Wait blocks until a packet waits, the timeout passes, or Interrupt is called.
func (g *Group) Wait(timeout time.Duration) { awaitReadable(g.poll, g.wake, timeout) }

// Interrupt ends the Wait that is under way, or else the next.
func (g *Group) Interrupt() {
	if !g.closed {
		_, _ = unix.Write(g.wake, binary.NativeEndian.AppendUint64(nil, 1)) // fails only if one is pending
	}
}

// Close closes every socket. Call it once.
func (g *Group) Close() error {
	for _, s := range g.sockets {
		s.Close()
	}
	g.closed = true
	return errors.Join(unix.Close(g.poll), unix.Close(g.wake))
}

func (s *GroupSocket) read() {
	var from sockaddr
	packet, size := &s.group.packet, uint32(len(from))
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(s.fd), uintptr(unsafe.Pointer(packet)), MaxPacket, unix.MSG_TRUNC,
		uintptr(unsafe.Pointer(&from)), uintptr(unsafe.Pointer(&size)))
	if errno == 0 && n <= MaxPacket {
		s.receive(from.get(), packet[:n])
	}
}

// Send sends a packet at once, or drops it if the kernel has no room. It does not keep the packet.
func (s *GroupSocket) Send(to netip.AddrPort, packet []byte) {
	var addr sockaddr
	addr.set(unmap(to), false)
	_, _, _ = unix.RawSyscall6(unix.SYS_SENDTO, uintptr(s.fd), uintptr(unsafe.Pointer(unsafe.SliceData(packet))), uintptr(len(packet)), 0,
		uintptr(unsafe.Pointer(&addr)), unix.SizeofSockaddrInet4)
}

// Close frees the port. It may be repeated.
func (s *GroupSocket) Close() {
	if s.fd >= 0 {
		delete(s.group.sockets, int32(s.fd))
		_ = unix.Close(s.fd)
		s.fd = -1
	}
}
