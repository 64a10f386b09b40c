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
	mark      Mark // of the record that has the attempt
	submitted bool
}

// suspect reports whether a node has died during an earlier attempt.
func (c *command) suspect() bool { return c.attempt.Deaths > 0 }

// A commandQueue takes the backends' commands to the game, each after the journal has its attempt.
type commandQueue struct {
	state  *State
	record *recordBuilder
	ticks  *timeline

	unsealed []command
	// unrecorded says that attempts wait for the next record, which is due from the tick recordFrom on.
	unrecorded bool
	recordFrom game.Tick
}

// Command takes a backend's command, unless one with that key was taken before. Then ask for its Outcome.
func (m *Master) Command(now time.Duration, key Key, data []byte) *pb.Refusal {
	m.seats.activeAt = now
	if m.commands.knows(key) {
		return nil
	}
	id := attemptOf(key, data)
	earlier := m.State.attempts.get(id)
	if refusal := m.refuseCommand(earlier); refusal != nil {
		return refusal
	}
	m.commands.add(command{key: key, data: data, at: now - m.ticks.origin, attempt: &pb.Attempt{Digest: id[:], Deaths: earlier.GetDeaths()}})
	return nil
}

func (m *Master) refuseCommand(earlier *pb.Attempt) *pb.Refusal {
	switch keys, queued := &m.State.keys, len(m.commands.unsealed); {
	case keys.incomplete:
		return protocol.Refuse(protocol.Unavailable, "the keys of its earlier commands are being read")
	case m.stage == ended:
		return protocol.Refuse(protocol.Ended, "the match is over")
	case earlier.GetStage() == pb.Attempt_STAGE_FATAL:
		return protocol.Refuse(protocol.Invalid, "data: this command has killed the node that executed it; it has had no effect, and is not tried again")
	case m.stage.halted():
		return protocol.Refuse(protocol.Unavailable, "the match is paused, moving or ending")
	case m.stage == waiting:
		return protocol.Refuse(protocol.NotRunning, "the match is waiting for its players")
	case queued == maxCommands:
		return protocol.Refuse(protocol.Busy, fmt.Sprintf("%d commands are waiting for their tick already", maxCommands))
	case keys.count()+queued >= MaxKeys:
		return protocol.RefuseFull(protocol.LimitCommands, fmt.Sprintf("the zone has taken its limit of %d commands from backends", MaxKeys))
	case keys.unpaged()+queued >= recentKeys:
		return protocol.Refuse(protocol.Unavailable, "the keys of its earlier commands are being stored")
	}
	return nil
}

// Testing reports whether a command's test is under way: from its announcement until the journal has the result.
func (m *Master) Testing() bool { return m.commands.testing() }

func (q *commandQueue) knows(key Key) bool {
	_, sealed := q.state.keys.executed[key]
	return sealed || slices.ContainsFunc(q.unsealed, func(c command) bool { return c.key == key })
}

func (q *commandQueue) add(c command) {
	if !c.suspect() {
		q.setStage(&c, pb.Attempt_STAGE_RUNNING)
		q.unrecorded = true
	}
	q.unsealed = append(q.unsealed, c)
}

// needRecord reports whether new commands call for a record. Those of one tick share one, except in
// lockstep, where the next tick may be long in coming.
func (q *commandQueue) needRecord() bool {
	return q.unrecorded && (q.ticks.shown >= q.recordFrom || q.ticks.config.Mode == zones.Lockstep)
}

// recorded says that a record has been built.
func (q *commandQueue) recorded() {
	if q.unrecorded {
		q.unrecorded, q.recordFrom = false, q.ticks.shown+1
	}
}

// submit gives the zone, in order, the commands whose attempts the journal has.
func (q *commandQueue) submit() {
	q.runTest()
	if q.testing() {
		return
	}
	for i := range q.unsealed {
		c := &q.unsealed[i]
		if c.submitted {
			continue
		}
		if c.attempt.Stage != pb.Attempt_STAGE_RUNNING || !q.record.written(c.mark) {
			return
		}
		at := q.ticks.config.End(q.ticks.shown)
		if !q.ticks.config.Turns {
			at = max(at, c.at)
		}
		c.submitted = true
		q.ticks.zone.Submit(zones.Action{Entry: zones.Entry{Seat: game.Nobody, Kind: zones.Command, Key: true, Data: c.data}, Sent: at, Arrived: at})
	}
}

// seal notes that the oldest command has been executed for good.
func (q *commandQueue) seal(tick game.Tick) {
	c := q.unsealed[0]
	key := &pb.CommandKey{Digest: slices.Clone(c.key[:]), DataSum: sumOf(c.data), Tick: uint32(tick)}
	q.unsealed, q.record.next.Keys, q.record.urgent = q.unsealed[1:], append(q.record.next.Keys, key), true
	q.state.keys.add(key)
	q.journalAttempt(&pb.Attempt{Digest: c.attempt.Digest})
}

func (q *commandQueue) journalAttempt(a *pb.Attempt) {
	q.state.attempts.set(a)
	q.record.next.Attempts = append(q.record.next.Attempts, a)
}

func (q *commandQueue) setStage(c *command, stage pb.Attempt_Stage) {
	c.attempt, c.mark = &pb.Attempt{Digest: c.attempt.Digest, Deaths: c.attempt.Deaths, Stage: stage}, q.record.mark()
	q.journalAttempt(c.attempt)
}

func (q *commandQueue) firstIn(stage pb.Attempt_Stage) *command {
	if i := slices.IndexFunc(q.unsealed, func(c command) bool { return c.attempt.Stage == stage }); i >= 0 {
		return &q.unsealed[i]
	}
	return nil
}

// beginTest announces the test of the next suspect, in the record that may also end the last test.
func (q *commandQueue) beginTest(allowed func() bool) {
	c := q.firstIn(pb.Attempt_STAGE_UNSPECIFIED)
	if c != nil && q.firstIn(pb.Attempt_STAGE_TESTING) == nil && (allowed == nil || allowed()) {
		q.setStage(c, pb.Attempt_STAGE_TESTING)
		q.record.urgent = true
	}
}

// runTest executes the command whose test the journal has been told of, on a copy of the game. All that
// counts is whether the process survives: any other failure is left for the match itself to meet.
func (q *commandQueue) runTest() {
	c, sealed := q.firstIn(pb.Attempt_STAGE_TESTING), q.ticks.sealed
	if c == nil || !q.record.written(c.mark) {
		return
	}
	sim, err := protocol.Simulate(q.state.game, q.state.Spec)
	defer sim.Release()
	if err == nil && sim.Load(sealed, q.state.sim.Snapshot()) == nil {
		sim.Add(zones.Entry{Tick: sealed + 1, Seat: game.Nobody, Kind: zones.Command, Key: true, Data: c.data})
		_ = sim.Seal(sealed+1, nil)
	}
	q.setStage(c, pb.Attempt_STAGE_RUNNING)
	q.record.urgent = true
}

func (q *commandQueue) testing() bool {
	return slices.ContainsFunc(q.unsealed, func(c command) bool {
		return c.attempt.Stage == pb.Attempt_STAGE_TESTING || c.suspect() && !q.record.written(c.mark)
	})
}
