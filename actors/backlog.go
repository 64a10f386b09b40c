package actors

import "sync/atomic"

const (
	// MaxBacklog is how many bytes all of a node's connections may have queued. Beyond it, each gets an equal share.
	MaxBacklog = 32 << 20
	// backlogUnit is what they are counted in, so that a player who keeps up does not touch the count.
	backlogUnit = 1 << 10
)

// backlogs counts what a node's connections have queued.
type backlogs struct{ bytes, connections atomic.Int64 }

// share returns what one connection may have queued, or 0 while the node has room.
func (b *backlogs) share() int {
	if b.bytes.Load() <= MaxBacklog {
		return 0
	}
	return int(MaxBacklog / max(b.connections.Load(), 1))
}

// count replaces what has been counted for a connection.
func (b *backlogs) count(counted *int, backlog int) {
	if backlog -= backlog % backlogUnit; backlog != *counted {
		b.bytes.Add(int64(backlog - *counted))
		*counted = backlog
	}
}

// Backlog returns how many bytes the connections have queued, or sent without an acknowledgement.
func (g *Gateway) Backlog() int { return int(g.env.backlogs.bytes.Load()) }
