package master

import (
	"errors"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// A level is a zone's static data, as clients and the journal are told of it.
type level struct {
	public *pb.PublicSetup // nil if the game has none
	hash   uint64
}

// setGame makes a simulation of a game the zone's. Further copies of the game use the same level.
func (s *State) setGame(g game.Game, sim *zones.Simulation) {
	public := sim.Prepared().Public
	s.Release()
	s.game, s.sim = g.WithLevel(public.Level), sim
	s.level = level{protocol.PublicSetupOf(public), protocol.LevelHash(public.Level)}
}

// Release frees what the game holds. Call it when the State, which may be nil, will execute no more ticks.
func (s *State) Release() {
	if s != nil {
		s.sim.Release()
	}
}

// releaseUnlessOwn releases a simulation that setGame has not been given.
func (s *State) releaseUnlessOwn(sim **zones.Simulation) {
	if *sim != s.sim {
		(*sim).Release()
	}
}

// checkLevel compares a level that has been made again with the one that a checkpoint was written with, if any.
func checkLevel(sim *zones.Simulation, c *pb.Checkpoint) error {
	if c.LevelHash != 0 && c.LevelHash != protocol.LevelHash(sim.Prepared().Setup.Level) {
		return errors.New("the game has made another level than before: Level must depend on its Setup alone")
	}
	return nil
}

// setupFor returns the setup for a Welcome, which is only its hash if the client has it.
func (l *level) setupFor(a *pb.Attach) *pb.PublicSetup {
	if l.public != nil && l.public.Hash == a.SetupHash {
		return &pb.PublicSetup{Hash: a.SetupHash}
	}
	return l.public
}
