package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
)

const (
	// agreedAfter lets gossip bring word of an existing store, or of a dissenter, before a new one is founded.
	agreedAfter = 500 * time.Millisecond
	// soughtWithin outlasts the 3 s after which the nodes of a cluster call their seeds, and the nodes that they have lost.
	soughtWithin = 4 * time.Second
	agreeEvery   = 50 * time.Millisecond
)

// agree finds out which store a node with a new folder belongs to. That is decided once, by one of the founders:
// the folder remembers it, and gossip tells it to every other node.
func (e *embedded) agree(ctx context.Context) error {
	began, since, warned, single := time.Now(), time.Now(), false, ""
	for e.folder.Stores == nil {
		others := e.cluster.Gossiped()
		if i := slices.IndexFunc(others, func(m membership.Member) bool { return len(m.Stores) > 1 }); i >= 0 {
			return e.adopt(others[i])
		}
		self := e.cluster.Self()
		proposal, growing, unanimous := choose(self, e.cfg.Expect, others)
		if e.folder.carries() && growing != e.cfg.Name {
			return errNotNew
		}
		if single == "" {
			single = e.findSingle(others)
		}
		if growing == "" && (single != "" || e.cfg.Sought && time.Since(began) < soughtWithin) {
			proposal, unanimous = nil, false
		}
		if !unanimous || !slices.Equal(proposal, self.Proposed) {
			since = time.Now()
		}
		if unanimous && time.Since(since) > agreedAfter && cmp.Or(growing, proposal[0]) == e.cfg.Name {
			e.folder.Stores, e.folder.Growing = proposal, growing
			// A node that proposes no identity is of an older version, which could not join a store that has one.
			if !slices.ContainsFunc(others, func(m membership.Member) bool { return m.Route != "" && m.StoreID == "" }) {
				e.folder.StoreID = self.StoreID
			}
			return e.folder.save() // before any other node hears of it
		}
		e.cluster.Update(func(m *membership.Member) { m.Proposed = proposal })
		if !warned && time.Since(began) > 10*time.Second {
			warned = true
			e.cfg.Log.Warn("waiting for nodes to form the store; check --join", "expect", e.cfg.Expect, "found", len(others)+1)
		}
		if err := e.cluster.Err(); err != nil {
			return err
		}
		if !retry.Sleep(ctx, agreeEvery) {
			return fmt.Errorf("waiting for %d nodes to form the store, found %d: %w", e.cfg.Expect, len(others)+1, ctx.Err())
		}
	}
	return nil
}

var errNotNew = errors.New("this node has a single node's streams, and only new nodes with empty folders can join those; " +
	"correct --join, or start it with --expect 1 (see docs/concepts/storage.md)")

// adopt makes another node's store this one's.
func (e *embedded) adopt(m membership.Member) error {
	carries := e.folder.carries()
	switch {
	case carries && m.Growing != e.cfg.Name:
		return errNotNew
	case !carries && m.Growing == e.cfg.Name:
		return errors.New("the other nodes wait for the streams that this node had, and its folder is empty; " +
			"restore it, or start them all with empty folders")
	}
	e.folder.Stores, e.folder.StoreID, e.folder.Growing = m.Stores, m.StoreID, m.Growing
	e.folder.Empty = !carries && slices.Contains(m.Stores, e.cfg.Name)
	return nil
}

// findSingle names a single node in gossip. No store is founded without it, even if it goes away,
// since that would leave its streams out.
func (e *embedded) findSingle(others []membership.Member) string {
	for _, m := range others {
		if len(m.Stores) == 1 {
			e.cfg.Log.Warn("waiting for a single node to be restarted on its folder with --expect 3, which brings its matches into this cluster", "node", m.Name)
			return m.Name
		} else if m.Growing == m.Name {
			return m.Name
		}
	}
	return ""
}

// choose proposes the founders: the single node whose streams the store is to take in, if there is one, and the first
// others by name, from different failure domains if it can. It reports whether all the others propose the same.
func choose(self membership.Member, expect int, others []membership.Member) (stores []string, growing string, unanimous bool) {
	candidates := []membership.Member{self}
	for _, m := range others {
		if m.Route != "" {
			candidates = append(candidates, m)
		}
	}
	slices.SortFunc(candidates, func(a, b membership.Member) int {
		return cmp.Or(len(b.Growing)-len(a.Growing), membership.ByName(a, b))
	})
	if growing = candidates[0].Growing; len(candidates) < expect {
		return nil, growing, false
	}
	var chosen []membership.Member
	for len(chosen) < expect {
		i := max(slices.IndexFunc(candidates, func(m membership.Member) bool { return !slices.ContainsFunc(chosen, m.SharesDomain) }), 0)
		chosen, stores = append(chosen, candidates[i]), append(stores, candidates[i].Name)
		candidates = slices.Delete(candidates, i, i+1)
	}
	slices.Sort(stores)
	dissents := func(m membership.Member) bool { return m.Route != "" && !slices.Equal(m.Proposed, stores) }
	return stores, growing, !slices.ContainsFunc(others, dissents)
}
