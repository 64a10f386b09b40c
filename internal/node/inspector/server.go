// Package inspector answers the requests of the inspector's page, for the whole cluster. They are not part of the
// compatibility promise. The node checks the admin token before it passes one on.
package inspector

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/protocol"
)

const (
	// maxRequests is how many a node works on at once.
	maxRequests = 32
	// promptly is how long the page's polls wait for the rest of the cluster. They go on with what they have.
	promptly = 800 * time.Millisecond
)

// Config is the node that serves the page.
type Config struct {
	Node, JaegerURL string
	Core            *core.Core
	Cluster         *cluster.Cluster
	Conn            *nats.Conn  // one that receives this node's own messages
	Games           []game.Game // that are compiled in
}

// Server is an http.Handler.
type Server struct {
	Config
	mux   *http.ServeMux
	slots chan struct{} // a semaphore

	store    storeCheck
	gateways leases[*gatewayList]
	watchers leases[*watcher]
	replays  leases[*recording]
}

// New makes a Server, which does nothing until it is asked.
func New(c Config) *Server {
	s := &Server{Config: c, mux: http.NewServeMux(), slots: make(chan struct{}, maxRequests)}
	s.gateways = leases[*gatewayList]{limit: 2 * maxRequests, term: 10 * time.Second, end: func(*gatewayList) {}}
	s.watchers = leases[*watcher]{limit: maxWatchers, term: 3 * time.Second, end: (*watcher).close}
	s.replays = leases[*recording]{limit: maxReplays, term: time.Minute, end: (*recording).close}
	s.route("GET /inspect/api/cluster", promptly, s.overview)
	s.route("GET /inspect/api/store", 2*promptly, s.storeHealth)
	s.route("GET /inspect/api/games", 2*promptly, s.games)
	s.route("GET /inspect/api/history", 2*promptly, s.history)
	s.route("GET /inspect/api/matches", promptly, s.list)
	s.route("GET /inspect/api/matches/{id}", 3*promptly, s.inspection)
	s.route("GET /inspect/api/matches/{id}/events", 2*promptly, s.events)
	s.route("GET /inspect/api/matches/{id}/live", promptly, s.live)
	s.route("GET /inspect/api/matches/{id}/replay", fetchWithin, s.clip)
	s.route("GET /inspect/api/matches/{id}/moment", fetchWithin, s.moment)
	s.route("POST /inspect/api/matches/{id}/kick", protocol.RequestTimeout, s.kick)
	s.route("POST /inspect/api/matches/{id}/end", protocol.RequestTimeout, s.end)
	s.route("POST /inspect/api/nodes/{node}/drain", protocol.RequestTimeout, s.drain)
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// Close frees what is kept for the pages that are open.
func (s *Server) Close() {
	s.gateways.endAll()
	s.watchers.endAll()
	s.replays.endAll()
}

func (s *Server) route(pattern string, within time.Duration, answer func(context.Context, *http.Request) (any, error)) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		reply, err := func() (any, error) {
			select {
			case s.slots <- struct{}{}:
				defer func() { <-s.slots }()
			default:
				return nil, api.Errorf(protocol.Busy, "the node is working on %d requests of the inspector", maxRequests)
			}
			if err := protocol.CheckID("id", cmp.Or(r.PathValue("id"), "-")); err != nil {
				return nil, api.Errorf(protocol.Invalid, "%v", err)
			}
			ctx, cancel := context.WithTimeout(r.Context(), within)
			defer cancel()
			return answer(ctx, r)
		}()
		api.WriteHTTP(w, reply, err)
	})
}

// number reads a parameter of so many bits, which is zero if it is missing.
func number(r *http.Request, name string, bits int) (uint64, error) {
	text := r.URL.Query().Get(name)
	n, err := strconv.ParseUint(cmp.Or(text, "0"), 10, bits)
	if err != nil {
		return 0, api.Errorf(protocol.Invalid, "%s: %.40q is not a whole number of up to %d bits", name, text, bits)
	}
	return n, nil
}

// problem is an error as text beside what could be answered all the same.
func problem(err error) string {
	if err == nil {
		return ""
	}
	return api.AsError(err).Message
}
