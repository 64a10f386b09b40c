package actors

import (
	"slices"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
)

// A feedUse is a feed, for as long as any peer on this node needs its zone.
type feedUse struct {
	key, zone string
	pid       *actor.PID
	users     int
	inbox     inbox
	local     atomic.Pointer[zone] // the zone, if it has ticked on this node
	world     atomic.Bool          // some peer needs the entities
}

func (g *Gateway) acquire(match, zone string) *feedUse {
	key := protocol.ZoneKey(match, zone)
	g.mu.Lock()
	defer g.mu.Unlock()
	use := g.feeds[key]
	if use == nil {
		use = &feedUse{key: key, zone: zone}
		f := &feed{Env: g.Env, key: key, life: g.life, world: &use.world, frames: gateway.FrameDecoder{Zone: zone}}
		use.pid = g.root.SpawnPrefix(actor.PropsFromProducer(func() actor.Actor { return f }, g.inline("feed", new(mailbox))), "feed")
		g.feeds[key] = use
	}
	use.users++
	return use
}

func (g *Gateway) release(use *feedUse) {
	g.mu.Lock()
	use.users--
	last := use.users == 0
	if last {
		delete(g.feeds, use.key)
	}
	g.mu.Unlock()
	if last {
		g.root.Stop(use.pid)
	}
}

func (g *Gateway) use(key string) *feedUse {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.feeds[key]
}

// following is the feeds of one peer: that of its player's zone, and then those of the zones next to it.
type following struct {
	uses  []*feedUse
	zones []string
	world bool // it has asked the first for entities
}

// follow brings the feeds in line with what the state machine needs.
func (p *peer) follow(c actor.Context) {
	zones, changed := p.machine.Zones(p.zones[:0])
	if !changed {
		return
	}
	old, world := p.uses, p.machine.WantsWorld()
	p.zones, p.uses = zones, nil
	for _, zone := range zones {
		i := slices.IndexFunc(old, func(use *feedUse) bool { return use != nil && use.zone == zone })
		if i < 0 {
			p.uses = append(p.uses, p.acquire(p.pass.Match, zone))
		} else {
			p.uses, old[i] = append(p.uses, old[i]), nil
		}
		if i < 0 || world != p.world {
			c.Send(p.uses[len(p.uses)-1].pid, follow{p, world})
		}
	}
	p.world = world
	p.handle.inbox.Store(&p.uses[0].inbox)
	p.unfollow(c, old)
}

func (p *peer) unfollow(c actor.Context, feeds []*feedUse) {
	for _, use := range feeds {
		if use != nil {
			c.Send(use.pid, unfollow{p})
			p.release(use)
		}
	}
}
