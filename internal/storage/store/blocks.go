package store

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/tickmesh/tickmesh/internal/storage/store/disk"
)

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
	var sizes map[string]int64
	if data, err := os.ReadFile(filepath.Join(f.dir, blocksFile)); err != nil || json.Unmarshal(data, &sizes) != nil {
		sizes = nil
	}
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		if info, err := os.Stat(filepath.Join(f.dir, name)); err != nil || info.Size() < sizes[name] {
			return fmt.Errorf("%s is missing or cut short: it had %d bytes when the node stopped", name, sizes[name])
		}
	}
	return nil
}

// forgetBlocks survives a power cut once the manifest has been saved, which syncs the folder.
func (f *folder) forgetBlocks() error { return disk.Remove(filepath.Join(f.dir, blocksFile)) }
