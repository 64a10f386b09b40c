package udp

import (
	"net/netip"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// control holds a packet's control messages: when it arrived, and its address on this machine. It is of
// words, so that the headers in it are aligned.
type control [10]uint64

const controlSize = int(unsafe.Sizeof(control{}))

func (c *control) bytes() *byte { return (*byte)(unsafe.Pointer(c)) }

// find returns the data of a message among the first size bytes, or nil.
func (c *control) find(size int, level, kind int32) unsafe.Pointer {
	for at := 0; at+unix.SizeofCmsghdr <= size; {
		h := (*unix.Cmsghdr)(unsafe.Add(unsafe.Pointer(c), at))
		if h.Level == level && h.Type == kind {
			return unsafe.Add(unsafe.Pointer(h), unix.CmsgLen(0))
		}
		at += unix.CmsgSpace(int(h.Len) - unix.CmsgLen(0))
	}
	return nil
}

func (c *control) arrived(size int) time.Time {
	if at := (*unix.Timespec)(c.find(size, unix.SOL_SOCKET, unix.SCM_TIMESTAMPNS)); at != nil {
		return time.Unix(at.Unix())
	}
	return time.Time{}
}

func (c *control) destination(size int) netip.Addr {
	if info := (*unix.Inet4Pktinfo)(c.find(size, unix.IPPROTO_IP, unix.IP_PKTINFO)); info != nil {
		return netip.AddrFrom4(info.Spec_dst)
	}
	if info := (*unix.Inet6Pktinfo)(c.find(size, unix.IPPROTO_IPV6, unix.IPV6_PKTINFO)); info != nil {
		return netip.AddrFrom16(info.Addr).Unmap()
	}
	return netip.Addr{}
}

// setSource makes c the one message that chooses a packet's source, and returns its size.
// An IPv6 socket takes the IPv4 message too, for a packet to an IPv4 address.
func (c *control) setSource(from netip.Addr) int {
	h := (*unix.Cmsghdr)(unsafe.Pointer(c))
	data, size := unsafe.Add(unsafe.Pointer(c), unix.CmsgLen(0)), unix.SizeofInet6Pktinfo
	if from.Is4() {
		h.Level, h.Type, size = unix.IPPROTO_IP, unix.IP_PKTINFO, unix.SizeofInet4Pktinfo
		*(*unix.Inet4Pktinfo)(data) = unix.Inet4Pktinfo{Spec_dst: from.As4()}
	} else {
		h.Level, h.Type = unix.IPPROTO_IPV6, unix.IPV6_PKTINFO
		*(*unix.Inet6Pktinfo)(data) = unix.Inet6Pktinfo{Addr: from.As16()}
	}
	h.SetLen(unix.CmsgLen(size))
	return unix.CmsgSpace(size)
}
