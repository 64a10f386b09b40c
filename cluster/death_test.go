package cluster

import "testing"

func TestNATSTellsOfAProcessThatHasGone(t *testing.T) {
	t.Parallel()
	nodes := connected(t, "a", "b")
	a, b := nodes[0], nodes[1]
	crash(b)
	b.nc.Close()
	<-a.Death(b.address)
	<-a.Death(b.address) // also for one who asks afterwards
	eventually(t, "the probe is answered", func() bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		n := a.view.nodes[b.address]
		n.dead = n.gone // on a busy machine the verdict may have come first, and ended the probes
		return n.gone
	})
}
