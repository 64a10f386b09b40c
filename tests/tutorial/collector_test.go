//go:build linux && !jaeger

package tutorial

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
)

// startJaeger stands in for it, on its two ports: a query is answered with all that was exported.
func startJaeger(r *reader) {
	var mu sync.Mutex
	var exports []byte
	handler := http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		mu.Lock()
		defer mu.Unlock()
		exports = append(exports, body...)
		if request.Method == http.MethodGet {
			_, _ = w.Write(exports)
		}
	})
	for _, address := range []string{"127.0.0.1:4318", "127.0.0.1:16686"} {
		listener, err := net.Listen("tcp", r.local.Replace(address))
		must(r, err)
		server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
		server.Start()
		r.Cleanup(server.Close)
	}
}
