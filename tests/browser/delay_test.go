//go:build browser

package browser

import (
	"flag"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
)

var playFor = flag.Duration("play-for", 5*time.Minute, "how long BenchmarkSixtyHertz plays")

// sixtyHertz changes every client's controls 60 times a second, and returns the confirmation times
// of the first and the last ten seconds.
const sixtyHertz = `(async (tickets, length) => {
	const clients = await Promise.all(tickets.map((ticket) => tickmesh.connect(ticket)));
	while (!clients.every((c) => c.time() > 1000)) await new Promise((r) => setTimeout(r, 50));
	const result = { first: [], last: [], sent: 0 }, began = performance.now();
	for (let n = 1, at = 0; at < length; n++, at = performance.now() - began) {
		for (const c of clients) {
			c.view();
			result.sent += c.input({ data: Uint8Array.of(20 + (n & 15), 0, 2) }) > 0;
			const { confirm } = c.info();
			if (confirm > 0) (at < 10000 ? result.first : at > length - 10000 ? result.last : []).push(confirm);
		}
		await new Promise((r) => setTimeout(r, (n * 1000) / 60 - (performance.now() - began)));
	}
	result.reconnects = clients.reduce((sum, c) => sum + c.info().reconnects, 0);
	return result;
})(%s, %s)`

// BenchmarkSixtyHertz shows whether delay creeps up on a WebSocket. It is the time from an input to
// the frame that shows it executed.
func BenchmarkSixtyHertz(b *testing.B) {
	const players = 8
	page := launch(b).blank(b, "127.0.0.1")
	page.do("load", "src/index.ts", "tickmesh")
	_, backend := startNode(b, node.Config{}, nil)
	for b.Loop() {
		m := nodetest.Insist(b, backend.Create, api.Create{Settings: api.Settings{Game: "arena", Scheme: api.Scheme{Replication: "state"}, MinPlayers: new(players)}})
		var seats []api.Seat
		for i := range players {
			seats = append(seats, nodetest.Insist(b, backend.Join, api.Join{ID: m.ID, Player: strconv.Itoa(i)}))
		}
		result := eval[struct {
			First, Last      []float64
			Sent, Reconnects float64
		}](page, sixtyHertz, seats, playFor.Milliseconds())
		for name, samples := range map[string][]float64{"first": result.First, "last": result.Last} {
			slices.Sort(samples)
			if len(samples) == 0 {
				b.Fatalf("nothing was confirmed in the %s ten seconds", name)
			}
			b.ReportMetric(samples[len(samples)/2], name+"-p50-ms")
			b.ReportMetric(samples[len(samples)*95/100], name+"-p95-ms")
		}
		b.ReportMetric(result.Sent/players/playFor.Seconds(), "inputs/s")
		b.ReportMetric(result.Reconnects, "reconnects")
	}
	b.ReportMetric(0, "ns/op")
}
