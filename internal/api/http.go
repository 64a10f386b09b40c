package api

import (
	"encoding/json"
	"net/http"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

// WriteHTTP answers a page's request with a reply or a Failure, as NATS would carry it.
func WriteHTTP(w http.ResponseWriter, reply any, err error) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if err != nil {
		failure := AsError(err)
		reply = (Failure{failure})
		switch failure.Code {
		case protocol.Invalid:
			w.WriteHeader(http.StatusBadRequest)
		case protocol.NotFound:
			w.WriteHeader(http.StatusNotFound)
		case protocol.Conflict, protocol.Full, protocol.Ended:
			w.WriteHeader(http.StatusConflict)
		default:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}
	_ = json.NewEncoder(w).Encode(reply) // it fails only if the page has gone
}
