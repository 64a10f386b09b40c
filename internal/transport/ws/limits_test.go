package ws

import (
	"net/http"
	"testing"
	"time"

	"github.com/coder/websocket"
)

func TestPayloadsThatWaitForTheWriter(t *testing.T) {
	shed := 0
	c := newConn(nil, Config{Shed: func() { shed++ }})
	for range 64 + 1 {
		c.Send([]byte{1})
	}
	if shed != 1 {
		t.Errorf("%d of 65 are shed", shed)
	}
}

func TestBytesThatAreNotConfirmed(t *testing.T) {
	r := start(t, nil)
	socket, _ := r.dial("")
	r.write(socket, websocket.MessageBinary, []byte{0})
	<-r.peers
	// No ping confirms anything on this one, and its client counts as just heard.
	c := newConn(socket, r.config)
	c.heardAt.Store(int64(time.Hour))
	for range 64 + 1 {
		c.put(r.ctx, &payload{make([]byte, 1<<10)})
	}
	if c.written.Load() != 64<<10 {
		t.Errorf("%d bytes are written", c.written.Load())
	}
}

func TestSocketsThatHaveShownNoToken(t *testing.T) {
	t.Parallel()
	r := start(t, func(s *Server) { s.handshakeFor = time.Hour })
	for i := range 1024 + 1 {
		if _, status := r.dial(""); (status == http.StatusServiceUnavailable) != (i == 1024) {
			t.Fatalf("socket %d gets the status %d", i+1, status)
		}
	}
}

func TestATokenHasFiveSeconds(t *testing.T) {
	t.Parallel()
	r, began := start(t, nil), time.Now()
	c, _ := r.dial("")
	if _, _, err := c.Read(r.ctx); r.ctx.Err() != nil || time.Since(began) < 5*time.Second || r.handshakeFor != 5*time.Second {
		t.Errorf("after %v: %v", time.Since(began), err)
	}
}
