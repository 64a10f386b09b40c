package ws

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/transport/netcode"
)

// rig is a server whose tokens are one byte: a reason to refuse it, or zero.
type rig struct {
	*testing.T
	*Server
	ctx   context.Context
	url   string
	peers chan *peer
	shed  atomic.Int64
}

// A peer sends back every payload that is not empty.
type peer struct {
	*Conn
	gone chan struct{}
}

func (p *peer) Gone() { close(p.gone) }

func (p *peer) Receive(payload []byte) {
	if len(payload) > 0 {
		p.Send(payload)
	}
}

func start(t *testing.T, adjust func(*Server)) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	r := &rig{T: t, ctx: ctx, peers: make(chan *peer, 8)}
	r.Server = NewServer(Config{Timeout: time.Minute, Shed: func() { r.shed.Add(1) },
		Allow: func(origin string) bool { return origin == "https://game.example.com" },
		Connect: func(token []byte, c *Conn) (Receiver, netcode.DropReason) {
			if token[0] != 0 {
				return nil, netcode.DropReason(token[0])
			}
			p := &peer{c, make(chan struct{})}
			r.peers <- p
			return p, 0
		}})
	if adjust != nil {
		adjust(r.Server)
	}
	listener := httptest.NewServer(r.Server)
	t.Cleanup(func() {
		r.Close()
		listener.Close()
		cancel()
	})
	r.url = listener.URL
	return r
}

func (r *rig) dial(origin string) (*websocket.Conn, int) {
	c, response, err := websocket.Dial(r.ctx, r.url, &websocket.DialOptions{HTTPHeader: http.Header{"Origin": {origin}}}) //nolint:bodyclose // Dial does
	if response == nil {
		r.Fatal(err)
	}
	if c != nil {
		r.Cleanup(func() { _ = c.CloseNow() })
	}
	return c, response.StatusCode
}

func (r *rig) connect() (*websocket.Conn, *peer) {
	c, _ := r.dial("")
	r.write(c, websocket.MessageBinary, []byte{0})
	return c, <-r.peers
}

func (r *rig) write(c *websocket.Conn, kind websocket.MessageType, data []byte) {
	if err := c.Write(r.ctx, kind, data); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) closedWith(c *websocket.Conn, code websocket.StatusCode, text string) {
	r.Helper()
	_, _, err := c.Read(r.ctx)
	if got, _ := errors.AsType[websocket.CloseError](err); got.Code != code || text != "" && got.Reason != text {
		r.Errorf("got %v, want %d %s", err, code, text)
	}
}

func (r *rig) await(what string, holds func() bool) {
	r.Helper()
	for ; !holds(); time.Sleep(time.Millisecond) {
		if r.ctx.Err() != nil {
			r.Fatalf("gave up waiting for %s", what)
		}
	}
}

// hears repeats a payload until it comes back, as the protocol above would.
func (r *rig) hears(c *websocket.Conn, payload []byte) (before [][]byte) {
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	go func() {
		for ctx.Err() == nil && c.Write(r.ctx, websocket.MessageBinary, payload) == nil {
			time.Sleep(20 * time.Millisecond)
		}
	}()
	for {
		_, got, err := c.Read(r.ctx)
		if err != nil {
			r.Fatal(err)
		}
		if bytes.Equal(got, payload) {
			return before
		}
		before = append(before, got)
	}
}

func TestPayloadsCrossUntilTheServerCloses(t *testing.T) {
	r := start(t, nil)
	c, p := r.connect()
	r.hears(c, bytes.Repeat([]byte{7}, protocol.MaxPayload))
	p.Close()
	var err error
	for err == nil {
		_, _, err = c.Read(r.ctx)
	}
	<-p.gone
	if websocket.CloseStatus(err) != websocket.StatusNormalClosure {
		t.Error(err)
	}
}

func TestRefusals(t *testing.T) {
	r := start(t, nil)
	for why, text := range map[netcode.DropReason]string{netcode.Expired: "expired", netcode.Reused: "reused", netcode.Forged: "invalid", netcode.Misdirected: "invalid"} {
		c, _ := r.dial("https://game.example.com")
		r.write(c, websocket.MessageBinary, []byte{byte(why)})
		r.closedWith(c, BadToken, text)
	}
	c, _ := r.dial("")
	r.write(c, websocket.MessageText, []byte{0})
	r.closedWith(c, BadToken, "invalid")

	c, _ = r.connect()
	r.write(c, websocket.MessageText, []byte("hello"))
	r.closedWith(c, websocket.StatusUnsupportedData, "")
	c, _ = r.connect()
	r.write(c, websocket.MessageBinary, make([]byte, protocol.MaxPayload+1))
	r.closedWith(c, websocket.StatusMessageTooBig, "")

	if _, status := r.dial(r.url); status != http.StatusForbidden {
		t.Errorf("an origin that only equals the Host header gets %d", status)
	}
}

func TestHandshakesAreBoundedInNumber(t *testing.T) {
	r := start(t, func(s *Server) { s.handshakes, s.handshakeFor = make(chan struct{}, 1), time.Hour })
	c, _ := r.dial("")
	if _, status := r.dial(""); status != http.StatusServiceUnavailable {
		t.Errorf("a handshake past the limit gets %d", status)
	}
	r.write(c, websocket.MessageBinary, []byte{0})
	r.await("the place of a client that is in", func() bool { c, _ := r.dial(""); return c != nil })
}

func TestSilenceEndsAConnection(t *testing.T) {
	r := start(t, func(s *Server) { s.handshakeFor = 50 * time.Millisecond })
	c, _ := r.dial("")
	if _, _, err := c.Read(r.ctx); err == nil || r.ctx.Err() != nil {
		t.Errorf("without a token: %v", err)
	}
	r = start(t, func(s *Server) { s.config.Timeout = 50 * time.Millisecond })
	c, p := r.connect()
	if _, _, err := c.Read(r.ctx); err == nil || r.ctx.Err() != nil { // reading answers pings, as a browser does for a frozen page
		t.Errorf("after its token: %v", err)
	}
	<-p.gone
}

func TestASlowReaderLosesPayloads(t *testing.T) {
	// Large payloads meet the limit on bytes. Small ones meet that on time, long before any buffer is full.
	for _, size := range []int{protocol.MaxPayload, 4} {
		r := start(t, nil)
		c, p := r.connect()
		sent := 0
		r.await("payloads to be lost", func() bool {
			r.write(c, websocket.MessageBinary, nil)
			sent++
			p.Send(make([]byte, size))
			return r.shed.Load() > 200
		})
		// A payload that the writer still holds would go out once the client reads.
		r.await("each payload to be written or lost", func() bool { return int(p.written.Load())/size+int(r.shed.Load()) == sent })
		kept, limit := sent-int(r.shed.Load()), window+size
		if size == 4 {
			limit = window / 2
		}
		if queued := len(r.hears(c, []byte("caught up"))); queued != kept || queued*size >= limit {
			t.Errorf("%d of %d payloads of %d bytes were queued, and %d not lost", queued, sent, size, kept)
		}
	}
}

func TestAFrozenPageGetsNothingUntilItSpeaks(t *testing.T) {
	r := start(t, nil)
	c, p := r.connect()
	first := make(chan []byte)
	go func() {
		_, got, _ := c.Read(r.ctx)
		first <- got
	}()
	r.await("the silence", func() bool { return p.silence() > asleepAfter })
	p.Send([]byte("old"))
	r.await("the payload to be lost", func() bool { return r.shed.Load() == 1 })
	r.await("a payload", func() bool {
		r.write(c, websocket.MessageBinary, []byte("new"))
		select {
		case got := <-first:
			return string(got) == "new"
		default:
			return false
		}
	})
}
