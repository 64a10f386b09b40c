// Package disk checks a JetStream folder before NATS opens it. NATS itself cuts a file off at the first bad
// record, and leaves out a stream whose settings are damaged, and only logs either.
package disk

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// Log is the folder of a stream, or of a Raft group that replicates a stream, a consumer or the metadata.
type Log struct {
	Name string
	Dir  string
	// Last is the highest sequence, or Raft index, that its files tell of.
	Last    uint64
	Damaged []File

	settings   server.FileStreamInfo
	blocks     []int
	holes      []hole
	surveyed   uint64 // the highest sequence that has a record
	surveyedAt time.Time

	// Of a Raft group.
	raft         bool
	snapshotFile string
	snapshot     uint64                       // its index
	replicates   string                       // the group's stream
	stream       server.StreamReplicatedState // that stream in the snapshot
	purges       []purge
}

// File is a file with bad bytes. Only one that holds records has gaps.
type File struct {
	Path string
	Gaps []Gap
}

// Scan reads all the streams and Raft groups under a server's "jetstream" folder, which need not exist.
func Scan(root string) (streams, groups []Log, err error) {
	if groups, err = scanAll(root, "*/_js_/*", true); err != nil {
		return nil, nil, err
	}
	if streams, err = scanAll(root, "*/streams/*", false); err != nil {
		return nil, nil, err
	}
	// A replicated stream's records are synced in its Raft log. Its own files may have holes after a power cut,
	// and NATS writes all that follows the group's snapshot into them again.
	for _, group := range groups {
		if i := slices.IndexFunc(streams, func(s Log) bool { return s.Name == group.replicates }); i >= 0 {
			streams[i].Damaged = slices.DeleteFunc(streams[i].Damaged, func(f File) bool { return f.Gaps != nil && f.Gaps[0].After >= group.stream.LastSeq })
		}
	}
	return streams, groups, nil
}

func scanAll(root, pattern string, raft bool) (logs []Log, err error) {
	names, _ := fs.Glob(os.DirFS(root), pattern) // the pattern is well formed
	for _, name := range names {
		l := Log{Name: filepath.Base(name), Dir: filepath.Join(root, name), raft: raft}
		if strings.HasPrefix(l.Name, ".") { // NATS was deleting it
			continue
		}
		scanRest := l.scanSettings
		if raft {
			scanRest = l.scanSnapshots
		}
		if err := errors.Join(l.scanBlocks(), scanRest()); err != nil {
			return nil, err
		}
		logs = append(logs, l)
	}
	return logs, nil
}

// list returns the names in a folder, which need not exist.
func list(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names, err
}

// Blocks returns the numbers of the block files in a folder, in order.
func Blocks(dir string) (numbers []int, err error) {
	names, err := list(dir)
	for _, name := range names {
		stem, isBlock := strings.CutSuffix(name, ".blk")
		if n, err := strconv.Atoi(stem); isBlock && err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

func (l *Log) scanBlocks() (err error) {
	if l.blocks, err = Blocks(filepath.Join(l.Dir, "msgs")); err != nil {
		return err
	}
	for i, n := range l.blocks {
		f := File{Path: l.blockFile(n)}
		block, err := os.ReadFile(f.Path)
		if err != nil {
			return err
		}
		f.Gaps, l.Last = scanBlock(block, l.checker(n), l.Last, i == len(l.blocks)-1)
		if f.Gaps != nil {
			l.Damaged = append(l.Damaged, f)
			block = without(block, f.Gaps)
		}
		l.survey(block)
	}
	return nil
}

func (l *Log) blockFile(n int) string { return filepath.Join(l.Dir, "msgs", fmt.Sprintf("%d.blk", n)) }

func (l *Log) checker(n int) checker { return checker{newSum(fmt.Sprintf("%s-%d", l.Name, n)), l.raft} }

func (l *Log) settingsFile() string { return filepath.Join(l.Dir, server.JetStreamMetaFile) }
func (l *Log) sumFile() string      { return filepath.Join(l.Dir, server.JetStreamMetaFileSum) }

func (l *Log) sumOf(settings []byte) []byte {
	sum := newSum(l.Name)
	sum.Write(settings)
	return hex.AppendEncode(nil, sum.Sum(nil))
}

// scanSettings passes over a stream whose settings are yet to be written.
func (l *Log) scanSettings() error {
	settings, err := os.ReadFile(l.settingsFile())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	_ = json.Unmarshal(settings, &l.settings) // the checksum says whether they are damaged
	sum, sumErr := os.ReadFile(l.sumFile())
	if errors.Is(sumErr, fs.ErrNotExist) {
		sumErr = nil
	}
	if !bytes.Equal(sum, l.sumOf(settings)) {
		l.Damaged = append(l.Damaged, File{Path: l.settingsFile()})
	}
	return cmp.Or(err, sumErr)
}

// scanSnapshots reads a Raft group's latest snapshot.
func (l *Log) scanSnapshots() error {
	var settings server.FileStreamInfo
	data, _ := os.ReadFile(l.settingsFile()) // NATS does without it, and without it nothing is excused
	if json.Unmarshal(data, &settings) == nil && settings.Metadata["type"] == "stream" {
		l.replicates = settings.Metadata["stream"]
	}
	names, err := list(filepath.Join(l.Dir, "snapshots"))
	if err != nil {
		return err
	}
	latest, highest := "", uint64(0)
	for _, name := range names {
		var term, index uint64
		_, err := fmt.Sscanf(name, "snap.%d.%d", &term, &index)
		if err == nil && name == fmt.Sprintf("snap.%d.%d", term, index) && index > highest {
			latest, highest = filepath.Join(l.Dir, "snapshots", name), index
		}
	}
	if latest == "" {
		return nil
	}
	if data, err = os.ReadFile(latest); err != nil {
		return err
	}
	l.Last, l.snapshot, l.snapshotFile = max(l.Last, highest), highest, latest
	state, ok := snapshotState(data, l.Name)
	if !ok {
		l.Damaged = append(l.Damaged, File{Path: latest})
	}
	if stream, err := server.DecodeStreamState(state); err == nil {
		l.stream = *stream
	} else {
		l.replicates = ""
	}
	return nil
}

// snapshotState checks a snapshot: term (8) | index (8) | peers' length (4) | peers | state | checksum (8).
func snapshotState(b []byte, group string) (state []byte, ok bool) {
	const head = 20
	if len(b) < head+sumSize {
		return nil, false
	}
	body, sum := b[:len(b)-sumSize], newSum(group)
	sum.Write(body)
	peers := uint64(binary.LittleEndian.Uint32(b[16:]))
	if !bytes.Equal(sum.Sum(nil), b[len(body):]) || peers > uint64(len(body)-head) {
		return nil, false
	}
	return body[head+peers:], true
}
