package cluster

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"

	"github.com/nats-io/nats.go"
	"github.com/tickmesh/tickmesh/cluster/view"
)

func TestMessagesThatWaitForTheHeartbeatLoop(t *testing.T) {
	t.Parallel()
	c := connected(t, "a")[0]
	other := must(nats.Connect("", nats.InProcessServer(c.nc.Opts.InProcessServer)))
	defer other.Close()
	list := func(match string) error {
		return other.Publish(subjectAll, view.Encode(map[string]any{"from": membership.Member{Name: "b"}.Address(), "changes": map[string]any{"set": []Listing{{Match: match}}}}))
	}
	c.mu.Lock() // which stalls the loop
	err := c.nc.FlushTimeout(time.Minute)
	for i := range 5000 {
		err = errors.Join(err, list(fmt.Sprint(i)))
	}
	err = errors.Join(err, other.FlushTimeout(time.Minute), c.nc.FlushTimeout(time.Minute))
	c.mu.Unlock()
	if err != nil {
		t.Fatal(err)
	}
	eventually(t, "the queue is empty", func() bool {
		_, found := c.Find("last")
		return found || list("last") != nil
	})
	// The loop may have had one in hand.
	if got := len(c.Held()) - 1; got != 4096 && got != 4096+1 {
		t.Errorf("%d of 5,000 arrive", got)
	}
}
