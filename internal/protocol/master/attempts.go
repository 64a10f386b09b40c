package master

import (
	"crypto/sha256"
	"errors"
	"slices"

	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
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

// An attemptLog holds the attempts that are under way, or that a crash has interrupted. An Attempt is
// replaced, and never changed.
type attemptLog struct {
	attempts []*pb.Attempt // the one that changed last is last
}

func (l *attemptLog) get(id attemptID) *pb.Attempt {
	return find(l.attempts, func(a *pb.Attempt) bool { return attemptID(a.Digest) == id })
}

// set forgets a command that is not under way and has seen no death. To make room, it forgets the
// oldest that is only suspected, or else the oldest that is refused.
func (l *attemptLog) set(a *pb.Attempt) {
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

// apply takes a record's attempts, or a checkpoint's.
func (l *attemptLog) apply(attempts []*pb.Attempt) error {
	for _, a := range attempts {
		if len(a.Digest) != len(attemptID{}) {
			return errors.New("an attempt at a command in the journal is damaged")
		}
		l.set(a)
	}
	return nil
}

// interrupt ends the attempts that were under way when an epoch ended, and returns the changes. Deaths
// in a row count as one: they say no more of a command than of the match, whose count of Crashes puts an end to them.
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
		l.set(next)
		changes = append(changes, next)
	}
	return changes
}
