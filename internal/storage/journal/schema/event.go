package schema

import (
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// The stream of all key events, what begins their subjects, and their headers.
const (
	EventStream = "TICKMESH_EVENTS"
	EventPrefix = "tickmesh.event."

	FormatHeader = "Tickmesh-Format"
	NonceHeader  = "Tickmesh-Nonce" // in hexadecimal
	SeqHeader    = "Tickmesh-Seq"
)

// Event is a key event that is final.
type Event struct {
	Seq         uint64 // counts from 1 in each match
	Kind        string // 1 to 64 of A-Z a-z 0-9 _ -
	JSON        []byte
	Traceparent string
	Tracestate  string
	// AfterGap lets it follow an event that neither the stream nor the journal has any more.
	AfterGap bool
}

// Events is the filter for a match's key events.
func Events(match string) string { return EventPrefix + match + ".*" }

// LastEvent returns the query for the last key event under a match's id.
func LastEvent(match string, fromLeader bool) streams.Query {
	return streams.Query{Stream: EventStream, LastFor: Events(match), Leader: fromLeader}
}
