// Package inspect gathers what the inspector shows. Each node records its own part in a match, and
// only while somebody is looking at that match; the node that serves the page asks them all.
package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

const (
	// maxCaptures is how many matches can be inspected at once.
	maxCaptures = 32
	// lease is how long a match is recorded after the last look at it.
	lease = 10 * time.Second
)

// Recorder holds a node's captures. The zero value is ready, and safe from any goroutine.
type Recorder struct {
	captures sync.Map // match to *Capture

	mu    sync.Mutex // for writers
	count int        // of captures
}

// Capture returns a match's capture, or nil unless it is being inspected. It takes no lock.
func (r *Recorder) Capture(match string) *Capture {
	stored, _ := r.captures.Load(match)
	c, _ := stored.(*Capture)
	return c
}

// record starts a match's capture, or keeps it running. It returns nil if there are too many.
func (r *Recorder) record(match string, lease time.Duration) *Capture {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.Capture(match); c != nil {
		running := c.expiry.Stop()
		if running {
			c.expiry.Reset(lease)
			return c
		}
		r.count-- // it has expired, and is replaced below
	}
	if r.count >= maxCaptures {
		return nil
	}
	c := newCapture()
	c.expiry = time.AfterFunc(lease, func() { r.expire(match, c) })
	r.captures.Store(match, c)
	r.count++
	return c
}

func (r *Recorder) expire(match string, c *Capture) {
	r.mu.Lock()
	defer r.mu.Unlock()
	deleted := r.captures.CompareAndDelete(match, c)
	if deleted {
		r.count--
	}
}

const (
	// subject, with a node's name after it, is where that node is asked. Its number is the format's version.
	subject = "tickmesh.admin.inspect.2."
	// answerTimeout is how long a node has to answer. The page is live, so it goes on without one that is slow.
	answerTimeout = 500 * time.Millisecond
	// maxQuestions may wait for a node; further ones go unanswered.
	maxQuestions = 256
)

// Question asks for a match's report.
type Question struct {
	Match   string
	Nonce   uint64        // of the match whose Actions are wanted, since a rematch has the same id
	Within  time.Duration // the age of the oldest Mark that is wanted
	Players []string      // whose Actions are wanted; with none, everybody's
	Moment  *Moment       // if set, only its Actions are
}

type answer struct {
	Report
	Error string `json:"error,omitempty"`
}

func (r *Recorder) answer(node string, q Question) answer {
	t := r.record(q.Match, lease)
	if t == nil {
		return answer{Error: fmt.Sprintf("%d matches are being inspected already", maxCaptures)}
	}
	return answer{Report: t.report(node, q)}
}

// Serve answers the other nodes' questions, for as long as the connection is open.
func (r *Recorder) Serve(conn *nats.Conn, node string) error {
	sub, err := conn.Subscribe(subject+node, func(m *nats.Msg) {
		var q Question
		a := answer{Error: "the question is malformed"}
		if json.Unmarshal(m.Data, &q) == nil && protocol.ValidID(q.Match) {
			a = r.answer(node, q)
		}
		body, _ := json.Marshal(a) // it is plain data
		_ = m.Respond(body)        // the asker says so if nothing comes
	})
	if err != nil {
		return err
	}
	return sub.SetPendingLimits(maxQuestions, maxQuestions<<12)
}

// Gathered is the nodes' reports together.
type Gathered struct {
	Report
	Gaps     []string `json:"gaps,omitempty"` // who has not reported, and why
	Gateways []string `json:"-"`              // the nodes that have seen the match's players
}

// Gather asks nodes about a match, which makes them record it.
func (r *Recorder) Gather(ctx context.Context, conn *nats.Conn, self string, nodes []string, q Question) (all Gathered) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	body, _ := json.Marshal(q)
	answers := make([]answer, len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		asking.Go(func() {
			if node == self { // a node's connection does not hear itself
				answers[i] = r.answer(node, q)
				return
			}
			m, err := conn.RequestWithContext(ctx, subject+node, body)
			if err == nil {
				err = json.Unmarshal(m.Data, &answers[i])
			}
			if err != nil {
				answers[i] = answer{Error: "no answer"}
			}
		})
	}
	asking.Wait()
	all = Gathered{Report: Report{Marks: map[string][]Mark{}, Links: []Link{}, Actions: []Action{}}}
	for i, a := range answers {
		if a.Error != "" {
			all.Gaps = append(all.Gaps, nodes[i]+": "+a.Error)
		} else if len(a.Links)+len(a.Actions) > 0 {
			all.Gateways = append(all.Gateways, nodes[i])
		}
		for player, marks := range a.Marks {
			all.Marks[player] = append(all.Marks[player], marks...)
		}
		all.Links, all.Actions, all.Spectators = append(all.Links, a.Links...), append(all.Actions, a.Actions...), all.Spectators+a.Spectators
	}
	// A player who has just moved is known to two gateways.
	slices.SortStableFunc(all.Links, func(a, b Link) int { return cmp.Or(cmp.Compare(a.Player, b.Player), cmp.Compare(a.Age, b.Age)) })
	all.Links = slices.CompactFunc(all.Links, func(a, b Link) bool { return a.Player == b.Player && a.Player != "" })
	if q.Moment == nil {
		all.Actions = newest(all.Actions)
	}
	return all
}
