package master

import (
	"crypto/sha256"
	"errors"
	"slices"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// A backend's command may kill the process, and is then never final. So the journal is told of each
// attempt before the game is given it. A node's death proves little against the commands that were under
// way, since nodes die for many reasons. When such a command is repeated, it is first tested: executed
// alone, on a copy of the game, between two records. A death between those two is its doing.

const (
	// maxAttempts bounds the commands that are remembered as under way, or as interrupted by a death.
	maxAttempts = 2 * maxCommands
	// maxDeaths refuses a command that passes its test, and yet never becomes final before a death.
	maxDeaths = 3
)

type attemptID [16]byte

func attemptOf(key Key, data []byte) attemptID {
	sum := sha256.Sum256(append(key[:], data...))
	return attemptID(sum[:len(attemptID{})])
}

// attemptLog is the ledger's part of that. An Attempt is replaced, and never changed.
type attemptLog struct {
	attempts []*pb.Attempt // the one that changed last is last
}

func (l *attemptLog) attempt(id attemptID) *pb.Attempt {
	if i := slices.IndexFunc(l.attempts, func(a *pb.Attempt) bool { return attemptID(a.Digest) == id }); i >= 0 {
		return l.attempts[i]
	}
	return nil
}

// setAttempt forgets a command that is not under way and has seen no death. To make room, it forgets the
// oldest that is only suspected, or else the oldest that is refused.
func (l *attemptLog) setAttempt(a *pb.Attempt) {
	l.attempts = slices.DeleteFunc(l.attempts, func(o *pb.Attempt) bool { return attemptID(o.Digest) == attemptID(a.Digest) })
	if a.Stage == pb.Attempt_STAGE_UNSPECIFIED && a.Deaths == 0 {
		return
	}
	if len(l.attempts) >= maxAttempts {
		i := l.oldest(pb.Attempt_STAGE_UNSPECIFIED)
		if i < 0 {
			i = max(l.oldest(pb.Attempt_STAGE_FATAL), 0)
		}
		l.attempts = slices.Delete(l.attempts, i, i+1)
	}
	l.attempts = append(l.attempts, a)
}

func (l *attemptLog) oldest(stage pb.Attempt_Stage) int {
	return slices.IndexFunc(l.attempts, func(a *pb.Attempt) bool { return a.Stage == stage })
}

// followAttempts applies a record's, or a checkpoint's.
func (l *attemptLog) followAttempts(attempts []*pb.Attempt) error {
	for _, a := range attempts {
		if len(a.Digest) != len(attemptID{}) {
			return errors.New("an attempt at a command in the journal is damaged")
		}
		l.setAttempt(a)
	}
	return nil
}

// interrupt ends the attempts that were under way when an epoch ended, and returns the changes. Deaths
// in a row count as one: they say no more of a command than of the match, whose strikes put an end to them.
func (l *attemptLog) interrupt(died, inARow bool) (changes []*pb.Attempt) {
	for _, a := range slices.Clone(l.attempts) {
		if a.Stage != pb.Attempt_STAGE_RUNNING && a.Stage != pb.Attempt_STAGE_TESTING {
			continue
		}
		next := &pb.Attempt{Digest: a.Digest, Deaths: a.Deaths}
		if died && (!inARow || a.Deaths == 0) {
			next.Deaths++
		}
		if died && (a.Stage == pb.Attempt_STAGE_TESTING || next.Deaths >= maxDeaths) {
			next.Stage = pb.Attempt_STAGE_FATAL
		}
		l.setAttempt(next)
		changes = append(changes, next)
	}
	return changes
}

func (m *Master) journalAttempt(a *pb.Attempt) {
	m.setAttempt(a)
	m.next.Attempts = append(m.next.Attempts, a)
}

func (m *Master) enterStage(c *command, stage pb.Attempt_Stage) {
	c.attempt, c.mark = &pb.Attempt{Digest: c.attempt.Digest, Deaths: c.attempt.Deaths, Stage: stage}, m.records+1
	m.journalAttempt(c.attempt)
}

func (m *Master) commandIn(stage pb.Attempt_Stage) *command {
	if i := slices.IndexFunc(m.commands, func(c command) bool { return c.attempt.Stage == stage }); i >= 0 {
		return &m.commands[i]
	}
	return nil
}

// beginTest announces the test of the next suspect, in the record that may also end the last one.
func (m *Master) beginTest() {
	c := m.commandIn(pb.Attempt_STAGE_UNSPECIFIED)
	if c != nil && !m.halted && m.commandIn(pb.Attempt_STAGE_TESTING) == nil && (m.MayTest == nil || m.MayTest()) {
		m.enterStage(c, pb.Attempt_STAGE_TESTING)
		m.urgent = true
	}
}

// runTest runs the test that the journal has been told of.
func (m *Master) runTest() {
	if c := m.commandIn(pb.Attempt_STAGE_TESTING); c != nil && !m.halted && m.Written(c.mark) {
		m.test(c.data)
		m.enterStage(c, pb.Attempt_STAGE_RUNNING)
		m.urgent = true
	}
}

// test executes a command on a copy of the game. All that counts is whether the process survives: any
// other failure is left for the match itself to meet.
func (m *Master) test(data []byte) {
	g, _ := m.games.Find(m.Spec.Game, m.Spec.GameVersion)
	sim, err := protocol.Simulate(g, m.Spec)
	if err != nil || sim.Load(m.sealed, m.sim.Snapshot()) != nil {
		return
	}
	sim.Add(zones.Entry{Tick: m.sealed + 1, Seat: game.Nobody, Kind: zones.Command, Key: true, Data: data})
	_ = sim.Seal(m.sealed+1, nil)
}

// Testing reports whether a command's test is under way: from its announcement until the journal has the result.
func (m *Master) Testing() bool {
	return slices.ContainsFunc(m.commands, func(c command) bool {
		return c.attempt.Stage == pb.Attempt_STAGE_TESTING || c.suspect() && !m.Written(c.mark)
	})
}
