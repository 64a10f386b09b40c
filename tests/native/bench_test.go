package native

import (
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
)

// Eight players change their controls at the same moments, on the same kind of link, among 192 moving balls. One is in
// C and the others are in Go. An operation is one change, so give -benchtime 300x.
func BenchmarkPlay(b *testing.B) {
	need(b)
	check(b, compilePlayer("cc", prefix, "quick", "-O2"))
	for _, replication := range []string{"state", "inputs"} {
		b.Run(replication, func(b *testing.B) {
			c := nodetest.Start(b, 1, node.Config{})
			s := push(b, c.Client, build(b, "testdata/crowd"))
			s.Replication = replication
			create(b, c.Client, "m", s)
			ann := start(b, []string{prefix + "/quick"}, join(b, c.Client, "m", "ann", ""), "rtt=100", "loss=0.05")
			var confirms [7][]time.Duration
			var others []*connection.Conn
			for i := range confirms {
				others = append(others, dial(b, join(b, c.Client, "m", fmt.Sprint("go", i), ""), badLink(b), &confirms[i]))
			}
			ann.await("the start", report.playing)
			nodetest.Insist(b, c.Command, api.Command{ID: "m", Key: "balls", Data: []byte("balls")})
			ann.await("200 entities", func(r report) bool { return len(r.View) == 200 })
			ann.order("time")
			for n := 0; b.Loop(); n++ {
				ann.order("input", 0, 50, n%7)
				for _, other := range others {
					other.Do(func(m *connection.Machine, now time.Duration) {
						_, err := m.Session.Input(now, game.Controls{Data: []byte{50, byte(n % 7), 0}})
						check(b, err)
					})
				}
				time.Sleep(67 * time.Millisecond)
			}
			r := ann.report()
			var last []time.Duration // the C client reports the median of its last 64
			for i, other := range others {
				other.Close()
				last = append(last, confirms[i][max(len(confirms[i])-64, 0):]...)
			}
			slices.Sort(last)
			b.ReportMetric(r.P50*1e6, "update-p50-µs")
			b.ReportMetric(r.P99*1e6, "update-p99-µs")
			b.ReportMetric(r.Response*1e3, "response-C-ms")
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
