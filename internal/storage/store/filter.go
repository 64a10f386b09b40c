package store

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats.go"
)

// maxLine is the longest line that a NATS server takes from another, and so the longest that it passes on.
const maxLine = 64 << 10

// A filteredConn lies between a node's NATS client and its socket, and keeps two things from the client.
//
// One is an error from the server that the client does not know, on which it would close for good and
// forget its subscriptions. It gets a broken socket instead, and connects and subscribes again.
//
// The other is a message with a carriage return in a subject. The server passes that on, and the client
// would drop the connection, as it cannot parse the line.
type filteredConn struct {
	net.Conn
	in      *bufio.Reader
	line    []byte // the part of a line that the client has yet to read
	payload int    // the bytes that follow the line
	greeted bool   // until then, errors are the answer to the login
	err     error
}

func newFilteredConn(conn net.Conn) *filteredConn {
	return &filteredConn{Conn: conn, in: bufio.NewReaderSize(conn, maxLine)}
}

// Read waits only while it has nothing to return.
func (l *filteredConn) Read(p []byte) (n int, err error) {
	for n < len(p) && l.err == nil {
		var read int
		switch {
		case len(l.line) > 0:
			read = copy(p[n:], l.line)
			l.line = l.line[read:]
		case n > 0 && !l.buffered():
			return n, nil
		case l.payload > 0:
			read, l.err = l.in.Read(p[n:min(len(p), n+l.payload)])
			l.payload -= read
		default:
			l.err = l.nextLine()
		}
		n += read
	}
	if n > 0 {
		return n, nil
	}
	return 0, l.err
}

func (l *filteredConn) buffered() bool {
	held, _ := l.in.Peek(l.in.Buffered()) // it cannot fail
	return l.payload > 0 && len(held) > 0 || bytes.IndexByte(held, '\n') >= 0
}

func (l *filteredConn) nextLine() error {
	line, err := l.in.ReadSlice('\n')
	if err != nil {
		return err
	}
	text := bytes.TrimRight(line, "\r\n")
	operation, arguments, _ := bytes.Cut(text, []byte(" "))
	switch string(operation) {
	case "MSG", "HMSG":
		size, err := strconv.ParseUint(string(text[bytes.LastIndexByte(text, ' ')+1:]), 10, 30)
		if err != nil {
			return fmt.Errorf("NATS sent a message without a size: %.100q", text)
		}
		if bytes.IndexByte(arguments, '\r') >= 0 {
			_, err := l.in.Discard(int(size) + len("\r\n"))
			return err
		}
		l.payload = int(size) + len("\r\n")
	case "PONG":
		l.greeted = true
	case "-ERR":
		if l.greeted && !survivable(string(arguments)) {
			return fmt.Errorf("NATS says %.200s", arguments)
		}
	}
	l.line = line
	return nil
}

// survivable reports whether both ends go on with a connection after an error.
func survivable(quoted string) bool {
	text := strings.ToLower(strings.TrimPrefix(quoted, "'"))
	return strings.HasPrefix(text, nats.PERMISSIONS_ERR) || strings.HasPrefix(text, nats.MAX_SUBSCRIPTIONS_ERR)
}

// A pipeDialer makes the links of one connection to the embedded server.
type pipeDialer struct {
	server nats.InProcessConnProvider
	last   atomic.Pointer[filteredConn]
}

func (d *pipeDialer) InProcessConn() (net.Conn, error) {
	conn, err := d.server.InProcessConn()
	if err != nil {
		return nil, err
	}
	l := newFilteredConn(conn)
	d.last.Store(l)
	return l, nil
}
