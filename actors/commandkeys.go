package actors

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

const (
	// pagesTimeout is how long a page may be missing before it counts as lost. A deposed leader that
	// has not noticed yet denies one for up to 10 s.
	pagesTimeout = 15 * time.Second
	// testTimeout is how long one zone may keep the others on its node from testing a command. A stack
	// overflow can take seconds.
	testTimeout = 5 * time.Second
)

// commandKeys is the part of a zone that does the I/O for backends' commands: it stores and reads the pages of their
// keys, in the background, and takes turns with other zones to test a command that may have crashed a node.
type commandKeys struct {
	env    *Env
	life   context.Context
	key    string
	master *master.Master
	writer *journalwriter.Writer

	writing bool
	testing bool
}

type (
	keyPageStored struct{ err error }
	keysRead      struct {
		keys *master.EarlierKeys
		err  error
	}
)

func (k *commandKeys) read(c actor.Context) {
	if keys := k.master.State.EarlierKeys(); keys != nil {
		k.env.background(k.life, c.Self(), func() any { return keysRead{keys, ReadKeys(k.life, k.env.Scheduler, k.env.Journal, k.key, keys)} })
	}
}

// merge ends a match that has lost keys, since it could no longer execute a command exactly once.
func (k *commandKeys) merge(m keysRead) {
	if m.err == nil {
		k.master.State.MergeKeys(m.keys)
	} else if k.life.Err() == nil {
		k.env.Log.Error("a match's journal cannot be followed, so the match ends", "match", k.key, "error", m.err)
		k.master.End(protocol.EndJournal, "its journal cannot be followed: "+m.err.Error())
	}
}

func (k *commandKeys) write(c actor.Context) {
	if k.writing {
		return
	}
	page := k.master.KeyPage()
	if page != nil {
		k.writing = true
		k.env.background(k.life, c.Self(), func() any { return keyPageStored{k.env.Journal.AddPage(k.life, k.writer.Zone(), page)} })
	}
}

// pageStored returns an error if the zone cannot go on.
func (k *commandKeys) pageStored(m keyPageStored) error {
	if m.err == nil {
		k.writing = false
		k.master.KeyPageStored()
	}
	return m.err
}

func (k *commandKeys) mayTest() bool {
	granted := k.env.testLease.take(k.life, k.env.Scheduler.Now())
	k.testing = k.testing || granted
	return granted
}

// releaseLease lets other zones test, once this one's test is over.
func (k *commandKeys) releaseLease() {
	if k.testing && !k.master.Testing() {
		k.testing = false
		k.env.testLease.release(k.life)
	}
}

// ReadKeys collects a zone's earlier keys from the store.
func ReadKeys(ctx context.Context, clock scheduler.Clock, store *journal.Store, key string, keys *master.EarlierKeys) error {
	for deadline := clock.Now() + pagesTimeout; ; {
		err := store.ReadPages(ctx, ZoneID(key), keys.Add)
		if err == nil && keys.Missing() != nil {
			err = fmt.Errorf("%w: %w", schema.ErrDamaged, keys.Missing())
		}
		if !errors.Is(err, schema.ErrDamaged) || clock.Now() >= deadline {
			return err
		}
		clock.Sleep(ctx, time.Second)
		if ctx.Err() != nil {
			return errors.Join(err, context.Cause(ctx))
		}
	}
}

// A testLease lets one zone of a node at a time test a command, so that a crash has one suspect. A zone is known by
// its context, so the lease ends with its holder.
type testLease struct {
	mu     sync.Mutex
	holder context.Context
	since  time.Duration
}

func (l *testLease) take(zone context.Context, now time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.holder != nil && l.holder != zone && l.holder.Err() == nil && now-l.since < testTimeout {
		return false
	}
	l.holder, l.since = zone, now
	return true
}

func (l *testLease) release(zone context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.holder == zone {
		l.holder = nil
	}
}
