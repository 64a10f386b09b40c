package native

import (
	"net"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/tools/bots"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
)

// A C and a Go player act at the same moments on the same kind of link, in arena among 60 bots. An operation is one
// change of the controls, so give -benchtime 300x.
func BenchmarkPlay(b *testing.B) {
	need(b)
	check(b, compilePlayer("quick", "-O2"))
	for _, replication := range []string{"state", "inputs"} {
		b.Run(replication, func(b *testing.B) {
			c := nodetest.Start(b, 1, node.Config{})
			s := push(b, c.Client, arenaModule(b))
			s.Replication, s.MaxPlayers, s.Options = replication, new(64), []byte(`{"frags": 0}`)
			create(b, c.Client, "m", s)
			go func() { _, _ = bots.Run(b.Context(), bots.Options{NATS: c.Conn, Match: "m", Players: 60}, nil) }() // the end cuts it off
			ann := start(b, []string{prefix + "/quick"}, join(b, c.Client, "m", "ann", ""), "rtt=100", "loss=0.05")
			var confirms []time.Duration
			bob := dial(b, join(b, c.Client, "m", "bob", ""), badLink(b), &confirms)
			ann.await("the bots", func(r report) bool { return r.playing() && len(r.View) >= 62 })
			ann.order("time")
			entities := 0
			for n := 0; b.Loop(); n++ {
				ann.order("input", 0, 50, 0, n%7)
				bob.Do(func(m *connection.Machine, now time.Duration) {
					_, err := m.Session.Input(now, arena.Controls(50, 0, int8(n%7), false))
					check(b, err)
				})
				entities += len(ann.report().View)
				time.Sleep(67 * time.Millisecond)
			}
			bob.Close()
			r, last := ann.report(), confirms[max(len(confirms)-64, 0):]
			slices.Sort(last)
			b.ReportMetric(float64(entities)/float64(b.N), "entities")
			b.ReportMetric(r.P50*1e6, "update-p50-µs")
			b.ReportMetric(r.P99*1e6, "update-p99-µs")
			b.ReportMetric(r.Confirm*1e3, "confirm-C-ms")
			b.ReportMetric(last[len(last)/2].Seconds()*1e3, "confirm-Go-ms")
		})
	}
}

func dial(b *testing.B, token []byte, listen func() (net.PacketConn, error), confirms *[]time.Duration) *connection.Conn {
	conn, err := connection.Dial(b.Context(), token, connection.Config{Listen: listen, Hooks: player.Hooks{
		Action: func(now time.Duration, p player.Progress) {
			if p.Stage == player.Confirmed {
				*confirms = append(*confirms, now-p.Issued)
			}
		},
	}})
	check(b, err)
	return conn
}
