package store

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

// BenchmarkOneStream has 256 zones append records of 400 bytes to one stream, fenced and synced, as fast as they can.
func BenchmarkOneStream(b *testing.B) {
	for _, replicas := range []int{1, 3} {
		ctx, key := deadline(b), secret.New()
		var configs []Config
		for i := range replicas {
			configs = append(configs, Config{Name: fmt.Sprint("n", i), Dir: b.TempDir(), Expect: replicas, Secret: key})
		}
		nodes := startAll(ctx, b, configs...)
		from := nodes[replicas-1] // as in a cluster, where a zone is not on its stream's leader
		ok(b, from.Settle(ctx))
		var writers []*journalwriter.Writer
		for i := 0; len(writers) < 256; i++ {
			if id := (schema.ZoneID{Match: fmt.Sprint("m", i), Zone: "main"}); id.Stream() == schema.StreamName(0) {
				writers = append(writers, must(journalwriter.Create(ctx, from.journal, id, "n", nil)))
			}
		}
		b.Run(fmt.Sprint("replicas=", replicas), func(b *testing.B) {
			if b.N > 30_000 {
				b.Skip("the stream would fill; give -benchtime 20000x")
			}
			var started atomic.Int64
			var all sync.WaitGroup
			for _, w := range writers {
				all.Go(func() {
					for record := make([]byte, 400); started.Add(1) <= int64(b.N); {
						if err := w.Append(ctx, record, schema.Ticks); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			all.Wait()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "appends/s")
		})
		for _, n := range nodes {
			n.stop()
		}
	}
}
