package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

// Client calls the API. A failure that a node reports is an *Error, and so is silence.
type Client struct{ Conn *nats.Conn }

func call[Reply any](ctx context.Context, c Client, subject string, request any) (reply Reply, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	limited, cancel := context.WithTimeout(ctx, protocol.RequestTimeout+2*time.Second)
	defer cancel()
	msg, err := c.Conn.RequestWithContext(limited, subject, body)
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return reply, Errorf(protocol.Unavailable, "no tickmesh node is serving %s", subject)
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
		return reply, Errorf(Timeout, "no answer to %s", subject)
	case err != nil:
		return reply, fmt.Errorf("%s: %w", subject, err)
	}
	var failure Failure
	if err := json.Unmarshal(msg.Data, &failure); err == nil && failure.Error != nil {
		return reply, failure.Error
	}
	return reply, json.Unmarshal(msg.Data, &reply)
}

// Create calls match.create.
func (c Client) Create(ctx context.Context, r Create) (Match, error) {
	return call[Match](ctx, c, MatchCreate, r)
}

// Get calls match.get.
func (c Client) Get(ctx context.Context, id string) (Match, error) {
	return call[Match](ctx, c, MatchGet, Ref{ID: id})
}

// GetEarlier calls match.get for the match with a nonce, whose id a later one may have taken.
func (c Client) GetEarlier(ctx context.Context, id, nonce string) (Match, error) {
	return call[Match](ctx, c, MatchGet, Ref{ID: id, Nonce: nonce})
}

// List calls match.list, for one page.
func (c Client) List(ctx context.Context, r List) (Page, error) {
	return call[Page](ctx, c, MatchList, r)
}

// Join calls match.join.
func (c Client) Join(ctx context.Context, r Join) (Seat, error) {
	return call[Seat](ctx, c, MatchJoin, r)
}

// Watch calls match.watch.
func (c Client) Watch(ctx context.Context, r Watch) (Seat, error) {
	return call[Seat](ctx, c, MatchWatch, r)
}

// Command calls match.command.
func (c Client) Command(ctx context.Context, r Command) (Executed, error) {
	return call[Executed](ctx, c, MatchCommand, r)
}

// Kick calls match.kick.
func (c Client) Kick(ctx context.Context, r Kick) (Match, error) {
	return call[Match](ctx, c, MatchKick, r)
}

// Start calls match.start.
func (c Client) Start(ctx context.Context, r Ref) (Match, error) {
	return call[Match](ctx, c, MatchStart, r)
}

// Rematch calls match.rematch.
func (c Client) Rematch(ctx context.Context, r Ref) (Match, error) {
	return call[Match](ctx, c, MatchRematch, r)
}

// End calls match.end.
func (c Client) End(ctx context.Context, id string) (Match, error) {
	return call[Match](ctx, c, MatchEnd, Ref{ID: id})
}

// Enter calls queue.enter.
func (c Client) Enter(ctx context.Context, r Enter) (Ticket, error) {
	return call[Ticket](ctx, c, QueueEnter, r)
}

// Ticket calls queue.get.
func (c Client) Ticket(ctx context.Context, id string) (Ticket, error) {
	return call[Ticket](ctx, c, QueueGet, TicketRef{id})
}

// Cancel calls queue.cancel.
func (c Client) Cancel(ctx context.Context, id string) (Ticket, error) {
	return call[Ticket](ctx, c, QueueCancel, TicketRef{id})
}

// Status calls cluster.status.
func (c Client) Status(ctx context.Context) (Cluster, error) {
	return call[Cluster](ctx, c, ClusterStatus, struct{}{})
}

// Drain calls node.drain.
func (c Client) Drain(ctx context.Context, node string) (Node, error) {
	return call[Node](ctx, c, NodeDrain, Drain{node})
}

// Rebalance calls cluster.rebalance.
func (c Client) Rebalance(ctx context.Context) (Rebalanced, error) {
	return call[Rebalanced](ctx, c, ClusterRebalance, struct{}{})
}
