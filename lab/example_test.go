package lab_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/lab"
)

func ExampleCompare() {
	result, err := lab.Compare(context.Background(), lab.Config{
		Game:     arena.Game,
		Duration: 10 * time.Second,
		Links:    []string{"rtt=30ms", "rtt=40ms,jitter=5ms,loss=1%"},
	})
	if err != nil {
		log.Fatal(err)
	}
	// Print the result itself for the whole table, or call WriteHTML for a page with plots.
	for _, run := range result.Runs {
		fmt.Printf("%s answers within 45 ms: %v\n", run.Mode, run.Latency.Response.P99 < 45)
	}
	fmt.Println("take", result.Advice.Mode)
	// Output:
	// bucket answers within 45 ms: true
	// timewarp answers within 45 ms: true
	// trailing answers within 45 ms: true
	// lockstep answers within 45 ms: false
	// take bucket
}
