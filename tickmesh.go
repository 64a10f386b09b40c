// Package tickmesh is an authoritative server for real-time multiplayer games. A game is one
// deterministic step function (package game). tickmesh provides clock synchronization, networking,
// rollback, failover and tracing.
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

// Main runs the command line with the given games, and exits. If it is given several versions of one
// game, new matches use the first.
func Main(games ...game.Game) { os.Exit(cli.Main(os.Args[1:], games, sources)) }

// Config is a node's settings. It has Log, and a field for each flag of `tickmesh serve` in
// docs/reference/settings.md. The zero value listens on free loopback ports.
type Config = node.Config

// Defaults returns the settings of `tickmesh serve` without flags.
func Defaults() Config { return node.Defaults() }

// Node is a running node.
type Node struct{ node *node.Node }

// Start runs a node, and returns once it is ready. Cancelling ctx aborts the start, and has no effect
// afterwards.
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

// GossipAddr returns the address that other nodes can list in Config.Join.
func (n *Node) GossipAddr() string { return n.node.GossipAddr() }

// Drain hands the node's matches, players and store leadership to other nodes. Call Close afterwards.
// Cancelling ctx stops the wait, but the drain continues.
func (n *Node) Drain(ctx context.Context) error { return n.node.Drain(ctx) }

// Done is closed when the node has drained, failed or been closed.
func (n *Node) Done() <-chan struct{} { return n.node.Done() }

// Err returns why the node has failed, once Done is closed; or nil.
func (n *Node) Err() error { return n.node.Err() }

// Close stops the node at once. Matches that still run on it fail over, as after a crash.
func (n *Node) Close() error { return n.node.Close() }
