package store

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/store/disk"
)

// A file that was cut short, or a folder that was restored from an older copy, has no bad byte. To notice it, a node
// notes how far each log has been synced. The note only ever lags behind the logs, so it needs no sync of its own.

const (
	positionsFile  = "positions.json"
	positionsEvery = 250 * time.Millisecond
)

// positions returns the last sequence of each journal stream on a lone node, and in a cluster the committed index of
// the Raft groups of the streams and the metadata. Lost key events are published again from the journals.
func (e *embedded) positions() map[string]uint64 {
	positions := map[string]uint64{}
	if e.cfg.Expect > 1 {
		for _, name := range []string{"", account} { // the first is the system account
			if status := e.server.Raftz(&server.RaftzOptions{AccountFilter: name}); status != nil {
				for _, groups := range *status {
					for group, info := range groups {
						if !strings.HasPrefix(group, "C-") { // consumers come and go
							positions[group] = min(info.Committed, info.PIndex)
						}
					}
				}
			}
		}
		return positions
	}
	info, err := e.server.Jsz(&server.JSzOptions{Account: account, Streams: true})
	if err != nil {
		return nil
	}
	for _, a := range info.AccountDetails {
		for _, s := range a.Streams {
			if s.Name != schema.EventStream {
				positions[s.Name] = s.State.LastSeq
			}
		}
	}
	return positions
}

// notePositions runs until ctx ends, and takes a last note then.
func (e *embedded) notePositions(ctx context.Context) {
	var noted map[string]uint64
	note := func() {
		now := e.positions()
		if len(now) == 0 || maps.Equal(now, noted) || e.fault() != nil || !e.stores() {
			return
		}
		path := filepath.Join(e.folder.dir, positionsFile)
		// On a disk that takes no writes the older note stays, and the store itself reports the cause.
		if os.WriteFile(path+".new", raw(now), 0o600) == nil && os.Rename(path+".new", path) == nil {
			noted = now
		}
	}
	every(ctx, positionsEvery, note)
	note()
}

// checkPositions names a log that ends before its noted position.
func (f *folder) checkPositions(logs []disk.Log) error {
	noted := f.readNote(positionsFile)
	for _, name := range slices.Sorted(maps.Keys(noted)) {
		var log disk.Log
		if i := slices.IndexFunc(logs, func(l disk.Log) bool { return l.Name == name }); i >= 0 {
			log = logs[i]
		} else if f.Layout != nil && (name != metaGroup || !f.Layout.Has(f.Name)) {
			continue // it may just have moved to another node, and NATS does not trust an empty replica
		}
		endsInGap := slices.ContainsFunc(log.Damaged, func(f disk.File) bool { return f.Gaps != nil && f.Gaps[len(f.Gaps)-1].After == log.Last })
		if log.Last < noted[name] && !endsInGap {
			return fmt.Errorf("%s is older than the rest of the store: it ends at record %d, and had reached %d", name, log.Last, noted[name])
		}
	}
	return nil
}

func (f *folder) forgetPositions() error { return disk.Remove(filepath.Join(f.dir, positionsFile)) }

// blocksFile lists the streams' full blocks with their sizes, which shows an incomplete copy of the folder. It exists
// only between a clean stop and the next start, because a running NATS shrinks and removes blocks without notice.
const blocksFile = "blocks.json"

// noteBlocks leaves out each stream's newest block, which positionsFile covers.
func (f *folder) noteBlocks() error {
	sizes := map[string]int64{}
	root := os.DirFS(f.dir)
	streams, _ := fs.Glob(root, jetStreamDir+"/*/streams/[^.]*/msgs") // the pattern is well formed
	for _, dir := range streams {
		numbers, err := disk.Blocks(filepath.Join(f.dir, dir))
		if err != nil {
			return err
		}
		for _, n := range numbers[:max(len(numbers)-1, 0)] {
			name := fmt.Sprintf("%s/%d.blk", dir, n)
			info, err := fs.Stat(root, name)
			if err != nil {
				return err
			}
			sizes[name] = info.Size()
		}
	}
	if len(sizes) == 0 {
		return nil
	}
	return disk.WriteFile(filepath.Join(f.dir, blocksFile), raw(sizes))
}

// checkBlocks names a block that has gone or shrunk since a clean stop.
func (f *folder) checkBlocks() error {
	sizes := f.readNote(blocksFile)
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		if info, err := os.Stat(filepath.Join(f.dir, name)); err != nil || uint64(info.Size()) < sizes[name] {
			return fmt.Errorf("%s is missing or cut short: it had %d bytes when the node stopped", name, sizes[name])
		}
	}
	return nil
}

// forgetBlocks survives a power cut once the manifest has been saved, which syncs the folder.
func (f *folder) forgetBlocks() error { return disk.Remove(filepath.Join(f.dir, blocksFile)) }

// readNote returns nil for a note that is missing, or that a power cut has left unreadable.
func (f *folder) readNote(file string) (note map[string]uint64) {
	if data, err := os.ReadFile(filepath.Join(f.dir, file)); err != nil || json.Unmarshal(data, &note) != nil {
		return nil
	}
	return note
}
