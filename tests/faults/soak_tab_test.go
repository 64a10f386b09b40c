//go:build soak && linux

package faults

import (
	"bytes"
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
	"github.com/tickmesh/tickmesh/internal/transport/netcode"
)

// tabSilence is how long a tab stays with a gateway that says nothing.
const tabSilence = 4 * time.Second

// A tab plays over WebSocket as a browser does, and moves to another node with its spare tokens. It
// runs the Go session, so that the audit can ask it the same as any bot.
type tab struct {
	config connection.Config
	shape  func(link.Direction, []time.Duration) []time.Duration
	start  time.Time
	frozen bool // it stops at its Welcome

	mu      sync.Mutex
	machine connection.Machine // only holds the session
	link    *player.GatewayConn
}

func newTab(config connection.Config, shape func(link.Direction, []time.Duration) []time.Duration) *tab {
	return &tab{config: config, shape: shape, start: time.Now(),
		machine: connection.Machine{Session: player.NewSession(config.Games, rand.Uint64()|1, config.Hooks)}}
}

// dialTab returns once the session has been welcomed. The context bounds only that.
func dialTab(ctx context.Context, token []byte, config connection.Config, shape func(link.Direction, []time.Duration) []time.Duration) (*tab, error) {
	t := newTab(config, shape)
	go t.keepConnected(token)
	for welcomed := false; pause(ctx, 20*time.Millisecond); {
		if t.Do(func(m *connection.Machine, _ time.Duration) { welcomed = m.Session.Info().Spec != nil }); welcomed {
			return t, nil
		} else if err := t.Err(); err != nil {
			return nil, err
		}
	}
	t.Close()
	return nil, ctx.Err()
}

// knock opens a WebSocket to the first node of a token that answers, and does not spend the token.
func knock(ctx context.Context, token []byte) *websocket.Conn {
	parsed, err := netcode.ParseToken(token)
	if err != nil {
		return nil
	}
	for _, server := range parsed.Servers {
		limited, cancel := context.WithTimeout(ctx, 2*time.Second)
		socket, _, err := websocket.Dial(limited, "ws://"+server.Addr().String()+":7451/play", nil) //nolint:bodyclose // the library does
		if cancel(); err == nil {
			return socket
		}
	}
	return nil
}

func (t *tab) keepConnected(token []byte) {
	ctx := context.Background()
	for t.Err() == nil {
		socket := knock(ctx, token)
		if socket == nil {
			time.Sleep(100 * time.Millisecond)
			continue
		}
		if socket.Write(ctx, websocket.MessageBinary, token) == nil {
			t.serve(ctx, socket)
		}
		_ = socket.CloseNow()
		t.Do(func(m *connection.Machine, now time.Duration) {
			spare := m.Session.TakeSpare()
			if token = append(spare, make([]byte, netcode.TokenSize-len(spare))...); spare == nil && m.Session.Refusal() == nil {
				m.Session.Abandon(now, protocol.Refuse(protocol.Unavailable, "the tab has no spare token left"))
			}
		})
	}
}

// serve carries payloads, with the link's delays and losses, until the socket is of no more use.
func (t *tab) serve(ctx context.Context, socket *websocket.Conn) {
	var line *player.GatewayConn
	var opened time.Duration
	t.Do(func(m *connection.Machine, now time.Duration) {
		line = m.Session.Open(now, func(payload []byte) {
			payload = bytes.Clone(payload)
			for _, delay := range t.shape(link.Up, nil) {
				time.AfterFunc(delay, func() { _ = socket.Write(ctx, websocket.MessageBinary, payload) }) // the reader sees a failure too
			}
		})
		t.link, opened = line, now
	})
	defer t.Do(func(*connection.Machine, time.Duration) { t.link = nil })
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		t.read(ctx, socket, line)
	}()
	for useful := true; useful; {
		select {
		case <-closed:
			return
		case <-time.After(40 * time.Millisecond):
		}
		t.Do(func(m *connection.Machine, now time.Duration) {
			moving := m.Session.Active() == line && m.Session.ShouldMove()
			useful = t.frozen || m.Session.Refusal() == nil && !moving && now-max(opened, line.HeardAt()) < tabSilence
		})
	}
}

func (t *tab) read(ctx context.Context, socket *websocket.Conn, line *player.GatewayConn) {
	var underWay sync.WaitGroup
	defer underWay.Wait()
	for stop := false; !stop; {
		_, payload, err := socket.Read(ctx)
		if err != nil {
			return
		}
		t.mu.Lock()
		delays := t.shape(link.Down, nil)
		stop = t.frozen && t.machine.Session.Active() == line
		t.mu.Unlock()
		for _, delay := range delays {
			underWay.Add(1)
			time.AfterFunc(delay, func() {
				defer underWay.Done()
				t.Do(func(m *connection.Machine, now time.Duration) { t.receive(m, now, line, bytes.Clone(payload)) })
			})
		}
	}
}

func (t *tab) receive(m *connection.Machine, now time.Duration, line *player.GatewayConn, payload []byte) {
	if t.link != line || m.Session.Refusal() != nil {
		return
	}
	if err := m.Session.Receive(now, line, payload); err != nil {
		m.Session.Abandon(now, protocol.Refuse(protocol.Invalid, err.Error()))
	}
	if t.config.Received != nil {
		t.config.Received(m, now)
	}
}

func (t *tab) Do(f func(*connection.Machine, time.Duration)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Since(t.start)
	if f(&t.machine, now); t.link != nil && t.machine.Session.Refusal() == nil {
		t.machine.Session.Flush(now, t.link)
	}
}

func (t *tab) Err() *connection.Error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.machine.Session.Refusal(); r != nil {
		return &connection.Error{Reason: r.Reason, Detail: r.Detail}
	}
	return nil
}

func (t *tab) Close() {
	t.Do(func(m *connection.Machine, now time.Duration) {
		if m.Session.Refusal() == nil {
			m.Session.Abandon(now, protocol.Refuse(connection.Closed, "the tab was closed"))
		}
	})
}
