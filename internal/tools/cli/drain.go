package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
)

const (
	drainPoll = 200 * time.Millisecond
	// drainSilence is how long the other nodes may be silent before the drain's outcome counts as unknown.
	drainSilence = 15 * time.Second
)

type drainCmd struct {
	Node string `arg:"" help:"The node's name, as status lists it."`
	clusterFlags
	jsonFlag
}

func (*drainCmd) Help() string {
	return `The node exits when it has drained. A match that no other node can take is played on, up to the node's --drain-timeout; the last node leaves its matches in the journal. Ctrl-C ends the wait, and not the drain.

Example:

  tickmesh drain node-2 --secret-file secret`
}

func (c *drainCmd) Run(ctx context.Context, e *env) error {
	client, err := c.connect(ctx, e)
	if err != nil {
		return err
	}
	defer client.Conn.Close()
	cluster, err := client.Status(ctx)
	if err != nil {
		return err
	}
	began := time.Now()
	n, err := client.Drain(ctx, c.Node)
	if err != nil {
		return err
	}
	if err := c.wait(ctx, e, client, cluster); err != nil {
		return err
	}
	took := time.Since(began).Round(time.Millisecond)
	return e.result(c.jsonFlag, map[string]any{"node": n.Name, "matches": n.Matches, "peers": n.Peers, "took_ms": took.Milliseconds()},
		func(p *page) {
			p.row(fmt.Sprintf("%s has gone, after %v. It had %d matches and %d peers.", n.Name, took, n.Matches, n.Peers))
		})
}

func (c *drainCmd) wait(ctx context.Context, e *env, client api.Client, cluster api.Cluster) error {
	for heard := time.Now(); ; {
		if !retry.Sleep(ctx, drainPoll) {
			return ctx.Err()
		}
		// A node that is gone answers nothing, so a request gets little time.
		asking, cancel := context.WithTimeout(ctx, time.Second)
		now, err := client.Status(asking)
		unserved := api.Transient(err) || !client.Conn.IsConnected()
		cancel()
		i := slices.IndexFunc(now.Nodes, func(n api.Node) bool { return n.Name == c.Node })
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil && (i < 0 || now.Nodes[i].Status == "starting" || now.Nodes[i].Status == "ready" && !c.readyIn(cluster)):
			return nil // gone, or gone and started again
		case err == nil:
			cluster, heard = now, time.Now()
			e.progress("%s is %s: %d matches and %d peers left", c.Node, now.Nodes[i].Status, now.Nodes[i].Matches, now.Nodes[i].Peers)
		case unserved && !slices.ContainsFunc(cluster.Nodes, func(n api.Node) bool { return n.Name != c.Node }):
			return nil // it was the last, so nobody is left to say so
		case time.Since(heard) > drainSilence:
			return fmt.Errorf("%s began to drain, but no node answers any more; give --server the address of another: %w", c.Node, err)
		}
	}
}

// readyIn tells a node that is ready again from one whose drain has not been heard of yet.
func (c *drainCmd) readyIn(cluster api.Cluster) bool {
	return slices.ContainsFunc(cluster.Nodes, func(n api.Node) bool { return n.Name == c.Node && n.Status == "ready" })
}
