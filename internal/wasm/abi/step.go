package abi

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/tickmesh/tickmesh/game"
)

// inputHead is the bytes of an input before its data.
const inputHead = 10

// Step appends the input of a step.
func (w Writer) Step(s *game.Step) Writer {
	w = w.U32(uint32(s.Tick)).bool(s.Ending).seatList(s.Leaves).Joins(s.Joins).inputs(s.Inputs).count(len(s.Commands))
	for i := range s.Commands {
		c := &s.Commands[i]
		w = w.seat(c.Seat).bool(c.Key).u8(c.Rewind).Bytes(c.Data)
	}
	return w.seatList(s.Disconnects).seatList(s.Reconnects)
}

// inputs makes room for the whole list at once, since it is most of every step.
func (w Writer) inputs(list []game.Input) Writer {
	size := inputHead * len(list)
	for i := range list {
		size += len(list[i].Data)
	}
	w = slices.Grow(w.count(len(list)), size)
	rest := w[len(w) : len(w)+size]
	for i := range list {
		in := &list[i]
		le.PutUint64(rest[2:inputHead], uint64(in.Buttons)|uint64(len(in.Data))<<32)
		le.PutUint16(rest, uint16(in.Seat))
		rest = rest[inputHead+copy(rest[inputHead:], in.Data):]
	}
	return w[:len(w)+size]
}

// Step replaces s with the input of a step, and reuses its slices. A call is slow in Go's WebAssembly, so the usual
// step, which has only inputs, makes few.
func (r *Reader) Step(s *game.Step) {
	head := r.take(5)
	*s = game.Step{Tick: game.Tick(le.Uint32(head)), Ending: head[4] != 0, Leaves: s.Leaves[:0], Joins: s.Joins[:0],
		Inputs: s.Inputs[:0], Commands: s.Commands[:0], Disconnects: s.Disconnects[:0], Reconnects: s.Reconnects[:0],
		Events: s.Events[:0], Transfers: s.Transfers[:0], Removals: s.Removals[:0]}
	if rest := r.b[r.at:]; len(rest) >= 8 && le.Uint64(rest) == 0 {
		r.at += 8
	} else {
		s.Leaves, s.Joins = r.seatList(s.Leaves), r.Joins(s.Joins)
	}
	n := r.count("inputs", inputHead, unlimited)
	rest := r.b[r.at:]
	for range n {
		if len(rest) < inputHead || uint64(le.Uint32(rest[6:])) > uint64(len(rest)-inputHead) {
			r.fail(errShort)
			return
		}
		in, end := game.Input{Seat: game.Seat(le.Uint16(rest))}, inputHead+int(le.Uint32(rest[6:]))
		if in.Buttons = le.Uint32(rest[2:]); end > inputHead {
			in.Data = rest[inputHead:end:end]
		}
		s.Inputs, rest = append(s.Inputs, in), rest[end:]
	}
	if r.at = len(r.b) - len(rest); len(rest) >= 12 && le.Uint64(rest)|uint64(le.Uint32(rest[8:])) == 0 {
		r.at += 12
		return
	}
	for range r.count("commands", 1, unlimited) {
		s.Commands = append(s.Commands, game.Command{Seat: r.seat(), Key: r.bool(), Rewind: r.u8(), Data: r.Bytes()})
	}
	s.Disconnects, s.Reconnects = r.seatList(s.Disconnects), r.seatList(s.Reconnects)
}

func (w Writer) seatList(seats []game.Seat) Writer {
	w = w.count(len(seats))
	for _, s := range seats {
		w = w.seat(s)
	}
	return w
}

func (r *Reader) seatList(reuse []game.Seat) []game.Seat {
	seats := reuse[:0]
	for range r.count("seats", 2, unlimited) {
		seats = append(seats, r.seat())
	}
	return seats
}

// Join appends a join.
func (w Writer) Join(j *game.Join) Writer {
	return w.seat(j.Seat).Text(j.Player).Text(j.Team).Bytes(j.Data).U32(j.Visitor).Text(j.From).bool(j.TurnedAway)
}

// Join reads a join.
func (r *Reader) Join() game.Join {
	return game.Join{Seat: r.seat(), Player: string(r.Bytes()), Team: string(r.Bytes()), Data: r.Bytes(), Visitor: r.U32(),
		From: r.Text(), TurnedAway: r.bool()}
}

// Joins appends a list of joins.
func (w Writer) Joins(joins []game.Join) Writer {
	w = w.count(len(joins))
	for i := range joins {
		w = w.Join(&joins[i])
	}
	return w
}

// Joins reads a list of joins.
func (r *Reader) Joins(reuse []game.Join) []game.Join {
	joins := reuse[:0]
	for range r.count("joins", 1, unlimited) {
		joins = append(joins, r.Join())
	}
	return joins
}

// Outcome appends the output of a step.
func (w Writer) Outcome(s *game.Step) Writer {
	w = w.bool(s.Over).u8(uint8(s.Admission)).count(len(s.Events))
	for i := range s.Events {
		e := &s.Events[i]
		if w = w.Text(e.Kind).seat(e.Seat).bool(e.Key).Bytes(e.Data).bool(!e.To.Everybody()); !e.To.Everybody() {
			w = w.seats(&e.To.Seats).Text(e.To.Team)
		}
	}
	w = w.count(len(s.Transfers))
	for _, t := range s.Transfers {
		w = w.seat(t.Seat).Text(t.Zone).Bytes(t.Carry)
	}
	w = w.count(len(s.Removals))
	for _, x := range s.Removals {
		w = w.seat(x.Seat).bool(x.Ban).Text(x.Reason)
	}
	return w
}

// Outcome adds the output of a step to s.
func (r *Reader) Outcome(s *game.Step) {
	const uneventful = "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	if string(r.b[r.at:]) == uneventful {
		r.at = len(r.b)
		return
	}
	s.Over = r.bool() || s.Over
	if a := game.Admission(r.u8()); a > game.Backfill {
		r.fail(fmt.Errorf("there is no admission %d", a))
	} else if a != 0 {
		s.Admission = a
	}
	for range r.count("events", 1, MaxEvents) {
		e := game.Event{Kind: r.kind(), Seat: r.seat(), Key: r.bool(), Data: bytes.Clone(r.Bytes())}
		if r.bool() {
			e.To = game.Audience{Private: true, Seats: r.seats(), Team: r.Text()}
		}
		s.Emit(e)
	}
	for range r.count("transfers", 1, MaxEvents) {
		s.Send(r.seat(), r.Text(), bytes.Clone(r.Bytes()))
	}
	for range r.count("removals", 1, MaxEvents) {
		s.Remove(game.Removal{Seat: r.seat(), Ban: r.bool(), Reason: r.Text()})
	}
}

// Kinds holds the kinds of recent events, the latest to be added first.
type Kinds [8]string

func (r *Reader) kind() string {
	if r.Kinds == nil {
		return r.Text()
	}
	at := r.at
	b := r.Bytes()
	if len(b) == 0 {
		return ""
	}
	for _, kind := range r.Kinds {
		if kind == string(b) {
			return kind
		}
	}
	r.at = at
	kind := r.Text()
	if r.err == nil {
		copy(r.Kinds[1:], r.Kinds[:])
		r.Kinds[0] = kind
	}
	return kind
}
