package inspector

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/observe/inspect"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

const (
	// inspectFor is how long a request waits for a match, which may be between two owners.
	inspectFor = time.Second
	// A cluster of over fewNodes is asked as a whole only so often. In between, only the nodes that had something are.
	fewNodes, askAllEvery = 12, 2 * time.Second
	maxFilter             = 16 // players
)

// An ending is when and where a match's journal was closed.
type ending struct {
	At   time.Time `json:"at,omitzero"`
	Node string    `json:"node"`
}

// inspection is the page of one match, with the marks of the last `within` milliseconds.
func (s *Server) inspection(ctx context.Context, r *http.Request) (any, error) {
	within, err := number(r, "within", 16)
	if err != nil {
		return nil, err
	}
	players, err := playersOf(r)
	if err != nil {
		return nil, err
	}
	m, err := s.match(ctx, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	reply := struct {
		Match api.Match `json:"match"`
		Ended *ending   `json:"ended,omitempty"`
		inspect.Gathered
	}{Match: m}
	if m.Status == "ended" {
		if tail, err := s.Core.Env.Journal.Tail(ctx, actors.ZoneID(m.ID)); err == nil && tail.Closed {
			reply.Ended = &ending{tail.Written, membership.NameOf(tail.Owner)}
		}
	}
	zoneNodes := []string{m.Node}
	for _, z := range m.Zones {
		zoneNodes = append(zoneNodes, z.Node)
	}
	nonce, _ := api.ParseNonce(m.Nonce) // a node wrote it
	reply.Gathered = s.gather(ctx, zoneNodes, inspect.Question{Match: m.ID, Nonce: nonce, Within: time.Duration(within) * time.Millisecond, Players: players})
	return reply, nil
}

func playersOf(r *http.Request) ([]string, error) {
	players := r.URL.Query()["player"]
	if len(players) > maxFilter || slices.ContainsFunc(players, func(name string) bool { return len(name) > protocol.MaxName }) {
		return nil, api.Errorf(protocol.Invalid, "player: give up to %d names of up to %d bytes", maxFilter, protocol.MaxName)
	}
	return players, nil
}

// match is match.get with the match's trouble. Of one that does not answer, it returns what the listing has.
func (s *Server) match(ctx context.Context, id string) (api.Match, error) {
	getting, cancel := context.WithTimeout(ctx, inspectFor)
	defer cancel()
	m, err := s.Core.Matches.Get(getting, "", api.Ref{ID: id})
	if err != nil && !api.Transient(err) || m.Status == "ended" {
		return m, err
	}
	listing, cancel := context.WithTimeout(ctx, promptly/2)
	defer cancel()
	page, _ := s.Core.Matches.List(listing, "", api.List{ID: id, Node: m.Node, Limit: 1}) // the request is valid
	switch {
	case len(page.Matches) == 0:
		return m, err
	case err != nil:
		return page.Matches[0], nil
	}
	m.Trouble = page.Matches[0].Trouble
	return m, nil
}

// A gatewayList is the nodes that have lately had some of a match's players.
type gatewayList struct {
	mu       sync.Mutex
	names    []string
	askedAll time.Time
}

func (s *Server) gather(ctx context.Context, zoneNodes []string, q inspect.Question) inspect.Gathered {
	members, known := s.Cluster.Members(), s.gateways.renew(q.Match, func() *gatewayList { return new(gatewayList) })
	known.mu.Lock()
	all, some := len(members) <= fewNodes || time.Since(known.askedAll) >= askAllEvery, slices.Concat(known.names, zoneNodes)
	known.mu.Unlock()
	var nodes []string
	for _, m := range members {
		if m.Status != membership.Starting && (all || slices.Contains(some, m.Name)) {
			nodes = append(nodes, m.Name)
		}
	}
	gathered := s.Core.Env.Inspector.Gather(ctx, s.Conn, s.Node, nodes, q)
	if all && q.Moment == nil {
		known.mu.Lock()
		defer known.mu.Unlock()
		known.names, known.askedAll = gathered.Gateways, time.Now()
	}
	return gathered
}

type keyEvent struct {
	api.Event
	Trace string `json:"trace,omitempty"` // of the backend's command that it came from
}

// events returns some of a match's key events, from a place in their stream on, and the place after them.
func (s *Server) events(ctx context.Context, r *http.Request) (any, error) {
	from, err := number(r, "from", 63)
	if err != nil {
		return nil, err
	}
	nonce, err := api.ParseNonce(r.URL.Query().Get("nonce"))
	if err != nil {
		return nil, err
	}
	messages, err := s.Core.Env.Journal.Streams().ReadBatch(ctx, schema.EventStream, schema.Events(r.PathValue("id")), max(from, 1))
	if err != nil {
		return nil, api.Errorf(protocol.Unavailable, "the key events cannot be read: %v", err)
	}
	events := []keyEvent{}
	for _, m := range messages {
		from = m.Seq + 1
		e := keyEvent{Trace: inspect.TraceID(m.Get("traceparent"))}
		if own, _ := api.ParseNonce(m.Get(schema.NonceHeader)); own == nonce && json.Unmarshal(m.Data, &e.Event) == nil {
			events = append(events, e)
		}
	}
	return struct {
		Events []keyEvent `json:"events"`
		Next   uint64     `json:"next"`
	}{events, from}, nil
}
