// Command backend takes the shooter's players from the queue to a stored result. It knows tickmesh only through NATS,
// and keeps nothing in memory, so it can be killed at any moment. README.md, in the folder above, has its settings.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
)

type backend struct {
	nc      *nats.Conn
	results string // a folder
}

func main() {
	options := []nats.Option{
		nats.UserInfo(os.Getenv("NATS_USER"), os.Getenv("NATS_PASSWORD")),
		// Leave a node that has gone silent within seconds, and never give up.
		nats.PingInterval(time.Second), nats.MaxPingsOutstanding(2),
		nats.MaxReconnects(-1), nats.ReconnectWait(100 * time.Millisecond),
	}
	if ca := os.Getenv("NATS_CA"); ca != "" {
		options = append(options, nats.RootCAs(ca))
	}
	nc, err := nats.Connect(cmp.Or(os.Getenv("NATS_URL"), nats.DefaultURL), options...)
	if err != nil {
		log.Fatal(err)
	}
	b := backend{nc, cmp.Or(os.Getenv("RESULTS"), "results")}
	go func() { log.Fatal(b.collect(context.Background())) }()

	http.Handle("GET /", http.FileServer(http.Dir("../web")))
	http.Handle("POST /play", route(b.play))
	http.Handle("POST /cancel", route(b.cancel))
	http.Handle("POST /rematch", route(b.rematch))
	http.Handle("POST /end", route(b.end))
	// It trusts whoever calls, so it listens on loopback. A real one knows who its players and its operators are.
	log.Fatal(http.ListenAndServe("127.0.0.1:"+cmp.Or(os.Getenv("PORT"), "8080"), nil))
}

// A route replies with JSON, or with 202 if it has nothing yet. A refusal is 400, and what is worth another try 503.
type route func(ctx context.Context, query func(string) string) (json.RawMessage, error)

func (f route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	reply, err := f(r.Context(), r.FormValue)
	switch {
	case err != nil && passing(err):
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadRequest)
	case reply == nil:
		w.WriteHeader(http.StatusAccepted)
	default:
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(reply) // a caller who misses it asks again
	}
}

type object = map[string]any

// A refusal is an error of the API.
type refusal struct{ Code, Message string }

func (r *refusal) Error() string { return r.Message }

func passing(err error) bool {
	r, ok := errors.AsType[*refusal](err)
	return !ok || slices.Contains([]string{"busy", "full", "timeout", "unavailable"}, r.Code)
}

// call makes a request of the API. Each one in this program is safe to repeat.
func call[Reply any](ctx context.Context, nc *nats.Conn, name string, request object) (reply Reply, err error) {
	ctx, cancel := context.WithTimeout(ctx, 12*time.Second)
	defer cancel()
	body, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	message, err := nc.RequestWithContext(ctx, "tickmesh.api."+name, body)
	if err != nil {
		return reply, err
	}
	var failed struct{ Error *refusal }
	if json.Unmarshal(message.Data, &failed) == nil && failed.Error != nil {
		return reply, failed.Error
	}
	err = json.Unmarshal(message.Data, &reply)
	return reply, err
}
