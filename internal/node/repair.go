package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
)

// compareFor bounds a start's wait for the streams' leaders, without which it cannot compare them.
const compareFor = time.Minute

// repair deals with what the store has lost, before any match is taken over.
func (n *Node) repair(ctx context.Context) error {
	for _, loss := range n.store.Lost() {
		zones, err := n.env.Journal.Isolate(ctx, loss)
		if err != nil {
			return fmt.Errorf("finding the matches of a damaged file: %w", err)
		}
		n.reportLoss(loss, zones)
	}
	if err := n.store.Acknowledge(); err != nil {
		return err
	}
	// While a node has been in service, so has a majority of the store.
	if slices.ContainsFunc(n.cluster.Gossiped(), func(m membership.Member) bool { return m.Status != membership.Starting }) {
		return nil
	}
	comparing, cancel := context.WithTimeout(ctx, compareFor)
	defer cancel()
	// It comes before any new event, which would hide where the event stream had stopped.
	disagreement, err := n.env.Journal.Compare(comparing)
	compared := err == nil
	if compared {
		err = n.env.ReconcileReused(comparing, disagreement)
	}
	n.background(func(ctx context.Context) {
		if compared {
			err = errors.Join(err, n.env.Reconcile(ctx, disagreement))
		}
		if err != nil && ctx.Err() == nil {
			n.env.Log.Warn("the event stream has not been compared with all journals", "error", err)
		}
	})
	return ctx.Err()
}

func (n *Node) reportLoss(loss journal.Loss, zones []journal.ZoneID) {
	log := n.env.Log.With("stream", loss.Stream, "after", loss.After)
	if match := loss.Match(); match != "" {
		log = log.With("match", match)
	}
	if loss.Stream == journal.EventStream {
		log.Error("a damaged file has cost a key event; its journal still has it, and it is published again if it was its match's last")
		return
	}
	var ending []string
	for _, z := range zones {
		ending = append(ending, z.Match)
	}
	slices.Sort(ending)
	log.Error("a damaged file has cost journal records; the matches that need them end with the reason journal", "ending", slices.Compact(ending))
}
