//go:build faults && linux

package faults

import (
	"maps"
	"slices"
	"syscall"
	"testing"
	"time"
)

// BenchmarkGap measures the longest time for which a player gets no new tick. Each iteration is one
// fault, of the next node in turn, with new matches; -benchtime 10x makes it ten.
//
//	match     players of the node's matches
//	gateway   players of other nodes' matches who were connected to it
//	others    everybody else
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
				c, samples := newCluster(b, setup{outside: store == "outside"}), map[string][]time.Duration{}
				for n := 0; b.Loop(); n++ {
					for name, d := range c.measure(c.nodes[n%len(c.nodes)], f.begin, f.end) {
						samples[name] = append(samples[name], d.Round(time.Millisecond))
					}
				}
				b.ReportMetric(0, "ns/op")
				for _, name := range slices.Sorted(maps.Keys(samples)) {
					b.Log(name, samples[name])
					s := slices.Sorted(slices.Values(samples[name]))
					b.ReportMetric(float64((s[(len(s)-1)/2]+s[len(s)/2]).Milliseconds())/2, name+"-median-ms")
					b.ReportMetric(float64(s[len(s)-1].Milliseconds()), name+"-worst-ms")
				}
			})
		}
	}
}

func send(s syscall.Signal) func(*cluster, *process) {
	return func(_ *cluster, p *process) { p.signal(s) }
}

func restart(_ *cluster, p *process) {
	p.wait()
	p.start()
}

// measure leaves lockstep out: there, by design, everybody waits for a player whose gateway has died.
func (c *cluster) measure(p *process, begin, end func(*cluster, *process)) map[string]time.Duration {
	c.matches = nil
	c.play(mix[:5]...)
	c.progress(25)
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
	end(c, p) // the node's return is part of the fault
	c.settle()
	c.progress(1)
	longest := map[string]time.Duration{}
	for b, group := range groups {
		gap, _ := b.takeGap()
		longest[group] = max(longest[group], gap)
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
