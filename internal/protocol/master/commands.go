package master

import (
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// maxCommands bounds the backends' commands that are not sealed yet.
const maxCommands = 256

// A command is a backend's, from its arrival until it is sealed.
type command struct {
	key       Key
	data      []byte
	at        time.Duration // in match time
	attempt   *pb.Attempt
	mark      uint64 // of the record that has the attempt
	submitted bool
}

// suspect reports whether a node has died during an earlier attempt.
func (c *command) suspect() bool { return c.attempt.Deaths > 0 }

// Command takes a backend's command, unless one with that key was taken before. Then ask for its Outcome.
func (m *Master) Command(now time.Duration, key Key, data []byte) *pb.Refusal {
	if _, sealed := m.executed[key]; sealed || slices.ContainsFunc(m.commands, func(c command) bool { return c.key == key }) {
		return nil
	}
	id := attemptOf(key, data)
	earlier := m.attempt(id)
	if refusal := m.refuseCommand(earlier); refusal != nil {
		return refusal
	}
	c := command{key: key, data: data, at: now - m.origin, attempt: &pb.Attempt{Digest: id[:], Deaths: earlier.GetDeaths()}}
	if !c.suspect() {
		m.enterStage(&c, pb.Attempt_STAGE_RUNNING)
		m.attempted = true
	}
	m.commands = append(m.commands, c)
	return nil
}

func (m *Master) refuseCommand(earlier *pb.Attempt) *pb.Refusal {
	switch {
	case m.lacksKeys:
		return protocol.Refuse(protocol.Unavailable, "the keys of its earlier commands are being read")
	case m.status.Phase == pb.Phase_PHASE_ENDED:
		return protocol.Refuse(protocol.Ended, "the match is over")
	case earlier.GetStage() == pb.Attempt_STAGE_FATAL:
		return protocol.Refuse(protocol.Invalid, "data: this command has killed the node that executed it; it has had no effect, and is not tried again")
	case m.halted:
		return protocol.Refuse(protocol.Unavailable, "the match is paused, moving or ending")
	case !m.Started:
		return protocol.Refuse(protocol.NotRunning, "the match is waiting for its players")
	case len(m.commands) == maxCommands:
		return protocol.Refuse(protocol.Busy, fmt.Sprintf("%d commands are waiting for their tick already", maxCommands))
	case m.keyCount()+len(m.commands) >= MaxKeys:
		return protocol.Refuse(protocol.Full, fmt.Sprintf("the zone has taken its limit of %d commands from backends", MaxKeys))
	case m.unpagedKeys()+len(m.commands) >= recentKeys:
		return protocol.Refuse(protocol.Unavailable, "the keys of its earlier commands are being stored")
	}
	return nil
}

// attemptsDue reports whether new commands call for a record. Those of one tick share one, except in
// lockstep, where the next tick may be long in coming.
func (m *Master) attemptsDue() bool {
	return m.attempted && (m.shown >= m.attemptsFrom || m.config.Mode == zones.Lockstep)
}

// submitCommands gives the zone, in order, the commands whose attempts the journal has.
func (m *Master) submitCommands() {
	m.runTest()
	if m.halted || m.Testing() {
		return
	}
	for i := range m.commands {
		c := &m.commands[i]
		if c.submitted {
			continue
		}
		if c.attempt.Stage != pb.Attempt_STAGE_RUNNING || !m.Written(c.mark) {
			return
		}
		at := m.config.End(m.shown)
		if !m.config.Turns {
			at = max(at, c.at)
		}
		c.submitted = true
		m.zone.Submit(zones.Action{Entry: zones.Entry{Seat: game.Nobody, Kind: zones.Command, Key: true, Data: c.data}, Sent: at, Arrived: at})
	}
}

// sealCommand notes that the oldest command has been executed for good.
func (m *Master) sealCommand(tick game.Tick) {
	c := m.commands[0]
	key := &pb.CommandKey{Digest: slices.Clone(c.key[:]), DataSum: sumOf(c.data), Tick: uint32(tick)}
	m.commands, m.next.Keys, m.urgent = m.commands[1:], append(m.next.Keys, key), true
	m.addKey(key)
	m.journalAttempt(&pb.Attempt{Digest: c.attempt.Digest})
}
