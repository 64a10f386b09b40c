package node

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/internal/observe/history"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

// witnesses is how many nodes write the history of those that cannot write their own.
const witnesses = 2

// A lossWatch notes the nodes that fall silent, and those that are heard again.
type lossWatch struct {
	cluster *cluster.Cluster
	log     *history.Log
	lost    map[string]bool // by address
}

func (w *lossWatch) check() {
	lost := map[string]bool{}
	for _, m := range w.cluster.Lost() {
		lost[m.Address()] = true
	}
	before := w.lost
	if w.lost = lost; maps.Equal(lost, before) {
		return
	}
	members, self := w.cluster.Members(), w.cluster.Self().Name
	if slices.IndexFunc(members, func(m membership.Member) bool { return m.Name == self }) >= witnesses {
		return
	}
	for address := range lost {
		if !before[address] {
			w.log.Add(history.Entry{Kind: history.Lost, Node: membership.NameOf(address), Detail: "as seen by " + self})
		}
	}
	for _, m := range members {
		if before[m.Address()] && !lost[m.Address()] {
			w.log.Add(history.Entry{Kind: history.Returned, Node: m.Name})
		}
	}
}

// flushHistory gives the store a moment to take the last entries of a node that has drained.
func (n *Node) flushHistory() {
	ctx, cancel := context.WithTimeout(n.life.ctx, time.Second)
	defer cancel()
	if err := n.core.Env.History.Flush(ctx); err != nil {
		n.config.Log.Debug("the history lacks the end of this drain", "error", err)
	}
}
