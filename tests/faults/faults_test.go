//go:build faults && linux

package faults

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

// A fault befalls a node, and is over when it returns. It chooses the node by its part in a match.
type fault func(c *cluster, m *match)

// A role finds the node that plays a part in a match.
type role func(*match) *process

func owner(m *match) *process { return m.owner() }

// leader leads the match's shard of the journal.
func leader(m *match) *process { return m.nodes[schema.Shard(m.id)] }

// gateway serves a player of the match from another node, if any is.
func gateway(m *match) *process {
	home := m.owner()
	for _, b := range m.bots {
		_, ip := b.takeGap()
		for _, p := range m.nodes {
			if p.ip == ip && p != home && p != leader(m) {
				return p
			}
		}
	}
	return leader(m)
}

// kill demands that all play goes on while the node is dead.
func kill(who role) fault {
	return func(c *cluster, m *match) {
		p := who(m)
		p.kill()
		c.progress(1)
		p.start()
	}
}

func stop(d time.Duration) fault {
	return func(c *cluster, m *match) {
		p, began := m.owner(), time.Now()
		p.signal(syscall.SIGSTOP)
		if d > time.Second {
			c.progress(1)
		}
		time.Sleep(d - time.Since(began))
		p.signal(syscall.SIGCONT)
	}
}

type direction int

const (
	inbound direction = 1 << iota
	outbound
	bothWays = inbound | outbound
)

// partition cuts the match's node off from the other nodes, but not from players and backends. All
// play must go on meanwhile.
func partition(way direction, d time.Duration) fault {
	return func(c *cluster, m *match) {
		c.cut(m.owner(), way)
		began := time.Now()
		c.progress(1)
		if left := d - time.Since(began); left > 0 {
			time.Sleep(left)
			c.progress(1)
		}
		c.heal()
	}
}

func (c *cluster) cut(p *process, way direction) {
	if way&inbound != 0 {
		p.deafen(c.others(p)...)
	}
	for _, other := range c.others(p) {
		if way&outbound != 0 {
			other.deafen(p.host)
		}
	}
}

func (c *cluster) heal() {
	for _, h := range c.others(nil) {
		h.heal()
	}
}

// slowLinks puts 50 ms between the nodes, each way, during another fault.
func slowLinks(meanwhile fault) fault {
	return func(c *cluster, m *match) {
		carried, undo := delay(50*time.Millisecond, c.others(nil))
		defer undo()
		c.progress(provenTicks)
		meanwhile(c, m)
		c.recover()
		if carried.Load() == 0 {
			c.t.Fatal("no packet took the slow way")
		}
	}
}

func killNATS(d time.Duration) fault {
	return func(c *cluster, _ *match) {
		c.nats.kill()
		time.Sleep(d)
		c.nats.start()
	}
}

// deafSubscriber asks for every frame many times over, and reads nothing until it is thrown out.
func deafSubscriber(c *cluster, m *match) {
	socket, err := net.Dial("tcp", m.owner().ip+":4222")
	c.check(err)
	defer socket.Close()
	c.check(socket.(*net.TCPConn).SetReadBuffer(4096))
	_, err = bufio.NewReader(socket).ReadString('\n') // the server's greeting, which TLS follows
	c.check(err)
	conn := tls.Client(socket, c.secret.MutualTLS())
	request := fmt.Appendf(nil, "CONNECT {\"verbose\":false,\"user\":\"backend\",\"pass\":%q}\r\n", c.secret.BackendPassword())
	for n := range 100 {
		request = fmt.Appendf(request, "SUB tickmesh.state.> %d\r\n", n)
	}
	_, err = conn.Write(request)
	c.check(err)
	await(c.t, "the subscriber to be dropped", func() error {
		c.progress(1)
		_, err := conn.Write([]byte("PONG\r\n"))
		return unless(err != nil, "it is still connected")
	})
}

// fullDisk lasts until the node has said that it is unfit, and play has gone on all the same.
func fullDisk(c *cluster, m *match) {
	p := m.owner()
	ballast, err := os.Create(filepath.Join(p.data, "ballast"))
	c.check(err)
	defer ballast.Close()
	await(c.t, "the node to notice its full disk", func() error {
		for _, size := range []int{1 << 20, 1 << 12} {
			for block, err := make([]byte, size), error(nil); err == nil; {
				_, err = ballast.Write(block)
			}
		}
		return unless(p.readyz() != http.StatusOK, "it is ready")
	})
	c.progress(provenTicks)
	c.check(ballast.Truncate(0))
	p.signal(syscall.SIGTERM)
	p.awaitCleanExit()
	p.start()
}

func drain(c *cluster, m *match) {
	p := m.owner()
	await(c.t, "the drain to begin", func() error {
		_, err := api.Client{Conn: c.any(&c.admins)}.Drain(c.life, p.name)
		if _, gone := p.exited(); gone {
			return nil
		}
		return err
	})
	p.awaitCleanExit()
	c.progress(1)
	p.start()
}

// rollingRestart waits for nothing but /readyz between the nodes, as an orchestrator does.
func rollingRestart(c *cluster, _ *match) {
	for _, p := range c.nodes {
		p.signal(syscall.SIGTERM)
		p.awaitCleanExit()
		p.start()
		p.awaitReadyz(http.StatusOK)
	}
}

func killAll(c *cluster, _ *match) {
	for _, p := range c.nodes {
		p.signal(syscall.SIGKILL)
	}
	for _, p := range c.nodes {
		p.wait()
	}
	for _, p := range c.nodes {
		p.start()
	}
}

// TestFaults has every kind of fault once, each on a cluster of its own.
func TestFaults(t *testing.T) {
	t.Parallel()
	outside := setup{outside: true}
	for _, test := range []struct {
		name   string
		setup  setup
		faults []fault
	}{
		{"kill", setup{}, []fault{kill(gateway), kill(owner), kill(leader)}},
		{"stop", setup{}, []fault{stop(time.Second), stop(5 * time.Second)}},
		{"partition", setup{}, []fault{partition(bothWays, 8*time.Second)}},
		{"one way", setup{}, []fault{partition(inbound, 6*time.Second), partition(outbound, 6*time.Second)}},
		{"slow links", setup{}, []fault{slowLinks(kill(owner))}},
		{"slow links to NATS", outside, []fault{slowLinks(kill(owner))}},
		{"outside NATS", outside, []fault{killNATS(2 * time.Second), kill(owner), partition(bothWays, 6*time.Second), drain}},
		{"deaf subscriber", setup{}, []fault{deafSubscriber}},
		{"full disk", setup{smallDisk: true}, []fault{fullDisk}},
		{"restarts", setup{}, []fault{drain, rollingRestart, killAll}},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, test.setup)
			c.play(mix...)
			for i, f := range test.faults {
				t.Logf("%s: fault %d", time.Now().Format(time.TimeOnly), i+1)
				f(c, c.matches[i])
				c.recover()
			}
			c.finish()
			t.Log(c.totals())
		})
	}
}
