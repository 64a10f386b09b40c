package gametest

import (
	"bytes"
	"fmt"

	"github.com/tickmesh/tickmesh/game"
)

// prepare makes the match's level and its MoveFuncs, and sees whether the game takes its setup.
func (m *match) prepare() (err error) {
	if m.prepared, err = m.game.Prepare(m.setup); err == nil {
		m.level = bytes.Clone(m.prepared.Setup.Level)
		var s game.State
		if s, err = m.prepared.NewState(); err == nil {
			game.Release(s)
		}
	}
	if err != nil {
		return fmt.Errorf("the game refuses its setup: %w", err)
	}
	if f := m.try(causeNewMove, m.newMoves); f != nil {
		return f
	}
	return nil
}

func (m *match) newMoves() {
	for i := range m.moves {
		var err error
		if m.moves[i], err = m.prepared.NewMove(); err != nil {
			m.fail(causeNewMove, "NewMove refuses the setup that New took: %v", err)
		}
	}
}

// checkLevel makes the level again, as the next owner of a zone does.
func (m *match) checkLevel() {
	if !bytes.Equal(m.prepared.Setup.Level, m.level) {
		m.fail(causeLevel, "the game has changed Setup.Level")
	}
	for range 5 {
		again, err := m.game.Prepare(m.setup)
		if err != nil {
			m.fail(causeLevel, "Level failed on a setup that it took before: %v", err)
		}
		if !bytes.Equal(again.Setup.Level, m.level) {
			m.fail(causeLevel, "Level has made two different levels from one setup")
		}
	}
}
