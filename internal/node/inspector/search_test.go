package inspector_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
)

var (
	searched = flag.Int("matches", 10_000, "for BenchmarkSearch")
	nodes    = flag.Int("nodes", 3, "likewise: 1 or 3")
)

// BenchmarkSearch makes the inspector's searches over HTTP, on nodes whose matches each have a label and wait for their
// players. It fails if one takes over a second.
func BenchmarkSearch(b *testing.B) {
	const creators = 32
	// The seats stay empty, so the nodes are told not to keep CPU for them.
	c := nodetest.Start(b, *nodes, node.Config{MaxMatches: *searched, Cores: 64}, relay.Game)
	var creating sync.WaitGroup
	for first := range creators {
		creating.Go(func() {
			for i := first; i < *searched && !b.Failed(); i += creators {
				s := api.Settings{Game: "relay", MaxPlayers: new(1), IdleTimeout: "1h", Labels: api.Labels{"map": fmt.Sprint("level-", i%100, "-")}}
				if _, err := nodetest.Try(b, c.Create, api.Create{ID: fmt.Sprintf("m%06d", i), Settings: s}); err != nil {
					b.Error(err)
				}
			}
		})
	}
	creating.Wait()
	nodetest.Insist(b, c.Join, api.Join{ID: "m000007", Player: "Ada Lovelace"})
	for _, search := range []struct {
		name, text string
		total      int
	}{{"worst", "", *searched}, {"player", "lovelace", 1}, {"id", "m00001", 10}, {"label", "map%3Dlevel-7-", *searched / 100}} {
		b.Run(search.name, func(b *testing.B) {
			var slowest time.Duration
			for b.Loop() {
				began := time.Now()
				response, err := http.Get("http://" + c.Nodes[0].HTTPAddr() + "/inspect/api/matches?sort=trouble&search=" + search.text)
				if err != nil {
					b.Fatal(err)
				}
				var page api.Page
				err = json.NewDecoder(response.Body).Decode(&page)
				response.Body.Close()
				slowest = max(slowest, time.Since(began))
				// The balancer has a match between two nodes now and then.
				if err != nil || len(page.Unanswered) > 0 || page.Total < search.total-search.total/100 || time.Since(began) > time.Second {
					b.Errorf("%d of %d matches after %v, without %v: %v", page.Total, search.total, time.Since(began), page.Unanswered, err)
				}
			}
			b.ReportMetric(float64(slowest.Microseconds())/1000, "slowest-ms")
		})
	}
}
