package disk

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// A file that is gone, or cut at the end of a record, has no bad byte. NATS takes the records for deleted, and as a
// leader has the other replicas delete them too. It also removes files itself, so a stream's missing records count
// only if its Raft group's snapshot has them, and no purge since then explains them.

// A hole is a run of sequences that no file has, before one that a file does have.
type hole struct {
	from, to uint64    // to is excluded
	after    time.Time // of the record before it, if there is one
}

// A purge is one in a Raft log. It took records of a subject, or of all, that are before a sequence.
type purge struct {
	index, before uint64
	subject       string
}

// survey notes the holes before and in a block, and the purges in a Raft log's.
func (l *Log) survey(block []byte) {
	for r, raw := range walk(block) {
		seq, at := stamp(raw)
		if seq&deletedFlag != 0 || seq&^erasedFlag > l.Last { // a tombstone, or a write that was never finished
			continue
		}
		seq &^= erasedFlag
		if seq > l.surveyed+1 {
			l.holes = append(l.holes, hole{l.surveyed + 1, seq, l.surveyedAt})
		}
		if seq > l.surveyed {
			l.surveyed, l.surveyedAt = seq, at
		}
		if !l.raft {
			continue
		}
		for _, entry := range splitBatch(r.data).entries {
			var p struct {
				LastSeq uint64                         `json:"last_seq"`
				Request server.JSApiStreamPurgeRequest `json:"request"`
			}
			if body := operation(entry, purgeStreamOp); body != nil && json.Unmarshal(body, &p) == nil {
				if p.Request.Sequence == 0 {
					p.Request.Sequence = p.LastSeq + 1
				}
				l.purges = append(l.purges, purge{seq, p.Request.Sequence, p.Request.Subject})
			}
		}
	}
}

// Deletions tells what may have left a stream without a trace in its files.
type Deletions struct {
	// Expired is the time before which a stream's records may have been deleted by NATS, for their age or their bytes.
	Expired func(server.StreamConfig) time.Time
	// InARow is the most records that a purge of a subject takes from one run of deleted ones, or 0 for any number.
	InARow func(subject string) int
}

// Missing names records that a replica should have, and that are in none of its files.
func Missing(streams, groups []Log, d Deletions) error {
	for _, group := range groups {
		if strings.HasPrefix(group.Name, "C-") { // a consumer's, which NATS may have been deleting
			continue
		}
		for _, h := range group.holes {
			if from := max(h.from, group.snapshot+1); from < h.to {
				return fmt.Errorf("%s lacks the records %d to %d", group.Dir, from, h.to-1)
			}
		}
		for _, s := range streams {
			if s.Name != group.replicates {
				continue
			}
			expired := d.Expired(s.settings.StreamConfig)
			for _, h := range s.holes {
				if h.from == 1 {
					h.after = s.settings.Created
				}
				if h.after.After(expired) && group.stillHas(h, d) {
					return fmt.Errorf("%s lacks records between %d and %d", s.Dir, h.from, h.to-1)
				}
			}
		}
	}
	return nil
}

// stillHas reports whether a Raft group's stream has records in a hole. It passes over those after the snapshot,
// which NATS writes again from the log.
func (l *Log) stillHas(h hole, d Deletions) bool {
	from, to, purged := max(h.from, l.stream.FirstSeq), min(h.to, l.stream.LastSeq+1), 0
	for _, p := range l.purges {
		if p.index <= l.snapshot || p.before <= h.from {
			continue
		}
		if n := d.InARow(p.subject); n > 0 {
			purged += n
		} else {
			from = max(from, p.before)
		}
	}
	if from >= to {
		return false
	}
	had := to - from
	for _, deleted := range l.stream.Deleted {
		switch first, last, n := deleted.State(); {
		case last < from || first >= to:
		case n == last-first+1:
			had -= min(last+1, to) - max(first, from)
		default:
			deleted.Range(func(seq uint64) bool {
				if seq >= from && seq < to {
					had--
				}
				return seq < to
			})
		}
	}
	return had > uint64(purged)
}
