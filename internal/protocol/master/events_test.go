package master

import (
	"runtime"
	"testing"
	"weak"

	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func TestTrimmedEventsAreReleased(t *testing.T) {
	const events, trimmed = 8, 5
	var log eventLog
	var added []weak.Pointer[pb.Event]
	for i := range events {
		e := &pb.Event{Seq: uint64(i + 1), Tick: uint32(i), Kind: "goal"}
		log.add(e)
		added = append(added, weak.Make(e))
	}
	log.published = events
	log.trim(trimmed)
	runtime.GC()
	for i, e := range added {
		if released := e.Value() == nil; released != (i < trimmed) {
			t.Errorf("event %d is released: %v", i+1, released)
		}
	}
	if kept := log.between(0, events); len(kept) != events-trimmed || kept[0].Seq != trimmed+1 {
		t.Errorf("the log has %v", kept)
	}
}
