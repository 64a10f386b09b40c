package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/observe/inspect"
	"github.com/tickmesh/tickmesh/internal/observe/pages"
	"github.com/tickmesh/tickmesh/internal/protocol"
)

const (
	// maxInspecting is how many of the inspector's requests a node works on at once.
	maxInspecting = 32
	// inspectFor is how long one waits for a match, which may be between two owners.
	inspectFor = time.Second
)

// overview is the inspector's first page.
type overview struct {
	Self string `json:"self"`
	api.Cluster
	api.Page
	Jaeger  string `json:"jaeger,omitempty"`
	Tracing bool   `json:"tracing"`
}

// inspection is its page of one match.
type inspection struct {
	Match api.Match `json:"match"`
	inspect.Report
	Gaps []string `json:"gaps,omitempty"`
}

// inspector answers the requests of the inspector's page.
type inspector struct {
	config  Config
	core    *core.Core
	cluster *cluster.Cluster
	conn    *nats.Conn
}

// serveInspector leaves the page itself open: it holds no data, and asks for the token.
func serveInspector(n *Node) error {
	s, slots := inspector{n.config, n.core, n.cluster, n.store.Conn()}, make(chan struct{}, maxInspecting)
	route := func(answer func(context.Context, *http.Request) (any, error)) http.Handler {
		return n.web.admin(func(w http.ResponseWriter, r *http.Request) {
			select {
			case slots <- struct{}{}:
			default:
				api.WriteHTTP(w, nil, api.Errorf(protocol.Busy, "the node is working on %d requests of the inspector", maxInspecting))
				return
			}
			reply, err := answer(r.Context(), r)
			<-slots
			api.WriteHTTP(w, reply, err)
		})
	}
	n.web.mux.Handle("GET /inspect/api/cluster", route(s.overview))
	n.web.mux.Handle("GET /inspect/api/matches/{id}", route(s.inspection))
	n.web.mux.Handle("GET /inspect/", http.StripPrefix("/inspect", pages.Inspector()))
	for _, pattern := range []string{"GET /{$}", "GET /inspect"} {
		n.web.mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "inspect/") // relative, for a proxy that adds a prefix
			w.WriteHeader(http.StatusFound)
		})
	}
	return n.core.Env.Inspector.Serve(n.store.Conn(), n.config.Name)
}

func (s inspector) overview(ctx context.Context, r *http.Request) (any, error) {
	status, err := s.core.Admin.Status(ctx, "", struct{}{})
	page, listErr := s.core.Matches.List(ctx, "", api.List{Node: r.FormValue("node"), After: r.FormValue("after"), Limit: 50})
	return overview{Self: s.config.Name, Cluster: status, Page: page, Jaeger: strings.TrimSuffix(s.config.JaegerURL, "/"),
		Tracing: s.core.Env.Telemetry.Tracing()}, errors.Join(err, listErr)
}

// inspection leaves out the commands that the page has: those of its epoch from before its tick.
func (s inspector) inspection(ctx context.Context, r *http.Request) (any, error) {
	from, err := strconv.ParseUint(cmp.Or(r.FormValue("from"), "0"), 10, 32)
	if err != nil {
		return nil, api.Errorf(protocol.Invalid, "from: %.40q is not a tick", r.FormValue("from"))
	}
	limited, cancel := context.WithTimeout(ctx, inspectFor)
	defer cancel()
	m, err := s.core.Matches.Get(limited, "", api.Ref{ID: r.PathValue("id")})
	if err != nil {
		return nil, err
	}
	if r.FormValue("epoch") != fmt.Sprint(m.Epoch) {
		from = 0
	}
	var nodes []string
	for _, member := range s.cluster.Members() {
		if member.Peers > 0 || member.Name == m.Node {
			nodes = append(nodes, member.Name)
		}
	}
	report, gaps := s.core.Env.Inspector.Gather(ctx, s.conn, s.config.Name, nodes, inspect.Question{Match: m.ID, Epoch: m.Epoch, From: game.Tick(from)})
	return inspection{m, report, gaps}, nil
}
