package node

import "context"

// serveMesh runs once NATS is up, and before the actors start.
func (n *Node) serveMesh(context.Context) error { return nil }
