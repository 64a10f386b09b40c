package ws

import (
	"context"
	"io"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

// TCP hides its queues: in both kernels, in any proxy, in the browser. So a connection measures them
// from end to end, with pings that wait in line behind the payloads, and writes nothing while one is late.
const (
	probeEvery = 250 * time.Millisecond
	// slack is how much longer than on an empty connection a ping may take.
	slack = 200 * time.Millisecond
	// maxBase keeps a client that has stalled from passing for one that is far away.
	maxBase = time.Second
	// window is the most bytes that are written beyond the last ping that was answered.
	window = 64 << 10
	// asleepAfter is the silence after which a client gets nothing more until it speaks. A browser
	// answers pings for a page that is frozen, and keeps the payloads for it.
	asleepAfter = 500 * time.Millisecond
	// maxBurst payloads can wait for the writer's goroutine, which is more than a peer sends at once.
	maxBurst = 64
)

// Conn is one client's connection.
type Conn struct {
	socket   *websocket.Conn
	config   Config
	openedAt time.Time

	burst   chan *payload
	probe   chan struct{} // asks for a ping before its time
	closing chan struct{}
	close   func()

	heardAt, lateAt    atomic.Int64 // since born
	written, confirmed atomic.Int64 // bytes
}

type payload struct{ data []byte }

var payloads = sync.Pool{New: func() any { return new(payload) }}

func newConn(socket *websocket.Conn, config Config) *Conn {
	c := &Conn{socket: socket, config: config, openedAt: time.Now(),
		burst: make(chan *payload, maxBurst), probe: make(chan struct{}, 1), closing: make(chan struct{})}
	c.close = sync.OnceFunc(func() { close(c.closing) })
	c.lateAt.Store(math.MaxInt64)
	return c
}

func (c *Conn) now() time.Duration { return time.Since(c.openedAt) }

func (c *Conn) silence() time.Duration { return c.now() - time.Duration(c.heardAt.Load()) }

// Send sends a payload unless the client is behind. It never blocks, does not keep the payload, and
// is safe from any goroutine.
func (c *Conn) Send(data []byte) {
	p := payloads.Get().(*payload)
	p.data = append(p.data[:0], data...)
	select {
	case c.burst <- p:
	default:
		payloads.Put(p)
		c.config.Shed()
	}
}

// Transport names the connection's kind, for the inspector.
func (*Conn) Transport() string { return "websocket" }

// Close ends the connection, after what has been sent. It is safe from any goroutine, and to repeat.
func (c *Conn) Close() { c.close() }

func (c *Conn) serve(ctx context.Context, receiver Receiver) {
	ctx, cancel := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer cancel()
	defer receiver.Gone()
	c.heardAt.Store(int64(c.now()))
	helpers.Go(func() { c.write(ctx) })
	helpers.Go(func() {
		c.measure(ctx)
		cancel()
	})
	for buffer := make([]byte, protocol.MaxPayload+1); ; {
		data, binary, err := c.read(ctx, buffer)
		switch {
		case err != nil:
			return
		case !binary:
			c.goodbye(websocket.StatusUnsupportedData, "payloads are binary")
			return
		case len(data) > protocol.MaxPayload:
			c.goodbye(websocket.StatusMessageTooBig, "a payload is at most 1200 bytes")
			return
		}
		c.heardAt.Store(int64(c.now()))
		receiver.Receive(data)
	}
}

// read returns as much of the next message as fits the buffer.
func (c *Conn) read(ctx context.Context, buffer []byte) (data []byte, binary bool, err error) {
	kind, message, err := c.socket.Reader(ctx)
	n := 0
	for err == nil && n < len(buffer) {
		var more int
		more, err = message.Read(buffer[n:])
		n += more
	}
	if err == io.EOF { //nolint:errorlint // a wrapped EOF is the connection's, and a bare one the message's
		err = nil
	}
	return buffer[:n], kind == websocket.MessageBinary, err
}

func (c *Conn) goodbye(code websocket.StatusCode, text string) { _ = c.socket.Close(code, text) }

func (c *Conn) write(ctx context.Context) {
	for {
		select {
		case p := <-c.burst:
			c.put(ctx, p)
		case <-c.closing:
			for range len(c.burst) {
				c.put(ctx, <-c.burst)
			}
			c.goodbye(websocket.StatusNormalClosure, "")
			return
		case <-ctx.Done():
			return
		}
	}
}

func (c *Conn) put(ctx context.Context, p *payload) {
	defer payloads.Put(p)
	ahead := c.written.Load() - c.confirmed.Load()
	if ahead >= window/4 {
		select {
		case c.probe <- struct{}{}:
		default:
		}
	}
	if ahead >= window || int64(c.now()) > c.lateAt.Load() || c.silence() > asleepAfter {
		c.config.Shed()
	} else if c.socket.Write(ctx, websocket.MessageBinary, p.data) == nil { // the reader sees a failure too
		c.written.Add(int64(len(p.data)))
	}
}

// measure pings until the client is gone. After a late ping nothing is written until all that was
// written has been read. The next ping then crosses an empty connection, and shows how long the way is.
func (c *Conn) measure(ctx context.Context) {
	ticker := time.NewTicker(probeEvery)
	defer ticker.Stop()
	base := maxBase
	for empty := true; c.silence() < c.config.Timeout; {
		c.lateAt.Store(int64(c.now() + base + slack))
		took, err := c.ping(ctx)
		if empty {
			base = maxBase
		}
		base = min(base, took)
		if empty = took > base+slack; empty && err == nil {
			_, err = c.ping(ctx)
		}
		if err != nil {
			return
		}
		if !empty {
			c.lateAt.Store(math.MaxInt64)
			select {
			case <-ticker.C:
			case <-c.probe:
			case <-ctx.Done():
			}
		}
	}
}

func (c *Conn) ping(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	written, asked := c.written.Load(), c.now()
	err := c.socket.Ping(ctx)
	c.confirmed.Store(written)
	return c.now() - asked, err
}
