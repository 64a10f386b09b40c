package node

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"golang.org/x/net/netutil"

	"github.com/tickmesh/tickmesh/internal/transport/origin"
	"github.com/tickmesh/tickmesh/internal/transport/ws"
)

// maxVisitors is how many connections the HTTP port has room for beside the players'.
const maxVisitors = 1024

// listenHTTP comes before the node joins, so that probes are answered while it waits for the others.
func (n *Node) listenHTTP(context.Context) error {
	secure, err := n.config.tls()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", n.bind(n.config.HTTPPort))
	if err != nil {
		return fmt.Errorf("http-port: %w", err)
	}
	n.httpAddr = n.advertised(listener.Addr().(*net.TCPAddr).Port)
	listener = netutil.LimitListener(listener, n.config.MaxPeers+refusing+ws.MaxHandshakes+maxVisitors)
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	mux := http.NewServeMux()
	n.mux = mux
	mux.HandleFunc("GET /healthz", n.healthz)
	mux.HandleFunc("GET /readyz", n.readyz)
	mux.Handle("GET /metrics", n.env.Telemetry.Handler())
	mux.Handle("GET /debug/pprof/", n.admin(pprof.Index))
	mux.Handle("GET /debug/pprof/profile", n.admin(pprof.Profile))
	mux.Handle("GET /debug/pprof/trace", n.admin(pprof.Trace))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 16 << 10,
		ErrorLog: slog.NewLogLogger(n.env.Log.Handler(), slog.LevelDebug)}
	go func() { _ = server.Serve(listener) }()
	n.onClose(func() { _ = server.Close() })
	return nil
}

// healthz fails only for what a restart cures.
func (n *Node) healthz(w http.ResponseWriter, _ *http.Request) {
	if n.ready.Load() { // before that, there may be no store
		if err := n.store.Fault(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
	}
	fmt.Fprintln(w, "ok")
}

func (n *Node) readyz(w http.ResponseWriter, _ *http.Request) {
	if !n.ready.Load() {
		http.Error(w, "starting or draining", http.StatusServiceUnavailable)
	} else if err := n.store.Healthy(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	} else {
		fmt.Fprintln(w, "ready")
	}
}

// admin guards a route with the admin token, or on a node that has no secret, against other pages.
func (n *Node) admin(route http.HandlerFunc) http.Handler {
	if n.secret.Development() && n.config.PublicURL != "" && !origin.Loopback(n.config.PublicURL) {
		// A proxy on this machine makes anybody's request look like a local one.
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "with a --public-url beyond loopback this route needs the admin token, so give the node a secret", http.StatusForbidden)
		})
	}
	if n.secret.Development() {
		return origin.Local(route)
	}
	want := []byte("Bearer " + n.secret.AdminToken())
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), want) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "this route needs the admin token", http.StatusUnauthorized)
			return
		}
		route(w, r)
	})
}
