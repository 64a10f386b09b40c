// Package streams describes the replicated log beneath the journal: named streams of numbered messages, with
// compare-and-append. JetStream is the log of a real node, and the simulation has its own.
package streams

import (
	"context"
	"errors"
	"time"
)

// Log makes one attempt at each request, and waits for the answer until ctx ends. A write that fails with anything
// but ErrConflict or a Permanent error may have been stored, or may be stored later.
type Log interface {
	// Append returns a message's sequence number once a majority of the replicas have synced it.
	Append(ctx context.Context, w Write) (seq uint64, err error)
	// Read returns a committed message, or one whose Seq is 0 if the replica that answers has none that fits.
	Read(ctx context.Context, q Query) (Message, error)
	// ReadBatch returns the next messages of a subject from any replica, and not always all that it has.
	ReadBatch(ctx context.Context, stream, subject string, from uint64) ([]Message, error)
	// Subjects has a stream's leader count the messages on each subject that matches a filter. "" matches none.
	Subjects(ctx context.Context, stream, filter string) (map[string]uint64, State, error)
	Purge(ctx context.Context, p Purge) error
}

// The failures of a Log that callers tell apart.
var (
	ErrConflict = errors.New("the last message is not the expected one")
	ErrTimeout  = errors.New("the store does not answer")
	ErrNoLeader = errors.New("the stream has no leader")
	ErrNoStream = errors.New("the stream does not exist")
	ErrTooLarge = errors.New("larger than NATS accepts")
)

// Permanent is a failure that another attempt would not mend.
type Permanent struct{ Err error }

func (p Permanent) Error() string { return p.Err.Error() }
func (p Permanent) Unwrap() error { return p.Err }

// A Write adds a message to a stream.
type Write struct {
	Stream, Subject string
	Header          map[string][]string
	Data            []byte
	// If LastOf is set, the write is refused unless the last message that matches this filter has the sequence
	// number LastSeq, or there is none and LastSeq is 0.
	LastOf  string
	LastSeq uint64
	NoAck   bool // Append returns at once, and the write may be lost
}

// A Query asks for the last message that matches LastFor, or else the first from Seq or Since on that matches NextFor,
// or else the one at Seq. Filters have the wildcards of NATS.
type Query struct {
	Stream string `json:"-"`
	// Leader is for when an absence matters, since any other replica may be behind. So may a leader that has been
	// deposed, until it notices.
	Leader  bool      `json:"-"`
	LastFor string    `json:"last_by_subj,omitempty"`
	NextFor string    `json:"next_by_subj,omitempty"`
	Seq     uint64    `json:"seq,omitempty"`
	Since   time.Time `json:"start_time,omitzero"`
}

// A Purge deletes the messages that match a filter, and are before a sequence number. "" matches all.
type Purge struct {
	Stream, Filter string
	Before         uint64
}

// Message is a stored message. A read from the leader has no Header.
type Message struct {
	Seq     uint64
	Subject string
	Time    time.Time
	Age     time.Duration       `json:"-"` // as it was read
	Header  map[string][]string `json:"-"`
	Data    []byte
}

// Get returns the value of a header, or "".
func (m Message) Get(header string) string {
	if values := m.Header[header]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// State is what a stream holds.
type State struct {
	Messages  uint64    `json:"messages"`
	FirstSeq  uint64    `json:"first_seq"`
	FirstTime time.Time `json:"first_ts"`
	LastTime  time.Time `json:"last_ts"`
}
