package disk

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats-server/v2/server"
)

// metaGroup is the Raft group that holds the settings of a cluster's streams. NATS applies them at each start,
// over those in the streams' own folders.
const metaGroup = "_meta_"

// An assignment is what metaGroup knows of one stream.
type assignment map[string]json.RawMessage

func (a assignment) reconfigure(change func(*server.StreamConfig) bool) bool {
	var c server.StreamConfig
	if json.Unmarshal(a["stream"], &c) != nil || !change(&c) {
		return false
	}
	a["stream"], _ = json.Marshal(c) // it has just been read from JSON
	return true
}

// reassign changes the streams' settings in metaGroup's snapshot and log, which Scan has found intact.
func (l *Log) reassign(change func(*server.StreamConfig) bool) error {
	if l.snapshotFile != "" {
		if err := l.reassignSnapshot(change); err != nil {
			return err
		}
	}
	for _, n := range l.blocks {
		block, err := os.ReadFile(l.blockFile(n))
		if err != nil {
			return err
		}
		changed := reassignBlock(block, l.checker(n), change)
		if bytes.Equal(changed, block) {
			continue
		}
		// The index has the blocks' sizes. Without it NATS reads the blocks again.
		if err := Remove(filepath.Join(l.Dir, "msgs", "index.db")); err != nil {
			return err
		}
		if err := WriteFile(l.blockFile(n), changed); err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) reassignSnapshot(change func(*server.StreamConfig) bool) error {
	data, err := os.ReadFile(l.snapshotFile)
	state, _ := snapshotState(data, l.Name)
	if err != nil || len(state) == 0 {
		return err
	}
	var all []assignment
	plain, err := s2.Decode(nil, state)
	if err := errors.Join(err, json.Unmarshal(plain, &all)); err != nil {
		return &os.PathError{Op: "decode", Path: l.snapshotFile, Err: err}
	}
	changed := false
	for _, a := range all {
		changed = a.reconfigure(change) || changed
	}
	if !changed {
		return nil
	}
	plain, _ = json.Marshal(all) // it has just been read from JSON
	data = slices.Concat(data[:len(data)-len(state)-sumSize], s2.Encode(nil, plain))
	sum := newSum(l.Name)
	sum.Write(data)
	return WriteFile(l.snapshotFile, sum.Sum(data))
}

// reassignBlock leaves alone a write that was never finished, and all that it does not change.
func reassignBlock(block []byte, sum checker, change func(*server.StreamConfig) bool) (changed []byte) {
	at := 0
	for r, raw := range walk(block) {
		at += len(raw)
		b := splitBatch(r.data)
		for i, entry := range b.entries {
			for _, op := range []byte{assignStreamOp, updateStreamOp} {
				var a assignment
				if json.Unmarshal(operation(entry, op), &a) == nil && a.reconfigure(change) {
					body, _ := json.Marshal(a) // it has just been read from JSON
					b.entries[i] = append([]byte{normalEntry, op}, body...)
				}
			}
		}
		if data := b.bytes(); !bytes.Equal(data, r.data) && r.headers == nil && intact(raw, sum) > 0 {
			sum.Reset()
			sum.Write(raw[4:20])
			sum.Write(data)
			raw = sum.Sum(slices.Concat(raw[:headSize], data))
			binary.LittleEndian.PutUint32(raw, uint32(len(raw)))
		}
		changed = append(changed, raw...)
	}
	return append(changed, block[at:]...)
}

// What a change in a Raft log begins with: the type of a normal entry, and then an operation.
const (
	normalEntry    = 0
	assignStreamOp = 0
	purgeStreamOp  = 5
	updateStreamOp = 11
)

// walk yields a block's records with their bytes, as far as their lengths fit. It checks no checksum.
func walk(block []byte) iter.Seq2[record, []byte] {
	return func(yield func(record, []byte) bool) {
		for r, ok := split(block); ok && yield(r, block[:r.size]); r, ok = split(block) {
			block = block[r.size:]
		}
	}
}

// stamp returns a record's sequence, with its flags, and its time.
func stamp(raw []byte) (uint64, time.Time) {
	return binary.LittleEndian.Uint64(raw[4:]), time.Unix(0, int64(binary.LittleEndian.Uint64(raw[12:])))
}

// A batch is the data of a record in a Raft log. Each entry begins with its type.
//
//	leader (8) | term, commit, previous term, previous index (8 each) | count (2) | {length (4) | entry} | rest
type batch struct {
	head    []byte
	entries [][]byte
	rest    []byte
}

// splitBatch leaves in rest whatever does not have that shape, so that bytes returns the data as it was.
func splitBatch(data []byte) batch {
	const head = 42
	if len(data) < head {
		return batch{rest: data}
	}
	b := batch{head: data[:head], rest: data[head:]}
	for range binary.LittleEndian.Uint16(data[head-2:]) {
		if len(b.rest) < 4 || uint64(binary.LittleEndian.Uint32(b.rest)) > uint64(len(b.rest)-4) {
			break
		}
		end := 4 + int(binary.LittleEndian.Uint32(b.rest))
		b.entries, b.rest = append(b.entries, b.rest[4:end]), b.rest[end:]
	}
	return b
}

func (b batch) bytes() []byte {
	data := append([]byte{}, b.head...)
	for _, entry := range b.entries {
		data = append(binary.LittleEndian.AppendUint32(data, uint32(len(entry))), entry...)
	}
	return append(data, b.rest...)
}

// operation returns the body of an entry that is that operation, or nil.
func operation(entry []byte, op byte) []byte {
	if len(entry) > 2 && entry[0] == normalEntry && entry[1] == op {
		return entry[2:]
	}
	return nil
}
