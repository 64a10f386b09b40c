// Package playground is the backend of the demo's page: it hands out tokens, keeps bots in the
// matches, and kills nodes on request. It runs in the demo's own process, and no node has its routes.
package playground

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/observe/pages"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	"github.com/tickmesh/tickmesh/internal/storage/store"
	"github.com/tickmesh/tickmesh/internal/tools/demo"
	"github.com/tickmesh/tickmesh/internal/transport/origin"
)

const (
	maxRequest = 4 << 10
	// downFor is how long a killed node stays dead.
	downFor = 5 * time.Second
	// tryFor is how long one call waits, since it is lost if its node is killed.
	tryFor = 1500 * time.Millisecond
	// lookEvery is how often it looks for a node that has ended.
	lookEvery = 250 * time.Millisecond
)

type playground struct {
	life    context.Context
	work    sync.WaitGroup
	cluster *demo.Cluster
	api     api.Client
	say     func(format string, args ...any)
	run     string // tells this process from the next
	games   []string

	opening sync.Mutex // held while a room is opened or closed
	mu      sync.Mutex
	rooms   map[string]*room // by scene
	opened  int
	down    map[string]bool // the nodes that were killed or have ended, until they are back
}

// Serve serves the playground on a loopback listener until ctx ends. The page offers the games given, which
// are some of Games, and opens the first. Serve tells say of kills and restarts.
func Serve(ctx context.Context, listener net.Listener, cluster *demo.Cluster, games []string, say func(string, ...any)) error {
	conn, err := store.Connect(cluster.URL(), nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithCancel(ctx)
	p := &playground{life: ctx, cluster: cluster, api: api.Client{Conn: conn}, say: say, run: rand.Text(), games: games,
		rooms: map[string]*room{}, down: map[string]bool{}}
	defer p.work.Wait()
	defer cancel()

	var websockets []string
	for _, n := range cluster.Nodes() {
		websockets = append(websockets, "ws://"+n.HTTP+"/play")
	}
	mux := http.NewServeMux()
	mux.Handle("GET /", pages.Playground(websockets...))
	mux.Handle("POST /api/join", route(p.join))
	mux.Handle("POST /api/status", route(p.status))
	mux.Handle("POST /api/kill", route(p.kill))
	server := &http.Server{Handler: mux, ReadTimeout: 5 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10,
		BaseContext: func(net.Listener) context.Context { return ctx }}
	p.work.Go(p.watchNodes)
	p.work.Go(func() {
		p.closeIdleRooms()
		ending, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if server.Shutdown(ending) != nil {
			_ = server.Close()
		}
	})
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func route[Request, Reply any](answer func(context.Context, Request) (Reply, error)) http.Handler {
	return origin.Local(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request Request
		body := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequest))
		body.DisallowUnknownFields()
		if err := body.Decode(&request); err != nil {
			api.WriteHTTP(w, nil, api.Errorf(protocol.Invalid, "the request is not the JSON that it should be: %v", err))
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), 3*protocol.RequestTimeout)
		defer cancel()
		reply, err := answer(ctx, request)
		api.WriteHTTP(w, reply, err)
	}))
}

// repeat repeats a call, which must be safe to repeat, through a failover.
func repeat[Request, Reply any](ctx context.Context, call func(context.Context, Request) (Reply, error), request Request) (reply Reply, err error) {
	lost := func(err error) bool { return api.Transient(err) || errors.Is(err, context.DeadlineExceeded) }
	err = retry.Policy{Every: 100 * time.Millisecond, If: lost}.Do(ctx, func() (err error) {
		try, cancel := context.WithTimeout(ctx, tryFor)
		defer cancel()
		reply, err = call(try, request)
		return err
	})
	return reply, err
}

type joinRequest struct {
	Game   string `json:"game"`   // arena by default
	Mode   string `json:"mode"`   // of arena
	Player string `json:"player"` // empty for a spectator
	Delay  string `json:"delay"`  // of a spectator
}

func (p *playground) join(ctx context.Context, r joinRequest) (api.Seat, error) {
	s, err := sceneOf(r.Game, r.Mode)
	if err != nil {
		return api.Seat{}, err
	}
	match, err := p.open(ctx, s)
	if err != nil {
		return api.Seat{}, err
	}
	if r.Player == "" {
		return repeat(ctx, p.api.Watch, api.Watch{ID: match, Zone: s.zone, Delay: r.Delay})
	}
	if slices.ContainsFunc(s.bots, func(bot api.Join) bool { return bot.Player == r.Player }) {
		return api.Seat{}, api.Errorf(protocol.Conflict, "a bot has that name")
	}
	return repeat(ctx, p.api.Join, api.Join{ID: match, Player: r.Player, Team: s.team, Zone: s.zone})
}
