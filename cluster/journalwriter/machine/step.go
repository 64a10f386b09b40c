// Package machine holds the rules for writing a zone's journal and a match's key events, as pure state machines.
// Each call returns a Step. The driver makes its request, and passes the reply to Handle, until a Step has none.
package machine

import (
	"time"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// Step is what to do next.
type Step struct {
	// Request is a streams.Write, Query or Purge, or a ListEarlier. It is nil when the operation is over.
	Request any
	Pause   time.Duration // before the request
	Timeout time.Duration
	// Err is the operation's result, or, with a Request, the reason for trying again.
	Err error
}

// ListEarlier asks for the matches that have had a zone's id before.
type ListEarlier schema.ZoneID

// Reply is the answer to a request.
type Reply struct {
	streams.Message // that was read, or the Seq of one that was written
	Earlier         []schema.Earlier
	Err             error
}

// attempts paces the requests of one operation.
type attempts struct{ backoff streams.Backoff }

func (a *attempts) reset() {
	a.backoff = streams.Backoff{Timeout: streams.WriteTimeout, Seed: a.backoff.Seed}
}

func (a *attempts) ask(request any) Step { return Step{Request: request, Timeout: a.backoff.Timeout} }

// retry puts a pause before a step, or ends the operation if the failure is permanent.
func (a *attempts) retry(err error, next Step) Step {
	pause, again := a.backoff.Failed(err)
	if !again {
		return Step{Err: err}
	}
	return Step{Request: next.Request, Pause: pause, Timeout: a.backoff.Timeout, Err: err}
}
