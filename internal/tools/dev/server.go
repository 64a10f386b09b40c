package dev

import (
	_ "embed"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/observe/pages"
	"github.com/tickmesh/tickmesh/internal/transport/origin"
)

//go:embed reload.js
var reloadScript string

func (p *project) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /.tickmesh/reload.js", func(w http.ResponseWriter, _ *http.Request) { script(w, reloadScript) })
	mux.HandleFunc("GET /.tickmesh/status", p.serveStatus)
	mux.HandleFunc("/", p.serve)
	return origin.Local(mux)
}

func script(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", "text/javascript; charset=utf-8")
	fmt.Fprint(w, text)
}

func (p *project) serveStatus(w http.ResponseWriter, _ *http.Request) {
	p.mu.Lock()
	status := map[string]any{"page": p.page, "problems": strings.Join(slices.Sorted(maps.Values(p.problems)), "\n\n")}
	p.mu.Unlock()
	api.WriteHTTP(w, status, nil)
}

// serve answers with a file of web if there is one, and otherwise asks the backend.
func (p *project) serve(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	page, backend, game := p.page, p.backend, p.rules.Game
	p.mu.Unlock()
	name := strings.TrimPrefix(r.URL.Path, "/")
	if strings.HasSuffix(r.URL.Path, "/") {
		name += "index.html"
	}
	web := os.DirFS(filepath.Join(p.Dir, webDir))
	file, err := fs.ReadFile(web, name)
	isFile := err == nil && r.Method == http.MethodGet
	w.Header().Set("Cache-Control", "no-store")
	switch {
	case isFile && path.Ext(name) == ".html":
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		fmt.Fprintf(w, "%s<script type=\"module\" src=\"/.tickmesh/reload.js?page=%d\"></script>\n", file, page)
	case isFile && path.Ext(name) == ".js": // Windows's registry can call it text/plain
		script(w, string(file))
	case isFile:
		http.ServeFileFS(w, r, web, name)
	case name == "tickmesh.js":
		script(w, pages.Client)
	case backend != nil:
		proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: backend.addr})
		proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, "the backend does not answer: "+err.Error(), http.StatusBadGateway)
		}
		proxy.ServeHTTP(w, r)
	case name == "join" && r.Method == http.MethodPost:
		seat, err := p.api.Join(r.Context(), api.Join{Game: game, Player: r.URL.Query().Get("player")})
		api.WriteHTTP(w, seat, err)
	default:
		http.NotFound(w, r)
	}
}
