package actors

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
)

const (
	// pagesPatience is how long a page may be missing before it counts as lost. A deposed leader that
	// has not noticed yet denies one for up to 10 s.
	pagesPatience = 15 * time.Second
	// testPatience is how long one zone may keep the others on its node from testing a command. A stack
	// overflow can take seconds.
	testPatience = 5 * time.Second
)

// commands is the part of a zone that does the I/O for backends' commands: it stores and reads the pages of
// their keys, beside the actor, and takes turns with other zones to test one that is suspect.
type commands struct {
	paging  bool
	tests   *testTurn
	testing bool
}

type (
	pageStored struct{ err error }
	keysRead   struct {
		keys *master.EarlierKeys
		err  error
	}
)

func (z *zone) readKeys() {
	if keys := z.master.EarlierKeys(); keys != nil {
		go func() { z.tell(keysRead{keys, ReadKeys(z.life, z.Journal, z.key, keys)}) }()
	}
}

// keysRead ends a match that has lost keys, since it could no longer execute a command exactly once.
func (z *zone) keysRead(m keysRead) {
	if m.err == nil {
		z.master.Recall(m.keys)
	} else if z.life.Err() == nil {
		z.Log.Error("a match's journal cannot be followed, so the match ends", "match", z.key, "error", m.err)
		z.master.End(protocol.EndJournal, "its journal cannot be followed: "+m.err.Error())
	}
}

func (z *zone) storeKeys() {
	if z.paging {
		return
	}
	if page := z.master.KeyPage(); page != nil {
		z.paging = true
		go func() { z.tell(pageStored{z.Journal.AddPage(z.life, ZoneID(z.key), page)}) }()
	}
}

func (z *zone) pageStored(c actor.Context, m pageStored) {
	if m.err != nil {
		z.lost(c, m.err)
		return
	}
	z.paging = false
	z.master.KeyPageStored()
}

// ReadKeys collects a zone's earlier keys from the store.
func ReadKeys(ctx context.Context, store *journal.Store, key string, keys *master.EarlierKeys) error {
	missing := func(err error) bool { return errors.Is(err, journal.ErrDamaged) }
	return retry.Policy{Every: time.Second, For: pagesPatience, If: missing}.Do(ctx, func() error {
		if err := store.ReadPages(ctx, ZoneID(key), keys.Add); err != nil {
			return err
		}
		if err := keys.Missing(); err != nil {
			return fmt.Errorf("%w: %w", journal.ErrDamaged, err)
		}
		return nil
	})
}

// A testTurn lets one zone of a node at a time test a command, so that a death has one suspect.
type testTurn struct {
	mu     sync.Mutex
	holder *zone
	since  time.Duration
}

func (z *zone) takeTest() bool {
	t, now := z.tests, z.Pulse.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.holder != nil && t.holder != z && t.holder.life.Err() == nil && now-t.since < testPatience {
		return false
	}
	t.holder, t.since, z.testing = z, now, true
	return true
}

// yieldTest gives the turn up once the zone's test is over.
func (z *zone) yieldTest() {
	if !z.testing || z.master.Testing() {
		return
	}
	z.tests.mu.Lock()
	defer z.tests.mu.Unlock()
	if z.testing = false; z.tests.holder == z {
		z.tests.holder = nil
	}
}
