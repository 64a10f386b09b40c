//go:build (faults || soak) && linux

package faults

import (
	"fmt"
	"net/netip"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickmesh/tickmesh/tests/netns"
)

var networks atomic.Int32

// A network is a bridge with a namespace for each host. Bots and backends are on the bridge itself,
// so they reach every node whatever is cut between the nodes.
type network struct {
	t     testing.TB
	index int
	hosts int
}

// A host is one namespace.
type host struct {
	t         testing.TB
	space, ip string
}

func ip(t testing.TB, script string, args ...string) {
	t.Helper()
	if _, err := netns.IP(script, args...); err != nil {
		t.Fatal(err)
	}
}

func newNetwork(t testing.TB) *network {
	n := &network{t: t, index: int(networks.Add(1))}
	ip(t, fmt.Sprintf("link add name br%d address 02:00:00:00:%02[1]x:01 type bridge\naddr add 10.77.%[1]d.1/24 dev br%[1]d\nlink set br%[1]d up\n", n.index), "-batch", "-")
	return n
}

func (n *network) ip(host int) string { return fmt.Sprintf("10.77.%d.%d", n.index, 10+host) }

// bridge is the address of the bots and the backends.
func (n *network) bridge() string { return fmt.Sprintf("10.77.%d.1", n.index) }

func (n *network) addHost() host {
	n.hosts++
	h := host{n.t, fmt.Sprintf("c%dh%d", n.index, n.hosts), n.ip(n.hosts)}
	ip(n.t, fmt.Sprintf("netns add %s\nlink add name %[1]s type veth peer name eth0 netns %[1]s\nlink set %[1]s master br%d up\n", h.space, n.index), "-batch", "-")
	h.configure("link set lo up\naddr add %s/24 dev eth0\nlink set eth0 up\n", h.ip)
	return h
}

func (h host) configure(format string, args ...any) {
	ip(h.t, fmt.Sprintf(format, args...), "-n", h.space, "-batch", "-")
}

// deafen drops whatever comes to h from the others, until heal.
func (h host) deafen(to ...host) {
	rules := "add table ip cut\nadd chain ip cut in { type filter hook input priority 0; }\n"
	for _, other := range to {
		rules += "add rule ip cut in ip saddr " + other.ip + " drop\n"
	}
	ip(h.t, rules, "netns", "exec", h.space, "nft", "-f", "-")
}

func (h host) heal() { ip(h.t, "flush ruleset\n", "netns", "exec", h.space, "nft", "-f", "-") }

// delay holds every packet between the hosts back, in each direction, until undo. It routes them
// through tun devices, as not every kernel has netem.
func delay(by time.Duration, hosts []host) (carried *atomic.Int64, undo func()) {
	tuns, carried := map[netip.Addr]*os.File{}, new(atomic.Int64)
	for _, h := range hosts {
		tuns[netip.MustParseAddr(h.ip)] = h.openTun()
	}
	type packet struct {
		due  time.Time
		data []byte
	}
	for _, tun := range tuns {
		queue := make(chan packet, 4096)
		go func() {
			defer close(queue)
			for {
				data := make([]byte, 1500)
				n, err := tun.Read(data)
				if err != nil {
					return
				}
				if n >= 20 && data[0]>>4 == 4 {
					queue <- packet{time.Now().Add(by), data[:n]}
				}
			}
		}()
		go func() {
			for p := range queue {
				time.Sleep(time.Until(p.due))
				if _, err := tuns[netip.AddrFrom4([4]byte(p.data[16:]))].Write(p.data); err == nil {
					carried.Add(1)
				}
			}
		}()
	}
	for _, h := range hosts {
		for _, other := range hosts {
			if other != h {
				h.configure("route add %s/32 dev %st src %s\n", other.ip, h.space, h.ip)
			}
		}
	}
	return carried, func() {
		for _, tun := range tuns {
			_ = tun.Close() // its device and routes go with it
		}
	}
}

func (h host) openTun() *os.File {
	request, _ := unix.NewIfreq(h.space + "t") // the name is short
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err == nil {
		err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
	}
	if err != nil {
		h.t.Fatalf("a tun device: %v", err)
	}
	ip(h.t, "", "link", "set", request.Name(), "netns", h.space)
	h.configure("link set %s up\n", request.Name())
	return os.NewFile(uintptr(fd), request.Name())
}
