// Package pages serves the pages that are built into the binary. Their source is in web/pages,
// and `npm run pages` builds them.
package pages

import (
	"embed"
	"io/fs"
	"net/http"
	"strings"
)

//go:embed dist
var built embed.FS

// Client is the TypeScript client, as one JavaScript module.
//
//go:embed dist/tickmesh.js
var Client string

// Inspector serves the inspector's files.
func Inspector() http.Handler { return page("inspector", nil) }

// Playground serves the playground's files. The page may connect to the WebSocket URLs given.
func Playground(websockets ...string) http.Handler { return page("playground", websockets) }

func page(name string, websockets []string) http.Handler {
	files, _ := fs.Sub(built, "dist/"+name) // the path is valid
	server := http.FileServerFS(files)
	// Trusted types without a policy make every way of turning text into markup throw.
	policy := "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; style-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; " +
		"frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'; " +
		strings.Join(append([]string{"connect-src 'self'"}, websockets...), " ")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-cache")
		if strings.HasSuffix(r.URL.Path, ".js") { // Windows's registry can call it text/plain
			h.Set("Content-Type", "text/javascript; charset=utf-8")
		}
		server.ServeHTTP(w, r)
	})
}
