package store

import (
	"errors"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/sim/clock"
	"github.com/tickmesh/tickmesh/internal/sim/network"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

var errInFlight = errors.New("another write to the subject is in flight")

// A stream has one log, since Raft lets replicas differ only in how much of it they have.
type stream struct {
	*Store
	name     string
	log      []entry
	index    subjectIndex
	synced   int      // entries; the rest are only in the leader's memory, or on their way to a follower
	leader   *replica // nil after its crash
	copies   [Replicas]replicaCopy
	syncing  bool
	electing bool
}

type entry struct {
	streams.Message
	syncedAt time.Duration
	sent     bool // to a follower, if it is not synced
	purged   bool
	ack      func(seq uint64) // nil once its leader has gone
}

// A replicaCopy is how one replica stands to a stream.
type replicaCopy struct {
	has          int // entries, while it is behind
	behindUntil  time.Duration
	deposedUntil time.Duration // it takes itself for the leader, unless it catches up first
}

// seenBy returns the entries that a replica has applied.
func (st *stream) seenBy(r *replica) []entry {
	now, n := st.agenda.Now(), st.synced
	if c := st.copies[r.index]; now < c.behindUntil {
		return st.log[:c.has]
	}
	for r != st.leader && n > 0 && st.log[n-1].syncedAt > now-followerLag {
		n--
	}
	return st.log[:n]
}

// claimsToLead is true of the leader, and of one that has yet to learn of its successor.
func (st *stream) claimsToLead(r *replica) bool {
	c := st.copies[r.index]
	return r == st.leader || st.agenda.Now() < min(c.deposedUntil, c.behindUntil)
}

func (st *stream) review() {
	for _, r := range st.replicas {
		c := &st.copies[r.index]
		follows := r == st.leader || st.leader != nil && st.joined(r, st.leader)
		if !follows {
			c.has, c.behindUntil = len(st.seenBy(r)), clock.Forever
		} else if c.behindUntil == clock.Forever {
			c.behindUntil = st.agenda.Now() + st.agenda.Between(0, maxCatchUp)
		}
	}
	if st.hasQuorum(st.leader) {
		st.syncSoon()
	} else if !st.electing {
		st.electing = true
		st.agenda.After(st.electionTime(), func() {
			st.electing = false
			if !st.hasQuorum(st.leader) {
				st.elect(nil)
			}
		})
	}
}

func (st *stream) electionTime() time.Duration {
	if st.agenda.Chance(0.1) {
		return st.agenda.Between(maxElection, slowElection)
	}
	return st.agenda.Between(minElection, maxElection)
}

// elect makes a leader of any replica but one, if any has a majority. If none has, the next review tries again.
func (st *stream) elect(except *replica) {
	candidates := slices.DeleteFunc(slices.Clone(st.replicas), func(r *replica) bool { return r == except || !st.hasQuorum(r) })
	if len(candidates) == 0 {
		return
	}
	if old := st.leader; old != nil && old != except {
		st.copies[old.index] = replicaCopy{st.synced, clock.Forever, st.agenda.Now() + deposedFor}
	}
	st.loseLeader()
	st.leader = candidates[st.agenda.Rand().IntN(len(candidates))]
	st.copies[st.leader.index] = replicaCopy{}
	st.Note("host %d leads %s", st.leader.host, st.name)
	st.review()
}

// loseLeader loses the unsynced writes, but for some that a follower has. Those are stored later, and never acknowledged.
func (st *stream) loseLeader() {
	unsynced, sent := len(st.log)-st.synced, 0
	for sent < unsynced && st.log[st.synced+sent].sent {
		sent++
	}
	kept := st.agenda.Rand().IntN(sent + 1)
	if kept < unsynced {
		st.Note("%s loses %d unsynced writes", st.name, unsynced-kept)
	}
	st.log, st.leader = st.log[:st.synced+kept], nil
	for i := range st.log[st.synced:] {
		st.log[st.synced+i].ack = nil
	}
}

// write is a replica's part in an append. It may never answer.
func (st *stream) write(r *replica, w streams.Write, answer func(uint64, error)) {
	log := st.log
	if r != st.leader {
		log = st.seenBy(r)
	}
	last := uint64(0)
	if w.LastOf != "" {
		last = st.last(log, w.LastOf).Seq
	}
	switch {
	case w.LastOf != "" && last > uint64(st.synced):
		answer(0, errInFlight)
	case w.LastOf != "" && last != w.LastSeq:
		answer(0, streams.ErrConflict)
	case r == st.leader:
		m := streams.Message{Seq: uint64(len(st.log) + 1), Subject: w.Subject, Time: clock.Epoch.Add(st.agenda.Now()), Header: w.Header, Data: w.Data}
		sent := slices.ContainsFunc(st.replicas, func(o *replica) bool { return o != r && !o.process.Dead() && st.network.Open(r.host, o.host) })
		if st.index == nil {
			st.index = subjectIndex{}
		}
		st.index.add(m.Subject, len(st.log))
		st.log = append(st.log, entry{Message: m, sent: sent, ack: func(seq uint64) { answer(seq, nil) }})
		st.syncSoon()
	}
}

func (st *stream) syncSoon() {
	if !st.syncing && st.synced < len(st.log) {
		st.syncing = true
		st.agenda.After(usualSync, st.sync)
	}
}

func (st *stream) sync() {
	if st.agenda.Now() < st.diskBusy {
		st.agenda.At(st.diskBusy, st.sync)
		return
	}
	st.syncing = false
	for st.synced < len(st.log) && st.hasQuorum(st.leader) {
		e := &st.log[st.synced]
		ack := e.ack
		e.syncedAt, e.ack = st.agenda.Now(), nil
		st.synced++
		st.OnSync(st.name, e.Message)
		if ack != nil {
			ack(e.Seq)
		}
	}
}

func (e *entry) matches(filter string) bool { return !e.purged && network.Matches(filter, e.Subject) }

// from returns a log from a sequence number on.
func from(log []entry, seq uint64) []entry { return log[min(max(seq, 1)-1, uint64(len(log))):] }

func (st *stream) find(log []entry, q streams.Query) streams.Message {
	switch {
	case q.LastFor != "":
		return st.last(log, q.LastFor).Message
	case q.NextFor != "":
		for e := range st.matching(log, q.NextFor, q.Seq) {
			if !e.Time.Before(q.Since) {
				return e.Message
			}
		}
	case q.Seq > 0 && q.Seq <= uint64(len(log)) && !log[q.Seq-1].purged:
		return log[q.Seq-1].Message
	}
	return streams.Message{}
}
