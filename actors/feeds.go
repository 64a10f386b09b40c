package actors

import (
	"context"
	"slices"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	"github.com/tickmesh/tickmesh/internal/runtime/mailbox"
)

// A feedRegistry keeps one feed for each zone, for as long as any peer on this node needs it.
type feedRegistry struct {
	env *Env

	mu      sync.Mutex
	byKey   map[string]*feedEntry
	spawned uint64
}

type feedEntry struct {
	key, zone string
	pid       *actor.PID
	localZone *actor.PID // where the zone is, whenever it runs on this node
	users     int        // under the registry's lock
	unfollow  func()     // for the directory
}

func (r *feedRegistry) acquire(life context.Context, match, zone string) *feedEntry {
	key := protocol.ZoneKey(match, zone)
	r.mu.Lock()
	defer r.mu.Unlock()
	entry := r.byKey[key]
	if entry == nil {
		r.spawned++
		parent := r.env.supervisedBy(supervisor{log: r.env.Log, restart: true})
		entry = &feedEntry{key: key, zone: zone, localZone: zonePID(r.env.Self, key),
			pid: parent.SpawnPrefix(newFeed(life, r.env, key, zone, r.spawned), "feed")}
		entry.unfollow = r.env.Directory.Follow(key)
		r.byKey[key] = entry
	}
	entry.users++
	return entry
}

func (r *feedRegistry) release(entry *feedEntry) {
	r.mu.Lock()
	entry.users--
	last := entry.users == 0
	if last {
		delete(r.byKey, entry.key)
	}
	r.mu.Unlock()
	if last {
		entry.unfollow()
		r.env.System.Root.Stop(entry.pid)
	}
}

// tell sends a message to a zone's feed, if it has one.
func (r *feedRegistry) tell(key string, message any) {
	r.mu.Lock()
	entry := r.byKey[key]
	r.mu.Unlock()
	if entry != nil {
		r.env.System.Root.Send(entry.pid, message)
	}
}

func (r *feedRegistry) len() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.byKey)
}

// peerFeeds is the part of a peer that follows feeds: that of its player's zone, and then those of the zones next to it.
type peerFeeds struct {
	own       *feedEntry // the first that it follows
	following []*feedEntry
	zones     []string
	entities  bool // it has asked the feeds for them

	registry *feedRegistry
	life     context.Context
	mailbox  *mailbox.Mailbox
	match    string
	delayed  bool
}

// update brings the feeds in line with what the state machine needs.
func (f *peerFeeds) update(c actor.Context, machine *gateway.PlayerConn) {
	zones, changed := machine.Zones(f.zones[:0])
	if !changed {
		return
	}
	old, entities := f.following, machine.WantsWorld()
	f.zones, f.following = zones, nil
	for _, zone := range zones {
		var entry *feedEntry
		i := slices.IndexFunc(old, func(e *feedEntry) bool { return e.zone == zone })
		if i < 0 {
			entry = f.registry.acquire(f.life, f.match, zone)
		} else {
			entry = old[i]
			old = slices.Delete(old, i, i+1)
		}
		f.following = append(f.following, entry)
		if i < 0 || entities != f.entities {
			c.Send(entry.pid, follow{c.Self(), f.mailbox.Address(), entities, f.delayed})
		}
	}
	f.own, f.entities = f.following[0], entities
	f.mailbox.JoinBatch(f.own.key)
	f.leave(c, old)
}

// main returns the main zone's feed, which a peer of a match of many zones always follows.
func (f *peerFeeds) main() *feedEntry {
	return f.following[slices.IndexFunc(f.following, func(e *feedEntry) bool { return e.zone == "" })]
}

func (f *peerFeeds) followAgain(c actor.Context) {
	for _, entry := range f.following {
		c.Send(entry.pid, follow{c.Self(), f.mailbox.Address(), f.entities, f.delayed})
	}
}

func (f *peerFeeds) leave(c actor.Context, feeds []*feedEntry) {
	for _, entry := range feeds {
		c.Send(entry.pid, unfollow{c.Self()})
		f.registry.release(entry)
	}
}
