package prefetch

import (
	"slices"
	"testing"
	"unsafe"
)

func (s *Set) has(p unsafe.Pointer) bool {
	return slices.ContainsFunc(s.spans, func(sp span) bool { return sp.start <= uintptr(p) && uintptr(p) < sp.end })
}

type row struct{ cells []uint64 }

type sheet struct {
	inner  struct{ name []byte }
	rows   []row
	empty  []struct{}
	others *[4096]byte
}

var kept *sheet // on the heap, which does not move

func TestASetHasAValueAndItsSlicesButNotWhatItPointsTo(t *testing.T) {
	v := &sheet{rows: []row{{}, {make([]uint64, 512)}}, empty: make([]struct{}, 3), others: new([4096]byte)}
	v.inner.name, kept = make([]byte, 4096), v
	var deep, shallow Set
	deep.Add(v)
	shallow.AddShallow(v)
	for _, nothing := range []any{nil, (*sheet)(nil), 7, *v} {
		deep.Add(nothing)
	}
	for name, p := range map[string]unsafe.Pointer{"name": unsafe.Pointer(&v.inner.name[100]), "cells": unsafe.Pointer(&v.rows[1].cells[9])} {
		if !deep.has(p) || shallow.has(p) {
			t.Errorf("%s: in the deep set %v, in the shallow one %v", name, deep.has(p), shallow.has(p))
		}
	}
	if !shallow.has(unsafe.Pointer(&kept.others)) || deep.has(unsafe.Pointer(&v.others[100])) || deep.has(unsafe.Pointer(&v.inner.name[maxSpan])) {
		t.Errorf("the sets are %x and %x", deep.spans, shallow.spans)
	}
	deep.Fetch()
}

func TestASetIsBoundedAndMayNameMemoryThatIsGone(t *testing.T) {
	var all Set
	all.Fetch()
	for range maxLines {
		all.add(lineSize+1, lineSize) // two lines, which no process has
	}
	if clone := all.Clone(); len(all.spans) != maxLines/2 || clone.Lines() != maxLines || !all.Equal(&clone) || all.Equal(new(Set)) {
		t.Errorf("%d spans", len(all.spans))
	}
	all.Fetch()
}
