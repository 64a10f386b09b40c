package zones

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tickmesh/tickmesh/game"
)

// MaxSnapshot is the most bytes that a game's state may take.
const MaxSnapshot = 4 << 20

// A world is one copy of the game, with the controls that its players hold.
type world struct {
	state   game.State
	at      game.Tick
	over    bool
	players []player // by seat
	step    game.Step
	gone    []Departure // in the last tick
}

type player struct {
	seat    game.Seat
	absent  bool
	size    uint8
	buttons uint32
	pressed uint32 // every button that was down after any change in the tick being executed
	data    [MaxControls]byte
}

func (w *world) find(seat game.Seat) (int, bool) {
	for i := range w.players {
		if s := w.players[i].seat; s >= seat {
			return i, s == seat
		}
	}
	return len(w.players), false
}

// advance executes the next tick, and returns its events in a reused slice. The result depends on the
// order of each seat's entries, and not on how the seats' entries are interleaved.
func (w *world) advance(entries, guesses []Entry) []game.Event {
	w.at, w.gone = w.at+1, w.gone[:0]
	s := &w.step
	*s = game.Step{Tick: w.at, Leaves: s.Leaves[:0], Joins: s.Joins[:0], Inputs: s.Inputs[:0],
		Commands: s.Commands[:0], Events: s.Events[:0], Transfers: s.Transfers[:0],
		Disconnects: s.Disconnects[:0], Reconnects: s.Reconnects[:0], Removals: s.Removals[:0]}
	for i := range entries {
		w.apply(&entries[i])
	}
	for i := range guesses {
		w.apply(&guesses[i])
	}
	for i := range w.players {
		p := &w.players[i]
		in := game.Input{Seat: p.seat}
		if !p.absent {
			in.Buttons, in.Data = p.buttons|p.pressed, p.data[:p.size:p.size]
		}
		p.pressed = 0
		s.Inputs = append(s.Inputs, in)
	}
	slices.Sort(s.Leaves)
	slices.Sort(s.Disconnects)
	slices.Sort(s.Reconnects)
	slices.SortFunc(s.Joins, func(a, b game.Join) int { return cmp.Compare(a.Seat, b.Seat) })
	slices.SortStableFunc(s.Commands, func(a, b game.Command) int { return cmp.Compare(a.Seat, b.Seat) })
	w.state.Step(s)
	w.over = s.Over
	s.Removals = slices.DeleteFunc(s.Removals, func(r game.Removal) bool {
		_, seated := w.find(r.Seat)
		return !seated
	})
	for _, t := range s.Transfers {
		if i, seated := w.find(t.Seat); seated {
			p := &w.players[i]
			w.gone = append(w.gone, Departure{t, game.Controls{Buttons: p.buttons, Data: slices.Clone(p.data[:p.size])}})
			w.players = slices.Delete(w.players, i, i+1)
		}
	}
	return s.Events
}

func (w *world) apply(e *Entry) {
	s := &w.step
	i, seated := w.find(e.Seat)
	switch {
	case e.Kind == Command && (seated || e.Seat == game.Nobody):
		s.Commands = append(s.Commands, game.Command{Seat: e.Seat, Data: e.Data, Key: e.Key, Rewind: e.Rewind})
	case e.Kind == Join && !seated:
		p, j := player{seat: e.Seat}, game.Join{Seat: e.Seat, Player: e.Player, Team: e.Team, Data: e.Data, Visitor: e.Ticket}
		if a := e.Arrival; a != nil {
			j.Visitor, j.From, j.TurnedAway = a.Visitor, a.From, a.TurnedAway
			p.buttons, p.size = a.Held.Buttons, uint8(copy(p.data[:], a.Held.Data))
		}
		w.players, s.Joins = slices.Insert(w.players, i, p), append(s.Joins, j)
	case e.Kind == End:
		// Version 0.1.0 reads this entry as the absence of the highest seat, and must come to the same hash.
		s.Ending = true
		w.apply(&Entry{Seat: game.MaxSeats - 1, Kind: Absent})
	case !seated:
	case e.Kind == Leave:
		w.players = slices.Delete(w.players, i, i+1)
		s.Leaves = append(s.Leaves, e.Seat)
	case e.Kind == Input:
		p := &w.players[i]
		p.buttons, p.pressed = e.Buttons, p.pressed|e.Buttons
		p.size = uint8(copy(p.data[:], e.Data))
	case e.Kind == Absent || e.Kind == Present:
		w.players[i].absent = e.Kind == Absent
	case e.Kind == Disconnect:
		w.players[i].absent = true
		s.Disconnects, s.Reconnects = addOrCancel(s.Disconnects, s.Reconnects, e.Seat)
	case e.Kind == Reconnect:
		w.players[i].absent = false
		s.Reconnects, s.Disconnects = addOrCancel(s.Reconnects, s.Disconnects, e.Seat)
	}
}

// addOrCancel adds a seat to a list, unless it is in the opposite one: two changes in one tick are none.
func addOrCancel(list, opposite []game.Seat, seat game.Seat) (_, _ []game.Seat) {
	if i := slices.Index(opposite, seat); i >= 0 {
		return list, slices.Delete(opposite, i, i+1)
	}
	return append(list, seat), opposite
}

// save overwrites b with a snapshot. docs/reference/protocol.md gives the format.
func (w *world) save(b []byte) []byte {
	b = binary.AppendUvarint(b[:0], uint64(len(w.players))<<1|bit(w.over))
	for i := range w.players {
		p := &w.players[i]
		b = binary.AppendUvarint(b, uint64(p.seat)<<1|bit(p.absent))
		b = binary.AppendUvarint(b, uint64(p.buttons))
		b = append(append(b, p.size), p.data[:p.size]...)
	}
	head := len(b)
	b, err := w.state.AppendBinary(b)
	if err != nil {
		panic(fmt.Errorf("AppendBinary: %w", err))
	}
	if len(b)-head > MaxSnapshot {
		panic(fmt.Errorf("the state takes %d bytes, and the limit is %d", len(b)-head, MaxSnapshot))
	}
	return b
}

var errSnapshot = errors.New("the snapshot is damaged")

func (w *world) load(at game.Tick, b []byte) error {
	ok := true
	number := func(limit uint64) uint64 {
		v, n := binary.Uvarint(b)
		if n <= 0 || v > limit {
			ok = false
			return 0
		}
		b = b[n:]
		return v
	}
	head := number(math.MaxUint16 << 1)
	w.at, w.over, w.players = at, head&1 == 1, w.players[:0]
	for range head >> 1 {
		seat, buttons, size := number(math.MaxUint16<<1), number(math.MaxUint32), number(MaxControls)
		if !ok || uint64(len(b)) < size {
			return errSnapshot
		}
		p := player{seat: game.Seat(seat >> 1), absent: seat&1 == 1, buttons: uint32(buttons), size: uint8(size)}
		b = b[copy(p.data[:], b[:size]):]
		w.players = append(w.players, p)
	}
	if !ok {
		return errSnapshot
	}
	if err := w.state.UnmarshalBinary(b); err != nil {
		return fmt.Errorf("UnmarshalBinary: %w", err)
	}
	return nil
}

// restore loads a snapshot that this process made, so a failure is the game's fault.
func (w *world) restore(at game.Tick, b []byte) {
	if err := w.load(at, b); err != nil {
		panic(err)
	}
}

func bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}
