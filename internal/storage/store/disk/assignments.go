package disk

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"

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
