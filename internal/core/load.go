package core

import (
	"context"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/cluster/capacity"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/transport/netcode"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// unmeasuredCores is the size of a node that has no Config.CPU.
	unmeasuredCores = 64
	// backlogFor is how long half of the gateway's MaxBacklog may be in use before the node is full. Snapshots pass sooner.
	backlogFor = 2 * time.Second
)

// Load decides whether the node has room for another match, player or connection, and tells the cluster. It is the
// actors' Capacity.
type Load struct {
	env     *actors.Env
	cluster *cluster.Cluster
	host    *actors.Host
	gateway *actors.Gateway
	read    func() capacity.Reading

	name                 string
	maxMatches, maxPeers int

	mu         sync.Mutex
	ledger     *capacity.Ledger
	backlogged bool
}

func newLoad(env *actors.Env, gateway *actors.Gateway, config Config) *Load {
	l := &Load{env: env, cluster: config.Cluster, gateway: gateway, read: config.CPU,
		name: membership.NameOf(env.Self), maxMatches: config.MaxMatches, maxPeers: config.MaxPeers}
	if l.read == nil {
		l.read = func() capacity.Reading { return capacity.Reading{Cores: unmeasuredCores} }
	}
	l.ledger = capacity.NewLedger(l.name, l.read().Cores)
	return l
}

// with lends the ledger.
func (l *Load) with(use func(now time.Duration, ledger *capacity.Ledger)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	use(l.env.Scheduler.Now(), l.ledger)
}

// Status returns how the node's CPU stands.
func (l *Load) Status() (s capacity.Status) {
	l.with(func(_ time.Duration, ledger *capacity.Ledger) { s = ledger.Status() })
	return s
}

// Percent rounds a load.
func Percent(load float64) int { return int(math.Round(100 * load)) }

// report measures this node's load and tells the cluster of it, and tells the players of new nodes.
func (l *Load) report(ctx context.Context) {
	known, seen := map[string]bool{}, uint64(0)
	l.read() // what the start has taken says nothing of the matches
	for clearAt := l.env.Scheduler.Now(); l.env.Scheduler.Sleep(ctx, capacity.UpdateEvery); {
		var was, is capacity.Status
		l.with(func(now time.Duration, ledger *capacity.Ledger) {
			if l.gateway.Backlog() <= actors.MaxBacklog/2 {
				clearAt = now
			}
			was, l.backlogged = ledger.Status(), now-clearAt >= backlogFor
			ledger.Update(now, l.read())
			is = ledger.Status()
		})
		if is.Shedding != was.Shedding {
			l.gateway.Shed(is.Shedding)
		}
		if is.Shedding && !was.Shedding {
			l.env.Log.Warn("the node is short of CPU: it takes no new matches, players or spectators, and sends fewer entities")
		}
		l.describe()
		generation := l.cluster.Generation()
		if generation == seen {
			continue
		}
		// A spare token that names a node which has gone still works. One that lacks a new node may
		// come to name none that is left.
		ready, news := map[string]bool{}, false
		for _, m := range l.cluster.Ready() {
			ready[m.UDP], news = true, news || !known[m.UDP]
		}
		known, seen = ready, generation
		if news {
			l.gateway.Resupply(false)
		}
	}
}

func (l *Load) describe() {
	matches, peers, limit, s := l.host.Len(), l.gateway.Len(), l.limit(), l.Status()
	l.cluster.Update(func(m *membership.Member) {
		m.Matches, m.Peers, m.Full, m.Limit = matches, peers, limit != "", limit
		m.Cores, m.CPU, m.Load, m.Seats = s.Cores, Percent(s.Measured), Percent(s.Load), s.Seats
	})
}

// limit returns the one that the node has reached, if any. The backlog comes first, as it alone refuses every new player.
func (l *Load) limit() protocol.Limit {
	l.mu.Lock()
	full, backlogged := l.ledger.Status().Full, l.backlogged
	l.mu.Unlock()
	switch {
	case backlogged:
		return protocol.LimitBacklog
	case l.host.Running() >= l.maxMatches:
		return protocol.LimitMatches
	case l.gateway.Len() >= l.maxPeers:
		return protocol.LimitPeers
	case full:
		return protocol.LimitCPU
	}
	return ""
}

// whyFull explains a node's limit.
func whyFull(m membership.Member) string {
	switch m.Limit {
	case protocol.LimitMatches:
		return fmt.Sprintf("node %s runs its limit of %d matches (--max-matches)", m.Name, m.Matches)
	case protocol.LimitPeers:
		return fmt.Sprintf("node %s has its limit of %d connections (--max-peers)", m.Name, m.Peers)
	case protocol.LimitBacklog:
		return fmt.Sprintf("node %s has over %d MiB waiting for its players", m.Name, actors.MaxBacklog>>21)
	case protocol.LimitCPU:
		return fmt.Sprintf("node %s has no CPU to spare beyond the %d players that it has or expects", m.Name, m.Seats)
	}
	return fmt.Sprintf("node %s is full", m.Name)
}

func (l *Load) refuse(limit protocol.Limit) *pb.Refusal {
	return protocol.RefuseFull(limit, whyFull(membership.Member{Name: l.name, Limit: limit, Matches: l.maxMatches, Peers: l.maxPeers, Seats: l.Status().Seats}))
}

// admitZone is asked by the host actor about any zone, once it has counted that.
func (l *Load) admitZone() *pb.Refusal {
	if !inService(l.cluster.Self()) {
		return protocol.Refuse(protocol.Unavailable, "the node is starting or draining")
	}
	if limit := l.limit(); limit.Fixed() {
		return l.refuse(limit)
	}
	if l.host.Len() > l.maxMatches {
		return protocol.RefuseFull(protocol.LimitMatches, fmt.Sprintf("node %s is starting the last of its %d matches (--max-matches)", l.name, l.maxMatches))
	}
	return nil
}

// seatsOf returns how many players a new match is expected to get. Many matches never get near the default
// max_players, and a world of many zones spreads its players, so those count only the players that they begin with.
func seatsOf(c *pb.Create) int {
	seats := max(int(c.Spec.MinPlayers), len(c.Players.GetMembers()), 1)
	if most := int(c.Spec.MaxPlayers); most != api.DefaultMaxPlayers && most <= protocol.MaxPlayers && c.Spec.Zone == "" {
		seats = max(seats, most)
	}
	return min(seats, protocol.MaxPlayers)
}

// AdmitMatch implements actors.Capacity.
func (l *Load) AdmitMatch(c *pb.Create) (refusal *pb.Refusal) {
	if limit := l.limit(); limit == protocol.LimitBacklog {
		return l.refuse(limit)
	}
	seats, peers := seatsOf(c), l.gateway.Len()
	l.with(func(now time.Duration, ledger *capacity.Ledger) {
		// A match is better refused than some of the players that it needs. One seat is only a guess, a rematch's players
		// have their connections, and an idle node takes any size.
		if taken := max(ledger.Status().Seats, peers); seats > 1 && c.Spec.Previous == 0 && taken > 0 && taken+seats > l.maxPeers {
			refusal = protocol.RefuseFull(protocol.LimitPeers, fmt.Sprintf("node %s has or expects %d of its %d connections (--max-peers), and this would add %d",
				l.name, taken, l.maxPeers, seats))
			return
		}
		refusal = ledger.AdmitMatch(now, protocol.KeyOf(c.Spec), actors.KindOf(c.Spec), seats, len(c.Players.GetMembers()) > 0)
	})
	return refusal
}

// AdmitPlayer implements actors.Capacity.
func (l *Load) AdmitPlayer(key string, seats int) (refusal *pb.Refusal) {
	here := false
	if limit := l.limit(); limit == protocol.LimitBacklog {
		refusal, here = l.refuse(limit), true
	} else {
		l.with(func(now time.Duration, ledger *capacity.Ledger) { refusal, here = ledger.AdmitPlayer(now, key, seats) })
	}
	if !here { // the player is to begin in another of the match's zones
		listing, _ := l.cluster.Find(key)
		for _, m := range l.cluster.Ready() {
			if m.Address() == listing.Owner {
				refusal = refusesPlayers(m)
			}
		}
	}
	if refusal.GetReason() == protocol.Full {
		l.env.Telemetry.Refusals.Inc(protocol.Full)
	}
	return refusal
}

// refusesPlayers says whether another node has no room for a new player. It names only one limit, so a setting that it
// has reached may hide that it is short of CPU too.
func refusesPlayers(m membership.Member) *pb.Refusal {
	if m.Limit.Fixed() && m.Load > Percent(capacity.NewUpTo) {
		m.Limit = protocol.LimitCPU
	}
	if !m.Full || m.Limit.Fixed() || m.Seats < capacity.FewSeats && m.Limit != protocol.LimitBacklog {
		return nil
	}
	return protocol.RefuseFull(m.Limit, whyFull(m))
}

// Report implements actors.Capacity.
func (l *Load) Report(u capacity.Usage) {
	l.with(func(now time.Duration, ledger *capacity.Ledger) { ledger.Report(now, u) })
}

// Release implements actors.Capacity.
func (l *Load) Release(key string) {
	l.with(func(_ time.Duration, ledger *capacity.Ledger) { ledger.Release(key) })
}

// admitPeer lets a player in who has a seat, however busy the node is. One who is coming back may pass --max-peers too.
func (l *Load) admitPeer(pass protocol.Pass, spare bool) *pb.Refusal {
	limit := l.limitFor(pass, spare)
	if limit == "" {
		return nil
	}
	l.env.Telemetry.Refusals.Inc(protocol.Full)
	return l.refuse(limit)
}

// limitFor returns the limit that keeps a new connection out, if any.
func (l *Load) limitFor(pass protocol.Pass, spare bool) protocol.Limit {
	spectator := pass.Seat == game.Nobody
	if l.gateway.Len() >= l.maxPeers && (spectator || !spare && !l.gateway.Has(pass)) {
		return protocol.LimitPeers
	} else if limit := l.limit(); spectator && limit == protocol.LimitBacklog {
		return limit
	} else if s := l.Status(); spectator && (s.Shedding || s.Full && !spare) {
		return protocol.LimitCPU
	}
	return ""
}

// betterElsewhere reports whether this node would refuse a connection, and another that its token lists would not.
func (l *Load) betterElsewhere(data [netcode.UserDataSize]byte, servers []netip.AddrPort) bool {
	pass, err := protocol.ParsePass(data)
	if err != nil || l.limitFor(pass, protocol.IsSpare(data)) == "" {
		return false
	}
	return slices.ContainsFunc(l.cluster.Candidates(), func(m membership.Member) bool {
		addr, _ := netip.ParseAddrPort(m.UDP) // or it is in no token
		room := !m.Full || pass.Seat != game.Nobody && m.Limit != protocol.LimitPeers
		return room && m.Name != l.name && slices.Contains(servers, addr)
	})
}
