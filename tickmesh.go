// Package tickmesh keeps real-time action games in sync. A game is one step function (package game);
// tickmesh does the clocks, the network, the rollback, the failover and the tracing.
//
// Main gives a program every command of the tickmesh binary, for its own games. Start runs a node
// inside any Go program. Players connect with package client.
package tickmesh

import (
	"context"
	"os"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/tools/cli"
)

// Main runs the command line with the games given, and exits. Of several versions of one game, the
// first is the one that new matches get.
func Main(games ...game.Game) { os.Exit(cli.Main(os.Args[1:], games)) }

// Config is a node's settings: a field for each flag of `tickmesh serve`, as docs/reference/settings.md lists
// them, and Log. In the zero value every port is a free one, on loopback.
type Config = node.Config

// Defaults returns the settings of `tickmesh serve` without flags.
func Defaults() Config { return node.Defaults() }

// Node is a running node.
type Node struct{ node *node.Node }

// Start runs a node, and returns once it is ready. Ending ctx aborts the start, and does nothing
// after it.
func Start(ctx context.Context, config Config, games ...game.Game) (*Node, error) {
	n, err := node.Start(ctx, config, games)
	if err != nil {
		return nil, err
	}
	return &Node{n}, nil
}

// Name returns the node's name.
func (n *Node) Name() string { return n.node.Name() }

// NATSURL returns where backends connect. It holds no credentials.
func (n *Node) NATSURL() string { return n.node.NATSURL() }

// UDPAddr returns the address that players' tokens give for this node.
func (n *Node) UDPAddr() string { return n.node.UDPAddr() }

// HTTPAddr returns the address of the probes, the metrics, the inspector and browsers' WebSockets.
func (n *Node) HTTPAddr() string { return n.node.HTTPAddr() }

// GossipAddr returns what other nodes can have in Config.Join.
func (n *Node) GossipAddr() string { return n.node.GossipAddr() }

// Drain hands the node's matches, players and store leadership to other nodes. Close should follow.
// Ending ctx ends the wait, and not the drain.
func (n *Node) Drain(ctx context.Context) error { return n.node.Drain(ctx) }

// Done is closed when the node has drained, failed or been closed.
func (n *Node) Done() <-chan struct{} { return n.node.Done() }

// Err returns why the node has failed, once Done is closed; or nil.
func (n *Node) Err() error { return n.node.Err() }

// Close stops the node at once. Matches that still run on it fail over, as after a crash.
func (n *Node) Close() error { return n.node.Close() }
