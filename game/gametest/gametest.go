// Package gametest finds out whether a game is deterministic, before its players do.
//
// It plays seeded random matches, and then plays each again in every way that a zone, a client or a
// replay would: on another copy, restored from bytes, and rolled back. Each pass adds one requirement
// to the last, so the first pass whose bytes, events or entities differ points to the cause. It also
// fails a game in which the players' actions change nothing, and a Move that contradicts Step.
//
// It runs on one machine, so it cannot see arithmetic that differs between platforms.
package gametest

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
)

// Failure is what is wrong with a game.
type Failure struct {
	Seed    uint64    // the option Seed repeats the match
	Tick    game.Tick // the first at which it showed
	Problem string
	Cause   string // the likely one
}

func (f *Failure) Error() string {
	return fmt.Sprintf("seed %d, tick %d: %s\nlikely cause: %s", f.Seed, f.Tick, f.Problem, f.Cause)
}

// Check fails the test if Verify finds a fault in g.
func Check(t testing.TB, g game.Game, opts ...Option) {
	t.Helper()
	if err := Verify(g, opts...); err != nil {
		t.Fatalf("game %q: %v", g.Name, err)
	}
}

// Verify plays g and returns the first fault that it finds, as a *Failure. Any other error is in
// the options, or in g's fields.
func Verify(g game.Game, opts ...Option) error {
	return play(g, opts, func(*match) {})
}

// play verifies each match, and then passes it on.
func play(g game.Game, opts []Option, sound func(*match)) error {
	seats := game.MaxSeats
	if g.MaxPlayers > 0 {
		seats = min(seats, g.MaxPlayers)
	}
	c := config{
		setup:   game.Setup{Seed: 1, Tick: 40 * time.Millisecond},
		matches: 3, ticks: 500, players: min(8, seats),
		controls: oddControls, command: oddBytes, join: oddJoin,
	}
	for _, opt := range opts {
		opt(&c)
	}
	switch {
	case !validName.MatchString(g.Name):
		return fmt.Errorf("the Name %q is not 1 to 64 of A-Z a-z 0-9 _ -", g.Name)
	case g.New == nil:
		return errors.New("the game has no New")
	case c.matches < 1 || c.ticks < 1 || c.setup.Tick <= 0:
		return errors.New("the options Matches, Ticks and Tick must be positive")
	case c.players < 1 || c.players > seats:
		return fmt.Errorf("the option Players is %d, want 1 to %d", c.players, seats)
	}
	if err := c.layOut(g); err != nil {
		return err
	}
	var m match
	var all survey
	for range c.matches {
		m = match{config: c, game: g, rand: game.Rand(c.setup.Seed)}
		if err := m.verify(); err != nil {
			return err
		}
		if f := all.add(&m); f != nil {
			return f
		}
		sound(&m)
		c.setup.Seed++
	}
	return all.verdict(&m)
}

// The likely causes.
const (
	causeChance    = "the game depends on map order, a global random number, a clock, or a variable that states share"
	causeEncoding  = "AppendBinary writes in map order, changes the state, or does not append to its argument"
	causeStepSlice = "Step keeps or changes a slice of its argument, or puts one in an event: copy it"
	causeEvent     = "the game reuses the bytes of an event's Data: give each event its own"
	causeLeftOut   = "a field is left out of AppendBinary or UnmarshalBinary"
	causeArgument  = "UnmarshalBinary keeps or changes its argument: copy what it needs"
	causeOldData   = "UnmarshalBinary keeps old data: clear every map, slice and optional field first"
	causeOddBytes  = "the game trusts the length or the values of bytes from a player, or a seat to be taken"
	causeCutShort  = "UnmarshalBinary does not check the length of its argument"
	causeMove      = "Move trusts the length of a player's bytes, changes them, or reads more than its arguments"
	causeView      = "View and Extras must append to dst in rising order of ID, each ID once, and the Extras and Globals must keep their limits"
	causeLevel     = "Level must depend on its Setup alone, and nothing may change its bytes afterwards"
	causeNewMove   = "NewMove gets no Seed, no Zones, and only the PublicOptions"
	causeTransfer  = "Send needs another of the match's zones, and at most game.MaxCarry bytes"
	causeKind      = `an event's Kind must be 1 to 64 of A-Z a-z 0-9 _ -, and not "ended" or "cheat"`
	causeAudience  = "an event with a To needs state replication, and so a View, and a scheme other than lockstep"

	causeNobodyPlayed  = "the game ignores arbitrary joins, controls and commands: give real ones, with the options Joins, Controls and Commands"
	causeContradiction = "Step does not move an avatar by the same code as Move, or it reads what is not in the entity, the level or the PublicOptions"
)

// verify orders the passes so that each can fail for only one cause.
func (m *match) verify() error {
	if err := m.prepare(); err != nil {
		return err
	}
	m.steps = m.script(&m.rand)
	if f := m.try(causeOddBytes, m.record); f != nil {
		return f
	}
	if f := m.try(causeLevel, m.checkLevel); f != nil {
		return f
	}
	if f := m.repeat(3); f != nil {
		return f
	}
	for _, way := range []struct {
		cause string
		play  func()
	}{
		{causeStepSlice, m.playReusingSteps},
		{causeLeftOut, func() { m.playRestoring(false) }},
		{causeArgument, func() { m.playRestoring(true) }},
		{causeOldData, m.playRollingBack},
		{causeCutShort, m.restoreCutShort},
		{causeMove, m.checkMoves},
		{causeLevel, m.checkLevel},
	} {
		if f := m.try(way.cause, way.play); f != nil {
			// Rare nondeterminism may have survived the earlier passes, and would be blamed on the wrong
			// cause.
			if chance := m.repeat(20); chance != nil {
				return chance
			}
			return f
		}
	}
	return nil
}

// repeat plays the match n times on fresh states, and returns the earliest difference.
func (m *match) repeat(n int) (first *Failure) {
	for range n {
		if f := m.try(causeChance, m.playAgain); f != nil && (first == nil || f.Tick < first.Tick) {
			first = f
		}
	}
	return first
}
