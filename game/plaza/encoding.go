package plaza

import (
	"encoding/binary"
	"errors"
	"slices"
)

// A codec writes or reads, so that one list of fields serves both ways.
type codec struct {
	reading, bad bool
	bytes        []byte
}

func number[T ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~int32](c *codec, v *T) {
	if !c.reading {
		c.bytes = binary.AppendVarint(c.bytes, int64(*v))
		return
	}
	got, n := binary.Varint(c.bytes)
	*v, c.bytes, c.bad = T(got), c.bytes[max(n, 0):], c.bad || n <= 0
}

// length codes a list's length, and gives the list that length.
func length[T any](c *codec, list *[]T) {
	n := uint16(len(*list))
	number(c, &n)
	if c.reading {
		size := min(int(n), len(c.bytes))
		*list, c.bad = slices.Grow((*list)[:0], size)[:size], c.bad || size < int(n)
	}
}

func (p *point) code(c *codec) {
	number(c, &p.x)
	number(c, &p.y)
}

func (w *walker) code(c *codec) {
	w.pos.code(c)
	w.vel.code(c)
	number(c, &w.angle)
	number(c, &w.seat)
	number(c, &w.visitor)
	number(c, &w.team)
	number(c, &w.jumps)
	number(c, &w.wait)
	number(c, &w.moves)
	number(c, &w.held)
	if c.reading {
		w.bag, w.held, c.bad = [MaxBag]uint16{}, min(w.held, MaxBag), c.bad || w.held > MaxBag
	}
	for i := range w.held {
		number(c, &w.bag[i])
	}
}

func (s *state) code(c *codec) {
	number(c, &s.rand)
	length(c, &s.walkers)
	for i := range s.walkers {
		s.walkers[i].code(c)
	}
	length(c, &s.shadows)
	for i := range s.shadows {
		s.shadows[i].code(c)
	}
	length(c, &s.ground)
	for i := range s.ground {
		it := &s.ground[i]
		number(c, &it.id)
		number(c, &it.rest)
		it.pos.code(c)
	}
}

func (s *state) AppendBinary(b []byte) ([]byte, error) {
	c := codec{bytes: b}
	s.code(&c)
	return c.bytes, nil
}

func (s *state) UnmarshalBinary(b []byte) error {
	c := codec{reading: true, bytes: b}
	s.code(&c)
	if c.bad || len(c.bytes) > 0 {
		return errors.New("plaza: the state is damaged")
	}
	return nil
}
