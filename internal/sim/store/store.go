// Package store simulates JetStream: streams on three replicas, each with a leader. A write counts once a majority has
// synced it. Requests time out whether or not they were applied, elections take time and lose unsynced writes,
// followers lag, and a leader that has been deposed goes on answering for a while.
package store

import (
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/sim/clock"
	"github.com/tickmesh/tickmesh/internal/sim/network"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// Replicas is how many copies each stream has.
const Replicas = 3

const (
	usualSync = 3 * time.Millisecond
	// followerLag is how long after the leader a follower applies a write.
	followerLag = time.Millisecond
	// An election is mostly over within a second, but one in ten is left to NATS's own timers.
	minElection, maxElection, slowElection = 300 * time.Millisecond, time.Second, 6 * time.Second
	// maxCatchUp is how long a follower that is back may stay behind.
	maxCatchUp = 1500 * time.Millisecond
	// deposedFor is how long a leader that is cut off takes to notice.
	deposedFor = 10 * time.Second
)

// Store is a JetStream cluster.
type Store struct {
	// Loss is the share of requests, and of answers, that are lost.
	Loss float64
	// OnSync is told of each message when a majority has synced it, and before anybody else is.
	OnSync func(stream string, m streams.Message)
	// Note is told of elections.
	Note func(format string, args ...any)

	agenda   *clock.Agenda
	network  *network.Network
	replicas []*replica
	streams  []*stream
	diskBusy time.Duration // until when no write is synced
}

type replica struct {
	index   int
	host    network.Host
	process *clock.Process
}

// New starts a replica on each of three hosts. The streams' first leaders are those in turn.
func New(a *clock.Agenda, n *network.Network, hosts [Replicas]network.Host, names ...string) *Store {
	s := &Store{agenda: a, network: n, OnSync: func(string, streams.Message) {}, Note: func(string, ...any) {}}
	for i, host := range hosts {
		s.replicas = append(s.replicas, &replica{i, host, a.NewProcess(clock.Clock{})})
	}
	for i, name := range names {
		s.streams = append(s.streams, &stream{Store: s, name: name, leader: s.replicas[i%Replicas]})
	}
	n.OnChange = s.review
	return s
}

// Add makes an empty stream, which takes writes once it has elected a leader.
func (s *Store) Add(name string) {
	st := &stream{Store: s, name: name}
	s.streams = append(s.streams, st)
	st.review()
}

// stream returns nil for one that does not exist.
func (s *Store) stream(name string) *stream {
	if i := slices.IndexFunc(s.streams, func(st *stream) bool { return st.name == name }); i >= 0 {
		return s.streams[i]
	}
	return nil
}

// Leader returns the host of a stream's leader, if it has one.
func (s *Store) Leader(stream string) (network.Host, bool) {
	if r := s.stream(stream).leader; r != nil {
		return r.host, true
	}
	return 0, false
}

// on changes the replica on a host, if there is one.
func (s *Store) on(host network.Host, change func(*replica)) {
	for _, r := range s.replicas {
		if r.host == host {
			change(r)
			s.review()
		}
	}
}

// Crash kills a host's replica. Its disk keeps only what was synced.
func (s *Store) Crash(host network.Host) {
	s.on(host, func(r *replica) {
		r.process.Kill()
		for _, st := range s.streams {
			st.copies[r.index].deposedUntil = 0
			if st.leader == r {
				st.loseLeader()
			}
		}
	})
}

// Restart starts a host's replica again.
func (s *Store) Restart(host network.Host) {
	s.on(host, func(r *replica) {
		if r.process.Dead() {
			r.process = s.agenda.NewProcess(clock.Clock{})
		}
	})
}

// Pause stops a host's replica for a while. Requests wait for it.
func (s *Store) Pause(host network.Host, d time.Duration) {
	s.on(host, func(r *replica) { r.process.Pause(d) })
	s.agenda.After(d, s.review)
}

// Yield hands the streams that a host leads to other replicas, as a node does at the end of a drain.
func (s *Store) Yield(host network.Host) {
	s.on(host, func(r *replica) {
		for _, st := range s.streams {
			if st.leader == r && st.synced == len(st.log) {
				st.elect(r)
			}
		}
	})
}

// StallDisks has no write synced for a while.
func (s *Store) StallDisks(d time.Duration) { s.diskBusy = max(s.diskBusy, s.agenda.Now()+d) }

// joined reports whether two replicas can work together.
func (s *Store) joined(a, b *replica) bool {
	return a.process.Running() && b.process.Running() && s.network.Joined(a.host, b.host)
}

// hasQuorum reports whether a replica, which may be nil, is part of a majority.
func (s *Store) hasQuorum(r *replica) bool {
	return r != nil && slices.ContainsFunc(s.replicas, func(other *replica) bool { return other != r && s.joined(r, other) })
}

// review acts on a change of replicas or links.
func (s *Store) review() {
	for _, st := range s.streams {
		st.review()
	}
}
