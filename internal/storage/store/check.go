package store

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/store/disk"
)

// damagedDir is where damaged files are set aside, in the data folder.
const damagedDir = "damaged"

// check reads the whole data folder before NATS opens it, so that nothing is lost without a word.
func (e *embedded) check(ctx context.Context) error {
	switch f := e.folder; {
	case f.carries():
		streams, err := f.checkSingle()
		return cmp.Or(err, liftAgeLimits(streams))
	case f.Layout != nil && !f.Layout.Holds(f.Name):
		return f.dropReplicas()
	}
	streams, groups, err := disk.Scan(filepath.Join(e.folder.dir, jetStreamDir))
	if err != nil {
		return err
	}
	if e.cfg.Expect == 1 {
		if err := e.repair(streams); err != nil {
			return err
		}
	} else if fault := e.replicaFault(streams, groups); fault != nil {
		return e.discardReplica(ctx, fault)
	}
	return liftAgeLimits(slices.Concat(streams, groups))
}

func liftAgeLimits(logs []disk.Log) error {
	for _, l := range logs {
		if err := l.Reconfigure(func(c *server.StreamConfig) bool { return journal.LiftAgeLimit(&c.MaxAge, c.Metadata) }); err != nil {
			return err
		}
	}
	return nil
}

// repair takes the bad bytes out of a lone node's streams, which have no other copy. The manifest remembers what
// was lost until the matches that it belonged to have been ended.
func (e *embedded) repair(streams []disk.Log) error {
	if err := e.folder.checkPositions(streams); err != nil {
		return fmt.Errorf("%w; restore its newer folder, or delete %s to go on without the missing records", err, positionsFile)
	}
	if err := e.folder.checkBlocks(); err != nil {
		return fmt.Errorf("%w; restore it, or delete %s to go on without its records", err, blocksFile)
	}
	if err := e.folder.forgetBlocks(); err != nil { // a repair shrinks them
		return err
	}
	for _, s := range streams {
		for _, f := range s.Damaged {
			dir, err := e.folder.asideDir()
			if err != nil {
				return err
			}
			aside := filepath.Join(dir, s.Name+"-"+filepath.Base(f.Path))
			for _, gap := range f.Gaps {
				e.folder.Lost = append(e.folder.Lost, journal.NewLoss(s.Name, gap.After, gap.Subject, gap.Data))
			}
			if err := e.folder.save(); err != nil {
				return err
			}
			if err := e.folder.forgetPositions(); err != nil {
				return err
			}
			if err := f.Repair(aside); err != nil {
				return err
			}
			e.cfg.Log.Error("a file of the store is damaged; it has been set aside, and the store goes on with its intact records",
				"file", f.Path, "copy", aside)
		}
	}
	return nil
}

// replicaFault says why this node's replica cannot be trusted, or nil.
func (e *embedded) replicaFault(streams, groups []disk.Log) error {
	for _, l := range slices.Concat(streams, groups) {
		if len(l.Damaged) > 0 {
			return fmt.Errorf("%s is damaged", l.Damaged[0].Path)
		}
	}
	if err := cmp.Or(e.folder.checkPositions(groups), e.folder.checkBlocks()); err != nil {
		return err
	}
	return disk.Missing(streams, groups, disk.Deletions{Expired: expired, InARow: journal.PurgedInARow})
}

// expired allows for the streams of 0.1.0, from which NATS may have deleted records since their last snapshot.
func expired(c server.StreamConfig) time.Time {
	if c.Discard == server.DiscardOld {
		return time.Now()
	}
	return time.Now().Add(-journal.Retention(c.MaxAge, c.Metadata))
}

// discardReplica sets this node's replica aside, and the others then fill an empty one. One that has lost records
// could win an election with the vote of a node that is behind, and overwrite the third; NATS counts the vote of an
// empty one only when all three have voted. That needs two intact replicas, so nothing moves before both are in service.
func (e *embedded) discardReplica(ctx context.Context, fault error) error {
	e.cluster.Update(func(m *membership.Member) { m.Empty, m.Needs = slices.Contains(m.Stores, m.Name), nil })
	partners := e.folder.layout().Partners(e.cfg.Name)
	serving := func() (n int) {
		for _, m := range e.cluster.Gossiped() {
			if m.Status == membership.Ready && slices.Contains(partners, m.Name) && !e.foreign(m) {
				n++
			}
		}
		return n
	}
	for warnAt := time.Now().Add(2 * time.Second); serving() < len(partners) && e.folder.Growing == ""; {
		if err := e.checkStores(); err != nil {
			return err
		}
		if time.Now().After(warnAt) {
			warnAt = time.Now().Add(time.Minute)
			e.cfg.Log.Error("this node's replica is damaged, and waits until both other store nodes are ready; see docs/concepts/storage.md",
				"cause", fault, "nodes", partners)
		}
		if !retry.Sleep(ctx, 50*time.Millisecond) {
			return fmt.Errorf("%w, and the other store nodes are not both ready: %w", fault, ctx.Err())
		}
	}
	dir, err := e.folder.asideDir()
	if err != nil {
		return err
	}
	from, aside := filepath.Join(e.folder.dir, jetStreamDir), filepath.Join(dir, jetStreamDir)
	if err := os.MkdirAll(from, 0o700); err != nil { // its absence may be the fault
		return err
	}
	if err := disk.Rename(from, aside); err != nil {
		return err
	}
	e.cfg.Log.Error("this node's replica is damaged; it has been set aside, and is copied again from the other nodes", "cause", fault, "copy", aside)
	e.folder.Empty = slices.Contains(e.folder.Stores, e.cfg.Name)
	return e.folder.forgetPositions()
}

// asideDir makes a folder for damaged files, named by the time.
func (f *folder) asideDir() (string, error) {
	dir := filepath.Join(f.dir, damagedDir, time.Now().UTC().Format("20060102T150405.000Z"))
	return dir, os.MkdirAll(dir, 0o700)
}

// Lost returns the records that were taken out of damaged files, until Acknowledge is called.
func (s *Store) Lost() []journal.Loss {
	if s.embedded == nil {
		return nil
	}
	return s.embedded.folder.Lost
}

// Acknowledge forgets what Lost has returned.
func (s *Store) Acknowledge() error {
	if len(s.Lost()) == 0 {
		return nil
	}
	return s.embedded.folder.update(func(m *manifest) { m.Lost = nil })
}
