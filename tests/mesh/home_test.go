//go:build faults && linux

package mesh

import (
	"fmt"
	"regexp"
	"strconv"
	"sync/atomic"

	"github.com/tickmesh/tickmesh/tests/netns"
)

// serverIP is of a range that is kept for documentation.
const serverIP = "203.0.113.1"

// The kinds of NAT, as nftables has them.
const (
	preserving = "masquerade"
	random     = "masquerade fully-random"
)

var homes atomic.Int32

// A home is two namespaces: a router on the internet, and a machine behind it.
type home struct{ router, machine, public string }

// newHome makes a router that, like any at home, lets in only answers.
func newHome(nat string) home {
	n := homes.Add(1)
	h := home{fmt.Sprint("r", n), fmt.Sprint("m", n), fmt.Sprint("203.0.113.", 10+n)}
	must(netns.IP(fmt.Sprintf(`netns add %[1]s
		netns add %[2]s
		link add name %[1]s type veth peer name wan netns %[1]s
		link set %[1]s master net up`, h.router, h.machine), "-batch", "-"))
	must(netns.IP(fmt.Sprintf(`link add name lan type veth peer name eth0 netns %s
		addr add %s/24 dev wan
		addr add 192.168.%d.1/24 dev lan
		link set wan up
		link set lan up`, h.machine, h.public, n), "-n", h.router, "-batch", "-"))
	must(netns.IP(fmt.Sprintf(`addr add 192.168.%[1]d.2/24 dev eth0
		link set lo up
		link set eth0 up
		route add default via 192.168.%[1]d.1`, n), "-n", h.machine, "-batch", "-"))
	must(netns.IP("1", "netns", "exec", h.router, "tee", "/proc/sys/net/ipv4/ip_forward")) // each namespace has its own
	h.nft(`table ip home {
		chain out { type nat hook postrouting priority srcnat; oif wan ` + nat + `; }
		chain in { type filter hook input priority 0; iif wan counter drop; }
		chain through { type filter hook forward priority 0; }
	}`)
	return h
}

func (h home) nft(script string) string {
	return must(netns.IP(script, "netns", "exec", h.router, "nft", "-f", "-"))
}

// cut drops all that goes between two homes, until heal.
func (h home) cut(other home) {
	h.nft(fmt.Sprintf("add rule ip home through ip daddr %[1]s drop\nadd rule ip home through ip saddr %[1]s drop", other.public))
}

func (h home) heal() { h.nft("flush chain ip home through") }

// turnedAway counts the packets from outside that the NAT had no mapping for.
func (h home) turnedAway() int {
	return must(strconv.Atoi(regexp.MustCompile(`packets (\d+)`).FindStringSubmatch(h.nft("list chain ip home in"))[1]))
}
