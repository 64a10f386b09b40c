package inspector

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/observe/history"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

const (
	matchesShown = 50
	playersShown = 3 // of a listed match: those that a search has found
	entriesShown = 300
	// storeChecked is how long one look at the store does for all pages.
	storeChecked = time.Second
)

func (s *Server) overview(ctx context.Context, _ *http.Request) (any, error) {
	status, err := s.Core.Admin.Status(ctx, "", struct{}{})
	return struct {
		api.Cluster
		Self    string `json:"self"`
		Jaeger  string `json:"jaeger,omitempty"`
		Tracing bool   `json:"tracing"`
	}{status, s.Node, strings.TrimSuffix(s.JaegerURL, "/"), s.Core.Env.Telemetry.Tracing()}, err
}

func (s *Server) list(ctx context.Context, r *http.Request) (any, error) {
	q := r.URL.Query()
	page, err := s.Core.Matches.List(ctx, "", api.List{Search: q.Get("search"), Sort: q.Get("sort"), Node: q.Get("node"), After: q.Get("after"), Limit: matchesShown})
	search := strings.ToLower(q.Get("search"))
	for i, m := range page.Matches {
		found := slices.DeleteFunc(m.Players, func(p api.Player) bool { return search == "" || !strings.Contains(strings.ToLower(p.Player), search) })
		page.Matches[i].Players = found[:min(len(found), playersShown)]
	}
	return page, err
}

func (s *Server) games(ctx context.Context, _ *http.Request) (any, error) {
	var reply struct {
		Games      []api.GameVersion `json:"games"`
		Pools      []api.Pool        `json:"pools"`
		Queue      string            `json:"queue,omitempty"` // its node
		GamesError string            `json:"games_error,omitempty"`
		PoolsError string            `json:"pools_error,omitempty"`
	}
	games, err := s.Core.Games.List(ctx, "", api.GameFilter{})
	reply.Games, reply.GamesError = games.Games, problem(err)
	status, err := s.Core.Admin.Status(ctx, "", struct{}{})
	if i := slices.IndexFunc(status.Nodes, func(n api.Node) bool { return n.Queue }); i >= 0 {
		reply.Queue = status.Nodes[i].Name
		reply.Pools, err = s.Core.Admin.Pools(ctx, reply.Queue)
	} else if status.NoQuorum || slices.ContainsFunc(status.Nodes, func(n api.Node) bool { return n.Uncounted }) {
		reply.PoolsError = "the queue may be on a node that does not answer"
	}
	reply.PoolsError = cmp.Or(problem(err), reply.PoolsError)
	return reply, nil
}

// history returns the newest entries of some kinds that concern a node or a match, or the moves away from a node.
func (s *Server) history(ctx context.Context, r *http.Request) (any, error) {
	q := r.URL.Query()
	node, left, match, kinds := q.Get("node"), q.Get("left"), q.Get("match"), q["kind"]
	entries, err := s.Core.Env.History.Read(ctx)
	entries = slices.DeleteFunc(entries, func(e history.Entry) bool {
		return node != "" && e.Node != node && e.From != node || left != "" && (e.From != left || e.Node == left) ||
			match != "" && e.Match != match || len(kinds) > 0 && !slices.Contains(kinds, e.Kind)
	})
	return struct {
		Entries []history.Entry `json:"entries"`
		Total   int             `json:"total"`
		Error   string          `json:"error,omitempty"`
	}{append([]history.Entry{}, entries[:min(len(entries), entriesShown)]...), len(entries), problem(err)}, nil
}

type storeReport struct {
	Streams        []journal.StreamHealth   `json:"streams"`
	Consumers      []journal.ConsumerHealth `json:"consumers"`
	ConsumersError string                   `json:"consumers_error,omitempty"`
}

// A storeCheck is the latest look at the store.
type storeCheck struct {
	mu     sync.Mutex
	at     time.Time
	names  []string // the last that the store has given
	report storeReport
}

func (s *Server) storeHealth(ctx context.Context, _ *http.Request) (any, error) {
	c := &s.store
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.at) < storeChecked {
		return c.report, nil
	}
	// Other pages get this result too, so it does not end with this one's request.
	step := func() (context.Context, context.CancelFunc) {
		return context.WithTimeout(context.WithoutCancel(ctx), promptly)
	}
	naming, cancel := step()
	defer cancel()
	if names, err := journal.AllStreams(naming, s.Conn); err == nil {
		c.names = names
	} else if c.names == nil {
		c.names = []string{schema.EventStream}
		for shard := range schema.Shards {
			c.names = append(c.names, schema.StreamName(shard))
		}
	}
	checking, cancel := step()
	defer cancel()
	report := storeReport{Streams: make([]journal.StreamHealth, len(c.names))}
	var checks sync.WaitGroup
	for i, name := range c.names {
		checks.Go(func() { report.Streams[i] = journal.CheckStream(checking, s.Conn, name) })
	}
	consumers, err := journal.CheckConsumers(checking, s.Conn)
	checks.Wait()
	report.Consumers, report.ConsumersError = append([]journal.ConsumerHealth{}, consumers...), problem(err)
	c.at, c.report = time.Now(), report
	return report, nil
}
