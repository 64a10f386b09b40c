// Package prefetch brings memory into the CPU's cache before it is needed. A zone and its peers rest for a whole tick,
// after which their memory has left the cache. Code that follows pointers then waits for one line after another, whereas
// a list of addresses is fetched many at a time.
package prefetch

import (
	"reflect"
	"slices"
	"sync"
	"unsafe"
)

const (
	lineSize = 64
	// maxSpan is how much of one value is fetched. The CPU follows a longer one by itself.
	maxSpan = 1536
	// maxElements is how many of a slice's elements are searched for further slices.
	maxElements = 8
	// maxLines bounds a Set.
	maxLines = 1024
)

// A Set is some lines of memory. It does not keep them alive, and fetching one that has been freed does no harm.
type Set struct {
	spans []span
	lines int
}

type span struct{ start, end uintptr }

// Reset empties the set.
func (s *Set) Reset() { s.spans, s.lines = s.spans[:0], 0 }

// Equal reports whether two sets were given the same memory in the same order.
func (s *Set) Equal(other *Set) bool { return slices.Equal(s.spans, other.spans) }

// Clone returns a copy that has no room to spare.
func (s *Set) Clone() Set { return Set{slices.Clone(s.spans), s.lines} }

// Lines returns the size of the set.
func (s *Set) Lines() int { return s.lines }

// Fetch asks the CPU for the lines, and does not wait for them. On some CPUs it does nothing.
func (s *Set) Fetch() { fetch(s.spans) }

func (s *Set) add(start, size uintptr) {
	sp := span{start &^ (lineSize - 1), start + min(size, maxSpan)}
	if lines := int(sp.end-sp.start+lineSize-1) / lineSize; size > 0 && s.lines+lines <= maxLines {
		s.spans, s.lines = append(s.spans, sp), s.lines+lines
	}
}

// AddShallow adds what a pointer points to, and reads none of it. It ignores nil, and anything that is not a pointer.
func (s *Set) AddShallow(pointer any) {
	if v := reflect.ValueOf(pointer); v.Kind() == reflect.Pointer && !v.IsNil() {
		s.add(v.Pointer(), v.Type().Elem().Size())
	}
}

// Add is AddShallow, and also adds the elements of the slices in that value. It reads the slices, so nobody may be changing them.
func (s *Set) Add(pointer any) {
	s.AddShallow(pointer)
	if v := reflect.ValueOf(pointer); v.Kind() == reflect.Pointer && !v.IsNil() {
		s.addSlices(v.UnsafePointer(), slicesIn(v.Type().Elem()), 2)
	}
}

func (s *Set) addSlices(value unsafe.Pointer, fields []sliceField, depth int) {
	for _, f := range fields {
		header := *(*[]struct{})(unsafe.Add(value, f.offset))
		first, size := unsafe.Pointer(unsafe.SliceData(header)), f.element.Size()
		s.add(uintptr(first), uintptr(min(cap(header), 2*len(header)+4*lineSize/int(size)+1))*size)
		if depth > 1 && len(header) > 0 {
			inner := slicesIn(f.element)
			for i := range uintptr(min(len(header), maxElements)) {
				s.addSlices(unsafe.Add(first, i*size), inner, depth-1)
			}
		}
	}
}

type sliceField struct {
	offset  uintptr
	element reflect.Type
}

var layouts sync.Map // from a reflect.Type to its []sliceField

func slicesIn(t reflect.Type) []sliceField {
	if known, ok := layouts.Load(t); ok {
		return known.([]sliceField)
	}
	var fields []sliceField
	switch {
	case t.Kind() == reflect.Slice && t.Elem().Size() > 0:
		fields = []sliceField{{0, t.Elem()}}
	case t.Kind() == reflect.Struct:
		for i := range t.NumField() {
			for _, inner := range slicesIn(t.Field(i).Type) {
				fields = append(fields, sliceField{t.Field(i).Offset + inner.offset, inner.element})
			}
		}
	}
	layouts.Store(t, fields)
	return fields
}
