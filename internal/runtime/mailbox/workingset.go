package mailbox

import (
	"slices"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/internal/runtime/prefetch"
)

// describeEvery is how often an actor's working set is listed again, since its buffers move as they grow.
const describeEvery = 2 * time.Second

// A Resident is an actor that can list the memory that it uses in every tick.
type Resident interface{ WorkingSet(*prefetch.Set) }

// workingSets is the memory of a batch's members, which is fetched all at once before their packets are delivered.
type workingSets struct {
	mu      sync.Mutex
	members []memberSet
	all     prefetch.Set
	changed bool
}

type memberSet struct {
	mailbox *Mailbox
	set     prefetch.Set
}

var sets = sync.Pool{New: func() any { return new(prefetch.Set) }}

// Describe tells the mailbox's batch of the actor's working set, if that is due. Only the mailbox's own actor calls it.
func (m *Mailbox) Describe(now time.Duration, r Resident) {
	b := m.batch.Load()
	if b == nil || now < m.describeAt {
		return
	}
	m.describeAt = now + describeEvery
	set := sets.Get().(*prefetch.Set)
	defer sets.Put(set)
	set.Reset()
	set.AddShallow(m)
	set.AddShallow(m.invoker)
	set.AddShallow(m.props)
	r.WorkingSet(set)
	b.memory.put(m, set)
}

func (w *workingSets) put(m *Mailbox, set *prefetch.Set) {
	w.mu.Lock()
	defer w.mu.Unlock()
	i := slices.IndexFunc(w.members, func(s memberSet) bool { return s.mailbox == m })
	if i < 0 {
		i, w.members = len(w.members), append(w.members, memberSet{mailbox: m})
	}
	if own := &w.members[i].set; !own.Equal(set) {
		own.Reset()
		own.Merge(set)
		w.changed = true
	}
}

func (w *workingSets) remove(m *Mailbox) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.members, w.changed = slices.DeleteFunc(w.members, func(s memberSet) bool { return s.mailbox == m }), true
}

func (w *workingSets) fetch() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.changed {
		w.all.Reset()
		for i := range w.members {
			w.all.Merge(&w.members[i].set)
		}
		w.changed = false
	}
	w.all.Fetch()
}
