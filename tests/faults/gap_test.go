//go:build faults && linux

package faults

import (
	"maps"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
)

// BenchmarkGap measures the longest time for which a player gets no new tick. Each iteration is one
// fault, of the next node in turn, with new matches; -benchtime 10x makes it ten.
//
//	match     players of the node's matches
//	gateway   players of other nodes' matches who were connected to it
//	others    everybody else
//	anybody   all three
//	event     from a backend's first try at a command to its key event's being in the stream
func BenchmarkGap(b *testing.B) {
	for _, store := range []string{"embedded", "outside"} {
		for _, f := range []struct {
			name       string
			begin, end func(*cluster, *process)
		}{
			{"none", func(*cluster, *process) {}, func(*cluster, *process) {}},
			{"drain", send(syscall.SIGTERM), restart},
			{"kill", send(syscall.SIGKILL), restart},
			{"stop", send(syscall.SIGSTOP), send(syscall.SIGCONT)},
			{"partition", func(c *cluster, p *process) { c.cut(p, bothWays) }, func(c *cluster, _ *process) { c.heal() }},
		} {
			b.Run(store+"/"+f.name, func(b *testing.B) {
				c, all := newCluster(b, setup{outside: store == "outside"}), samples{}
				for n := 0; b.Loop(); n++ {
					c.matches = nil
					c.play(unlocked...)
					c.progress(25)
					all.add(c.measure(c.nodes[n%len(c.nodes)], f.begin, f.end))
				}
				all.report(b)
			})
		}
	}
}

// BenchmarkFailover is BenchmarkGap at the worst moments of a cluster with embedded NATS: one second after it
// first answers, and right after a rolling restart. It also has a drain's gap for all players, in ticks.
func BenchmarkFailover(b *testing.B) {
	for _, when := range []string{"cold", "restarted"} {
		for _, f := range []struct {
			name   string
			signal syscall.Signal
		}{{"kill", syscall.SIGKILL}, {"drain", syscall.SIGTERM}} {
			b.Run(when+"/"+f.name, func(b *testing.B) {
				var c *cluster
				all := samples{}
				for n := 0; b.Loop(); n++ {
					end := restart
					if when == "cold" {
						c, end = coldCluster(b), nil
					} else {
						if c == nil {
							c = newCluster(b, setup{})
						}
						c.restartUnderPlay()
					}
					all.add(c.measure(c.nodes[n%len(c.nodes)], send(f.signal), end))
					if when == "cold" {
						c.close()
					}
				}
				if all.report(b); f.name == "drain" {
					median, worst := summary(all["anybody"])
					b.ReportMetric(float64(median)/float64(tick), "ticks-median")
					b.ReportMetric(float64(worst)/float64(tick), "ticks-worst")
				}
			})
		}
	}
}

// tick is the default, which all these matches have.
const tick = 40 * time.Millisecond

// unlocked leaves lockstep out: there, by design, everybody waits for a player whose gateway has died.
var unlocked = mix[:5]

// coldCluster returns a new cluster one second after its first answer, with the matches that it was given
// at once. If their players take longer than that to connect, it says so.
func coldCluster(b *testing.B) *cluster {
	c := startCluster(b, setup{})
	must(c, status, struct{}{})
	answered := time.Now()
	c.playAtOnce(append(slices.Clone(unlocked), mix[0]))
	if late := time.Since(answered) - time.Second; late > 0 {
		b.Logf("the fault comes %v late", late.Round(time.Millisecond))
	}
	time.Sleep(time.Second - time.Since(answered))
	return c
}

// restartUnderPlay has matches live through a rolling restart, and starts as many more as soon as it is over.
func (c *cluster) restartUnderPlay() {
	c.matches = nil
	c.play(unlocked[:3]...)
	rollingRestart(c, nil)
	c.playAtOnce(unlocked[2:])
}

// playAtOnce is play in a hurry: all bots connect side by side, and it waits only until each has seen a tick.
func (c *cluster) playAtOnce(settings []api.Settings) {
	var fresh []*match
	for _, s := range settings {
		fresh = append(fresh, c.track(c.create(s)))
	}
	var joining sync.WaitGroup
	for _, m := range fresh {
		joining.Go(m.populate)
	}
	if joining.Wait(); c.t.Failed() {
		c.t.FailNow()
	}
	for _, m := range fresh {
		for _, b := range m.bots {
			await(c.t, "a tick for "+b.name, func() error { return unless(b.ticking(), "it has none") })
		}
	}
}

// samples are the figures of each fault, by name.
type samples map[string][]time.Duration

func (s samples) add(figures map[string]time.Duration) {
	for name, d := range figures {
		s[name] = append(s[name], d.Round(time.Millisecond))
	}
}

func (s samples) report(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	for _, name := range slices.Sorted(maps.Keys(s)) {
		b.Log(name, s[name])
		median, worst := summary(s[name])
		b.ReportMetric(float64(median.Milliseconds()), name+"-median-ms")
		b.ReportMetric(float64(worst.Milliseconds()), name+"-worst-ms")
	}
}

func summary(figures []time.Duration) (median, worst time.Duration) {
	s := slices.Sorted(slices.Values(figures))
	return (s[(len(s)-1)/2] + s[len(s)/2]) / 2, s[len(s)-1]
}

func send(s syscall.Signal) func(*cluster, *process) {
	return func(_ *cluster, p *process) { p.signal(s) }
}

func restart(_ *cluster, p *process) {
	p.wait()
	p.start()
}

// measure has one fault befall a node, and ends the matches. With no end, the node stays away.
func (c *cluster) measure(p *process, begin, end func(*cluster, *process)) map[string]time.Duration {
	groups := map[*bot]string{}
	for _, m := range c.matches {
		home := m.owner()
		for _, b := range m.bots {
			switch _, gateway := b.takeGap(); {
			case home == p:
				groups[b] = "match"
			case gateway == p.ip:
				groups[b] = "gateway"
			default:
				groups[b] = "others"
			}
		}
	}
	begin(c, p)
	time.Sleep(time.Second)
	c.progress(1)
	if end != nil {
		end(c, p) // the node's return is part of the fault
		c.settle()
		c.progress(1)
	}
	longest := map[string]time.Duration{}
	for b, group := range groups {
		gap, _ := b.takeGap()
		longest[group], longest["anybody"] = max(longest[group], gap), max(longest["anybody"], gap)
	}
	for _, m := range c.matches {
		m.end()
	}
	for _, m := range c.matches {
		m.awaitEnd("backend")
	}
	c.audit()
	for _, m := range c.matches {
		orders, _ := m.answered()
		for _, e := range c.history.zone(m.id).stream {
			if i := slices.IndexFunc(orders, func(o order) bool { return o.data == string(e.Data) }); i >= 0 {
				longest["event"] = max(longest["event"], e.at.Sub(orders[i].sent))
			}
		}
	}
	return longest
}
