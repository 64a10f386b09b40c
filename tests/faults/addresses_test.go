//go:build faults && linux

package faults

import (
	"net/http"
	"slices"
	"testing"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

// Left to itself, the kernel would answer from each host's first address, and clients would discard that.
func TestRepliesLeaveFromTheAddressThatPlayersUse(t *testing.T) {
	t.Parallel()
	c := startCluster(t, setup{outside: true})
	for i, p := range c.nodes {
		p.kill()
		second := c.network.ip(100 + i)
		p.configure("addr add %s/24 dev eth0\n", second)
		p.command[slices.Index(p.command, "--bind")+1] = []string{"0.0.0.0", "::"}[i%2]
		p.command = append(p.command, "--advertise", p.ip, "--public-addr", second+":7450")
		p.start()
	}
	for _, p := range c.nodes {
		p.awaitReadyz(http.StatusOK)
	}
	c.settle()
	c.play(mix[0])
	m := c.matches[0]
	m.end()
	m.awaitEnd(protocol.EndBackend)
}
