package mailbox

import (
	"slices"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/internal/runtime/prefetch"
)

const (
	// describeEvery is how often an actor's working set is listed again, since its buffers move as they grow.
	describeEvery = 2 * time.Second
	// maxFetched is how many lines a batch fetches. Any more would push the first out of a core's own cache.
	maxFetched = 4096
)

// A Resident is an actor that can list the memory that it uses in every tick.
type Resident interface{ WorkingSet(*prefetch.Set) }

// workingSets is the memory of a batch's members, which is fetched all at once before their packets are delivered.
type workingSets struct {
	mu      sync.Mutex
	members []memberSet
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
		*own = set.Clone()
	}
}

func (w *workingSets) remove(m *Mailbox) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.members = slices.DeleteFunc(w.members, func(s memberSet) bool { return s.mailbox == m })
}

func (w *workingSets) fetch() {
	w.mu.Lock()
	defer w.mu.Unlock()
	room := maxFetched
	for i := range w.members {
		set := &w.members[i].set
		if room -= set.Lines(); room < 0 {
			return
		}
		set.Fetch()
	}
}
