package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
)

// Why a node cannot join.
var (
	ErrWrongSecret   = errors.New("it has another secret; give every node the same secret file")
	ErrDuplicateName = errors.New("give every node a name of its own")
)

const (
	seedTimeout = 2 * time.Second
	seekAlone   = 500 * time.Millisecond
	seekEvery   = 3 * time.Second
	maxLost     = 64
	lostPerSeek = 3
	// membersPerSeek is how many of the seeds that are members get checked in one round. A seed's name may stand for every node.
	membersPerSeek = 3
)

// keepSeeking heals partitions: memberlist never looks again for a node that it has declared dead.
func (g *gossip) keepSeeking(ctx context.Context) {
	for {
		wait := seekEvery
		if len(g.Members(everybody)) == 0 && len(g.seeds) > 0 {
			wait = seekAlone
		}
		if !retry.Sleep(ctx, wait) {
			return
		}
		before := g.Err()
		g.seek(ctx)
		if err := g.Err(); err != nil && before == nil {
			g.log.Error("this node cannot join", "err", err)
		}
	}
}

// seek contacts the seeds that are not members, and a few nodes that were lost.
// They are joined one by one, because memberlist hides every failure behind a single success.
func (g *gossip) seek(ctx context.Context) {
	targets := g.resolve(ctx)
	g.mu.Lock()
	lost := 0
	for _, m := range g.lost {
		lost++
		if lost <= lostPerSeek && !targets[m.Gossip] {
			targets[m.Gossip] = false
		}
	}
	known := map[string]membership.Member{}
	for _, m := range g.known {
		if m.Started >= known[m.Gossip].Started {
			known[m.Gossip] = m
		}
	}
	g.mu.Unlock()
	delete(targets, g.address)
	members := 0
	for target := range targets { // in a new order each time
		if _, ok := known[target]; ok {
			if members++; members > membersPerSeek {
				delete(targets, target)
			}
		}
	}

	results := make(chan error, len(targets))
	for target, seed := range targets {
		go func() {
			// A member that does not answer to its name may have been restarted, knowing nobody.
			if m, ok := known[target]; ok && g.answers(m) {
				results <- nil
				return
			}
			_, err := g.list.Join([]string{target})
			// memberlist has no error values. All of its complaints about keys mention encrypting or decrypting.
			if err != nil && seed && strings.Contains(err.Error(), "crypt") {
				results <- fmt.Errorf("the node at %s refuses this one: %w", target, ErrWrongSecret)
				return
			}
			results <- nil
		}()
	}
	var problem error
	for range targets {
		select {
		case err := <-results:
			problem = errors.Join(problem, err)
		case <-ctx.Done():
			return
		}
	}
	// With company, it is the other node that is wrong, and it says so itself.
	if members := g.Members(everybody); len(members) > 0 {
		problem = g.duplicate(members)
	}
	g.mu.Lock()
	g.err = problem
	g.mu.Unlock()
}

func (g *gossip) resolve(ctx context.Context) map[string]bool {
	ctx, cancel := context.WithTimeout(ctx, seedTimeout)
	defer cancel()
	var mu sync.Mutex
	var lookups sync.WaitGroup
	targets := map[string]bool{}
	for _, seed := range g.seeds {
		lookups.Go(func() {
			host, port, _ := splitSeed(seed, g.port)
			ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
			if err != nil {
				g.log.Debug("a seed does not resolve", "seed", seed, "err", err)
			}
			mu.Lock()
			defer mu.Unlock()
			for _, ip := range ips {
				targets[netip.AddrPortFrom(ip.Unmap(), port).String()] = true
			}
		})
	}
	lookups.Wait()
	return targets
}

func splitSeed(seed string, defaultPort uint16) (string, uint16, error) {
	seed = strings.TrimSpace(seed)
	host, port, err := net.SplitHostPort(seed)
	if err != nil {
		host, port = strings.Trim(seed, "[]"), strconv.Itoa(int(defaultPort))
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || host == "" || strings.ContainsAny(host, " /,") {
		return "", 0, fmt.Errorf("seed %q is not a host or host:port", seed)
	}
	return host, uint16(number), nil
}

// duplicate tells an older namesake that still runs from this node's own earlier process, which does not answer.
func (g *gossip) duplicate(members []membership.Member) error {
	for _, m := range members {
		if m.Name == g.self.Name && m.Started <= g.self.Started && m.Gossip != g.address && g.answers(m) {
			return fmt.Errorf("a node named %s already runs at %s: %w", m.Name, m.Gossip, ErrDuplicateName)
		}
	}
	return nil
}

func (g *gossip) answers(m membership.Member) bool {
	at, err := netip.ParseAddrPort(m.Gossip)
	if err == nil {
		_, err = g.list.Ping(m.Address(), net.UDPAddrFromAddrPort(at))
	}
	return err == nil
}
