package sandbox

import "slices"

// A segment is a part of the data section.
type segment struct {
	at    int // in memory, or -1 if it is passive
	bytes []byte
}

func (m *module) readData(r *reader) {
	flags := r.index("kind of data segment", 3)
	if flags == 1 {
		m.data = append(m.data, segment{-1, r.bytes()})
		return
	}
	if flags == 2 && r.u32() != 0 {
		refuseFeature("multiple memories")
	}
	offset := reader{m.constant(r)}
	if offset.byte() != opI32Const {
		malformed("the address of a data segment is not an i32")
	}
	at, b := offset.signed(32), r.bytes()
	if at < 0 || at+int64(len(b)) > int64(m.memory.min)*PageSize {
		malformed("a data segment lies outside the initial memory")
	}
	m.data = append(m.data, segment{int(at), b})
}

// writeData returns the data section, and the code with which ExportStart fills the memory. An instance that
// is copied from a started one thus writes nothing. A module that names its segments keeps them as they are.
func (m *module) writeData() (section list, load buffer) {
	if m.usesSegments {
		for _, s := range m.data {
			if s.at < 0 {
				section.add(buffer{1}.bytes(s.bytes))
			} else {
				section.add(buffer{0}.i32(s.at).op(opEnd).bytes(s.bytes))
			}
		}
		return section, nil
	}
	for i, s := range merge(m.data) {
		section.add(buffer{1}.bytes(s.bytes))
		load = load.i32(s.at).i32(0).i32(len(s.bytes)).op(opMisc, miscMemoryInit).uint(i).op(0)
	}
	return section, load
}

// merge joins the active segments across their smallest gaps, until few are left. Go's linker writes tens of
// thousands, and each would cost every instance time and memory.
func merge(data []segment) []segment {
	const few, nearby = 256, 64
	type span struct{ from, to int }
	var spans []span
	for _, s := range data {
		if s.at >= 0 && len(s.bytes) > 0 {
			spans = append(spans, span{s.at, s.at + len(s.bytes)})
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return a.from - b.from })
	for gap := nearby; gap == nearby || len(spans) > few; gap *= 2 {
		joined := spans[:0]
		for _, s := range spans {
			if last := len(joined) - 1; last >= 0 && s.from <= joined[last].to+gap {
				joined[last].to = max(joined[last].to, s.to)
			} else {
				joined = append(joined, s)
			}
		}
		spans = joined
	}
	merged, size := make([]segment, len(spans)), 0
	for i, s := range spans {
		if size += s.to - s.from; size > MaxSize {
			refuse("the module is too large: its data is spread over more than %d bytes", MaxSize)
		}
		merged[i] = segment{s.from, make([]byte, s.to-s.from)}
	}
	for _, s := range data {
		if s.at >= 0 && len(s.bytes) > 0 {
			i, _ := slices.BinarySearchFunc(spans, s.at, func(p span, at int) int { return p.to - 1 - at })
			copy(merged[i].bytes[s.at-merged[i].at:], s.bytes)
		}
	}
	return merged
}
