package zones

import (
	"fmt"

	"github.com/tickmesh/tickmesh/game"
)

// Upgrade is Load for a snapshot that another version of the game has made. Snapshot then returns it as this version
// writes it. After an error the Simulation is of no further use.
func (s *Simulation) Upgrade(from string, at game.Tick, snapshot []byte) (err error) {
	defer s.catch(&err)
	s.running = at
	w := s.engine.leading()
	state := w.state
	defer func() { w.state = state }()
	loader := &olderLoader{State: state, from: from}
	w.state = loader
	if err := w.load(at, snapshot); err != nil {
		return err
	}
	if w.state = state; loader.err != nil {
		return loader.err
	}
	return s.Load(at, w.save(nil))
}

// An olderLoader gives a state the bytes of another version.
type olderLoader struct {
	game.State
	from string
	err  error
}

func (l *olderLoader) UnmarshalBinary(b []byte) error {
	u, ok := l.State.(game.Upgrader)
	if !ok {
		return l.State.UnmarshalBinary(b)
	}
	if err := u.Upgrade(l.from, b); err != nil {
		l.err = fmt.Errorf("Upgrade: %w", err)
	}
	return nil
}
