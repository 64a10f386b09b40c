//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// storeNodes is how many of a cluster's nodes, the first, hold the store.
const storeNodes = 3

// idleCmd runs two idle clusters at the same time, so that a machine whose speed varies slows both.
type idleCmd struct {
	Nodes    int           `default:"12" help:"Of the larger cluster. The smaller has 3."`
	Duration time.Duration `default:"20s" help:"How long each run is measured."`
	Runs     int           `default:"3"`
	Binary   string        `type:"existingfile" placeholder:"FILE" help:"The tickmesh to measure (default: one built from this tree)."`
}

// idleCost is one node's CPU seconds, and the NATS messages that it has sent and received.
type idleCost struct{ cpu, messages float64 }

func (c *idleCmd) Run(ctx context.Context) (err error) {
	switch {
	case c.Nodes <= storeNodes:
		return fmt.Errorf("nodes: the larger cluster has more than %d, not %d", storeNodes, c.Nodes)
	case c.Runs < 1 || c.Duration < time.Second:
		return errors.New("it takes at least one run, of at least a second")
	case c.Binary == "":
		if c.Binary, err = build(ctx); err != nil {
			return err
		}
	}
	var clusters [2]*nodes
	for i, count := range []int{storeNodes, c.Nodes} {
		if clusters[i], err = startNodes(ctx, c.Binary, count); err != nil {
			return err
		}
		defer clusters[i].stop()
	}
	_ = pause(ctx, settleFor) // the measurement reports an interruption
	runs := make([][2][]idleCost, c.Runs)
	for run := range runs {
		var both errgroup.Group
		for i, cluster := range clusters {
			both.Go(func() (err error) {
				runs[run][i], err = cluster.idleCosts(ctx, c.Duration)
				return err
			})
		}
		if err := both.Wait(); err != nil {
			return err
		}
	}
	c.print(runs)
	return nil
}

// idleCosts returns each node's cost in a second. A scrape takes CPU, so none falls between the readings of that.
func (n *nodes) idleCosts(ctx context.Context, d time.Duration) ([]idleCost, error) {
	costs := make([]idleCost, len(n.processes))
	var err error
	var counted, timed time.Duration
	start := time.Now()
	count := func(sign int) {
		for i, base := range n.http {
			metrics, failure := scrape(base)
			err = errors.Join(err, failure)
			for _, m := range slices.Concat(metrics["tickmesh_nats_sent_total"].GetMetric(), metrics["tickmesh_nats_received_total"].GetMetric()) {
				costs[i].messages += float64(sign) * m.GetCounter().GetValue()
			}
		}
		counted += time.Duration(sign) * time.Since(start)
	}
	clock := func(sign int) {
		for i, p := range n.processes {
			cpu, failure := cpuSeconds(p.Process.Pid)
			costs[i].cpu, err = costs[i].cpu+float64(sign)*cpu, errors.Join(err, failure)
		}
		timed += time.Duration(sign) * time.Since(start)
	}
	count(-1)
	clock(-1)
	if err := pause(ctx, d); err != nil {
		return nil, err
	}
	clock(1)
	count(1)
	for i, c := range costs {
		costs[i] = idleCost{c.cpu / timed.Seconds(), c.messages / counted.Seconds()}
	}
	return costs, err
}

// print gives the store's nodes a row of their own, since every node of the smaller cluster is one.
func (c *idleCmd) print(runs [][2][]idleCost) {
	mean := func(costs []idleCost) (m idleCost) {
		for _, c := range costs {
			m = idleCost{m.cpu + c.cpu/float64(len(costs)), m.messages + c.messages/float64(len(costs))}
		}
		return m
	}
	fmt.Println("| an idle node | CPU, % of a core | against 3 nodes | NATS messages a second | against 3 nodes |\n|---|---|---|---|---|")
	for _, row := range []struct {
		name           string
		side, from, to int
	}{
		{"of 3", 0, 0, storeNodes},
		{fmt.Sprint("of ", c.Nodes), 1, 0, c.Nodes},
		{fmt.Sprint("of ", c.Nodes, ", with the store"), 1, 0, storeNodes},
		{fmt.Sprint("of ", c.Nodes, ", without"), 1, storeNodes, c.Nodes},
	} {
		var columns [4][]float64
		for _, run := range runs {
			got, base := mean(run[row.side][row.from:row.to]), mean(run[0])
			for i, figure := range []float64{100 * got.cpu, got.cpu / base.cpu, got.messages, got.messages / base.messages} {
				columns[i] = append(columns[i], figure)
			}
		}
		fmt.Printf("| %s |", row.name)
		for _, figures := range columns {
			fmt.Printf(" %.2f |", slices.Sorted(slices.Values(figures))[len(figures)/2])
		}
		fmt.Println()
	}
}
