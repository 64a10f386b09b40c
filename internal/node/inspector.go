package node

import (
	"net/http"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/node/inspector"
	"github.com/tickmesh/tickmesh/internal/observe/pages"
)

// serveInspector leaves the page itself open: it holds no data, and asks for the token.
func serveInspector(n *Node, games []game.Game) error {
	// The API's connection hears this node's own frames, which the store's does not.
	s := inspector.New(inspector.Config{Node: n.config.Name, JaegerURL: n.config.JaegerURL, Core: n.core, Cluster: n.cluster, Conn: n.api.conn, Games: games})
	n.life.onClose(s.Close)
	for _, pattern := range []string{"GET /inspect/api/", "POST /inspect/api/"} {
		n.web.mux.Handle(pattern, n.web.admin(s.ServeHTTP))
	}
	n.web.mux.Handle("GET /inspect/", http.StripPrefix("/inspect", pages.Inspector()))
	for _, pattern := range []string{"GET /{$}", "GET /inspect"} {
		n.web.mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "inspect/") // relative, for a proxy that adds a prefix
			w.WriteHeader(http.StatusFound)
		})
	}
	return n.core.Env.Inspector.Serve(n.store.Conn(), n.config.Name)
}
