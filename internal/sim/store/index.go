package store

import (
	"iter"
	"slices"
	"strings"
	"unsafe"
)

// subjectIndex has the places in the log of each subject's entries, so that a read does not pass those of all other
// matches. It may have places of entries that were lost.
type subjectIndex map[string][]int32

func (x subjectIndex) add(subject string, place int) {
	places := x[subject]
	kept, _ := slices.BinarySearch(places, int32(place))
	x[subject] = append(places[:kept], int32(place))
}

// matching yields the entries of the start of the log that pass a filter, from a sequence number on.
func (st *stream) matching(log []entry, filter string, seq uint64) iter.Seq[*entry] {
	first := len(log) - len(from(log, seq))
	return func(yield func(*entry) bool) {
		if strings.ContainsAny(filter, "*>") {
			for i := first; i < len(log); i++ {
				if log[i].matches(filter) && !yield(&log[i]) {
					return
				}
			}
			return
		}
		places := st.index[filter]
		start, _ := slices.BinarySearch(places, int32(first))
		for _, i := range places[start:] {
			if int(i) < len(log) && log[i].matches(filter) && !yield(&log[i]) {
				return
			}
		}
	}
}

// last returns the last entry of the start of the log that passes a filter, or an empty one.
func (st *stream) last(log []entry, filter string) *entry {
	if strings.ContainsAny(filter, "*>") {
		for i := len(log) - 1; i >= 0; i-- {
			if log[i].matches(filter) {
				return &log[i]
			}
		}
	}
	for _, i := range slices.Backward(st.index[filter]) {
		if int(i) < len(log) && log[i].matches(filter) {
			return &log[i]
		}
	}
	return new(entry)
}

// Bytes returns a lower bound of the memory that the streams take.
func (s *Store) Bytes() (bytes int) {
	for _, st := range s.streams {
		bytes += cap(st.log) * int(unsafe.Sizeof(entry{}))
		for i := range st.log {
			bytes += len(st.log[i].Data)
		}
	}
	return bytes
}
