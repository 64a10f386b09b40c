// Package play is what a bot does and what it measures: a Script gives the actions, and a Meter
// turns what the players' sessions tell into a Report. It is pure, so bots on real sockets and the
// lab on a simulated clock share it.
package play

import (
	"math/rand/v2"
	"time"

	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/internal/sim/recording"
)

const (
	// commandEvery is the least time between two commands.
	commandEvery = time.Second
	// maxStill is how far a script looks for a change, as a recording may have none.
	maxStill = time.Second
)

// Action is a change of the controls, or a command.
type Action struct {
	At      time.Duration // from the start of play
	Command bool          // the command []byte{1}; if so, the rest is unused
	Buttons uint32        // bit 0 is fire
	Data    [3]byte       // forward, side and turn, each an int8
}

// Script is one player's actions.
type Script struct {
	cursor    *recording.Cursor
	last      Action
	begun     bool
	pressed   bool // a command follows the last action
	commandAt time.Duration
}

// NewScript plays a recording from an offset, in a loop.
func NewScript(r *recording.Recording, offset time.Duration) *Script {
	return &Script{cursor: r.Play(offset), commandAt: -commandEvery}
}

// ScriptFor returns the script of the n-th player of a run. Players take the recordings in turn,
// each from an offset of its own. There must be at least one.
func ScriptFor(recordings []*recording.Recording, seed uint64, n int) *Script {
	r := recordings[n%len(recordings)]
	return NewScript(r, draw(seed, 2*n, r.Length()))
}

// PathFor returns the link of the n-th player of a run, and its name. Players take the links in
// turn. The first on a recorded link starts at its beginning, and the others anywhere. Without
// links the path is nil.
func PathFor(links []*link.Link, seed uint64, n int) (*link.Path, string) {
	if len(links) == 0 {
		return nil, ""
	}
	l, offset := links[n%len(links)], time.Duration(0)
	if n >= len(links) && l.Length() > 0 {
		offset = draw(seed, 2*n+1, l.Length())
	}
	return l.Path(rand.NewPCG(seed, ^uint64(n)).Uint64(), offset), l.String()
}

func draw(seed uint64, stream int, below time.Duration) time.Duration {
	return time.Duration(rand.New(rand.NewPCG(seed, uint64(stream))).Int64N(int64(below)))
}

// Next returns the next action. Times never fall. After a second without a change it repeats the
// controls, which a session ignores.
func (s *Script) Next() Action {
	if s.pressed {
		s.pressed, s.commandAt = false, s.last.At
		return Action{At: s.last.At, Command: true}
	}
	for {
		row := s.cursor.Next()
		a := Action{At: row.At, Data: [3]byte{byte(row.Forward), byte(row.Side), byte(row.Turn)}}
		if row.Fire {
			a.Buttons = 1
		}
		if s.begun && a.Buttons == s.last.Buttons && a.Data == s.last.Data && a.At-s.last.At < maxStill {
			continue
		}
		s.pressed = a.Buttons > s.last.Buttons && a.At-s.commandAt >= commandEvery
		s.last, s.begun = a, true
		return a
	}
}
