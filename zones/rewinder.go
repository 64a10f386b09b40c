package zones

import "github.com/tickmesh/tickmesh/game"

// A rewinder rolls back by snapshots: it has one world, and a snapshot after each unsealed tick. A
// zone that seals every tick as it runs keeps only one snapshot, for hashes and late joiners.
type rewinder struct {
	world  world
	sealed []byte
	undone int // ticks that seal has rolled back, for run to report
}

func (r *rewinder) load(at game.Tick, snapshot []byte) error {
	r.sealed = append(r.sealed[:0], snapshot...)
	return r.world.load(at, r.sealed)
}

func (r *rewinder) run(s *Simulation, to game.Tick) int {
	r.reach(s, to)
	undone := r.undone
	r.undone = 0
	return undone
}

// reach brings all snapshots up to a tick up to date. It rolls back once, however many entries were
// late.
func (r *rewinder) reach(s *Simulation, to game.Tick) {
	w := &r.world
	if s.dirty <= w.at {
		back, snapshot := s.dirty-1, r.sealed
		if back > s.sealed {
			snapshot = s.slot(back).snapshot
		}
		r.undone = max(r.undone, int(w.at-back))
		w.restore(back, snapshot)
	}
	s.dirty = clean
	for w.at < to {
		l := s.step(w)
		l.snapshot = w.save(l.snapshot)
	}
}

func (r *rewinder) seal(s *Simulation) ([]byte, bool) {
	t := s.sealed + 1
	if s.dirty <= t || r.world.at < t {
		r.reach(s, t)
	}
	l := s.slot(t)
	r.sealed, l.snapshot = l.snapshot, r.sealed
	return r.sealed, r.sealed[0]&1 == 1 // a snapshot's first bit says that the game is over
}

func (r *rewinder) leading() *world          { return &r.world }
func (r *rewinder) last() *world             { return &r.world }
func (r *rewinder) sealedSnapshot() []byte   { return r.sealed }
func (r *rewinder) states(s *Simulation) int { return 2 + int(r.world.at-s.sealed) }
