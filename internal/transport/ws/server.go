// Package ws carries players' payloads over WebSocket, and makes it behave like UDP: sending never
// waits, and what a client is too slow to read is lost, not queued.
//
// A client's first binary message is its connect token. Every message after that is one payload.
package ws

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/transport/netcode"
)

const (
	// MaxHandshakes is how many connections may be open that have not shown a good token.
	MaxHandshakes = 1024
	// handshakeFor is how long each of them has to show one.
	handshakeFor = 5 * time.Second

	// BadToken is the close code for a token that is refused. The text is expired, invalid or reused.
	BadToken websocket.StatusCode = 4401
)

// Receiver takes what comes from one connection. Its methods are called from one goroutine.
type Receiver interface {
	// Receive does not keep the payload.
	Receive(payload []byte)
	// Gone is the last call.
	Gone()
}

// Config is what a server needs. Every field is required.
type Config struct {
	// Allow reports whether a page from this origin may connect.
	Allow func(origin string) bool
	// Connect spends a token. If it refuses it, it returns nil and the reason.
	Connect func(token []byte, c *Conn) (Receiver, netcode.DropReason)
	// Timeout is how long a connection survives silence.
	Timeout time.Duration
	// Shed is told of each payload that a client was too slow for.
	Shed func()
}

// Server is the handler of the players' route.
type Server struct {
	config       Config
	handshakes   chan struct{} // a semaphore
	handshakeFor time.Duration

	mu      sync.Mutex
	life    context.Context
	stop    context.CancelFunc
	serving sync.WaitGroup
}

// NewServer returns a server without clients.
func NewServer(config Config) *Server {
	s := &Server{config: config, handshakes: make(chan struct{}, MaxHandshakes), handshakeFor: handshakeFor}
	s.life, s.stop = context.WithCancel(context.Background())
	return s
}

// Close drops every connection, and returns when each Receiver has been told.
func (s *Server) Close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.serving.Wait()
}

// enter takes a place among the handshakes.
func (s *Server) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil || len(s.handshakes) == cap(s.handshakes) {
		return false
	}
	s.handshakes <- struct{}{}
	s.serving.Add(1)
	return true
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Only a browser sends an origin, and only a browser can be made to connect against its user's will.
	if origin := r.Header.Get("Origin"); origin != "" && !s.config.Allow(origin) {
		http.Error(w, "pages from this origin may not connect; see the node's setting `origins`", http.StatusForbidden)
		return
	}
	if !s.enter() {
		http.Error(w, "too many connections are being made, or the node is stopping", http.StatusServiceUnavailable)
		return
	}
	defer s.serving.Done()
	shaken := sync.OnceFunc(func() { <-s.handshakes })
	defer shaken()
	// The library's own check trusts the Host header, which a page that rebinds its name controls.
	socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		return
	}
	defer func() { _ = socket.CloseNow() }()
	c := newConn(socket, s.config)
	if receiver := s.handshake(c); receiver != nil {
		shaken()
		c.serve(s.life, receiver)
	}
}

func (s *Server) handshake(c *Conn) Receiver {
	ctx, cancel := context.WithTimeout(s.life, s.handshakeFor)
	defer cancel()
	c.socket.SetReadLimit(-1)
	token, binary, err := c.read(ctx, make([]byte, netcode.TokenSize+1))
	if err != nil {
		return nil
	}
	why := netcode.Malformed
	if binary {
		var receiver Receiver
		if receiver, why = s.config.Connect(token, c); receiver != nil {
			return receiver
		}
	}
	switch why {
	case netcode.Full:
		c.goodbye(websocket.StatusTryAgainLater, why.String())
	case netcode.Expired, netcode.Reused:
		c.goodbye(BadToken, why.String())
	default:
		c.goodbye(BadToken, protocol.Invalid)
	}
	return nil
}
