package store

import (
	"context"
	"encoding/json"
	"fmt"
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
		if len(now) == 0 || maps.Equal(now, noted) || e.fault() != nil {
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

// checkPositions names a log that ends before its noted position. A power cut may have left no readable note.
func (f *folder) checkPositions(logs []disk.Log) error {
	var noted map[string]uint64
	if data, err := os.ReadFile(filepath.Join(f.dir, positionsFile)); err != nil || json.Unmarshal(data, &noted) != nil {
		noted = nil
	}
	for _, name := range slices.Sorted(maps.Keys(noted)) {
		var log disk.Log
		if i := slices.IndexFunc(logs, func(l disk.Log) bool { return l.Name == name }); i >= 0 {
			log = logs[i]
		}
		endsInGap := slices.ContainsFunc(log.Damaged, func(f disk.File) bool { return f.Gaps != nil && f.Gaps[len(f.Gaps)-1].After == log.Last })
		if log.Last < noted[name] && !endsInGap {
			return fmt.Errorf("%s is older than the rest of the store: it ends at record %d, and had reached %d", name, log.Last, noted[name])
		}
	}
	return nil
}

func (f *folder) forgetPositions() error { return disk.Remove(filepath.Join(f.dir, positionsFile)) }
