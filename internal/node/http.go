package node

import (
	"crypto/subtle"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/transport/origin"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
	"github.com/tickmesh/tickmesh/internal/transport/ws"
)

// maxVisitors is how many connections the HTTP port has room for beside the players'.
const maxVisitors = 1024

// webServer is the node's HTTP port. Routes are added to it as the node starts.
type webServer struct {
	address   string
	mux       *http.ServeMux
	secret    *secret.Secret
	publicURL string
	node      atomic.Pointer[Node] // for the probes; nil while it is starting
}

func listenHTTP(c Config, life *lifecycle, key *secret.Secret, metrics http.Handler) (*webServer, error) {
	secure, err := c.tls()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", c.bound(c.HTTPPort))
	if err != nil {
		return nil, fmt.Errorf("http-port: %w", err)
	}
	mux := http.NewServeMux()
	s := &webServer{address: c.advertised(listener.Addr().(*net.TCPAddr).Port), mux: mux, secret: key, publicURL: c.PublicURL}
	listener = netutil.LimitListener(listener, c.MaxPeers+core.MaxRefused+ws.MaxHandshakes+maxVisitors)
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	mux.HandleFunc("GET /healthz", s.healthz)
	mux.HandleFunc("GET /readyz", s.readyz)
	mux.Handle("GET /metrics", metrics)
	mux.Handle("GET /debug/pprof/", s.admin(pprof.Index))
	mux.Handle("GET /debug/pprof/profile", s.admin(pprof.Profile))
	mux.Handle("GET /debug/pprof/trace", s.admin(pprof.Trace))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 16 << 10,
		ErrorLog: slog.NewLogLogger(c.Log.Handler(), slog.LevelDebug)}
	go func() { _ = server.Serve(listener) }()
	life.onClose(func() { _ = server.Close() })
	return s, nil
}

// healthz fails only for what a restart cures.
func (s *webServer) healthz(w http.ResponseWriter, _ *http.Request) {
	if n := s.node.Load(); n != nil && n.core.Ready() {
		if err := n.store.Fault(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
	}
	fmt.Fprintln(w, "ok")
}

func (s *webServer) readyz(w http.ResponseWriter, _ *http.Request) {
	if n := s.node.Load(); n == nil || !n.core.Ready() {
		http.Error(w, "starting or draining", http.StatusServiceUnavailable)
	} else if err := n.store.Healthy(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	} else {
		fmt.Fprintln(w, "ready")
	}
}

// admin guards a route with the admin token, or on a node that has no secret, against other pages.
func (s *webServer) admin(route http.HandlerFunc) http.Handler {
	if s.secret.Development() && s.publicURL != "" && !origin.Loopback(s.publicURL) {
		// A proxy on this machine makes anybody's request look like a local one.
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "with a --public-url beyond loopback this route needs the admin token, so give the node a secret", http.StatusForbidden)
		})
	}
	if s.secret.Development() {
		return origin.Local(route)
	}
	want := []byte("Bearer " + s.secret.AdminToken())
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), want) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "this route needs the admin token", http.StatusUnauthorized)
			return
		}
		route(w, r)
	})
}
