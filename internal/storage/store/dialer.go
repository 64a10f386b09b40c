package store

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// A socketDialer opens the sockets of one connection to an outside NATS. A filteredConn has to see plain text, so the
// dialer starts TLS beneath it, in the client's place. The client calls it under its own lock.
type socketDialer struct {
	urls   string
	access Access
	secure bool   // TLS was asked for, or a server has required it
	name   string // the latest host that was not an IP address
}

// socketOptions make a connection use links. Those cannot see into a WebSocket, which goes without.
func socketOptions(urls string, access Access) []nats.Option {
	schemes := strings.ToLower(urls)
	if strings.Contains(schemes, "ws://") || strings.Contains(schemes, "wss://") {
		return access.Options()
	}
	d := &socketDialer{urls: urls, access: access, secure: strings.Contains(schemes, "tls://") || access.CAFile+access.CertFile+access.KeyFile != ""}
	return append(access.Options(), nats.SkipHostLookup(), nats.SetCustomDialer(d))
}

// SkipTLSHandshake tells the client that Dial has seen to it.
func (*socketDialer) SkipTLSHandshake() bool { return true }

func (d *socketDialer) Dial(network, address string) (net.Conn, error) {
	socket, err := net.DialTimeout(network, address, nats.DefaultTimeout)
	if err != nil {
		return nil, err
	}
	_ = socket.SetDeadline(time.Now().Add(nats.DefaultTimeout)) // the client sets its own next
	l, err := d.greet(socket, d.serverName(address))
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return l, nil
}

func (d *socketDialer) serverName(address string) string {
	host, _, _ := net.SplitHostPort(address)
	if net.ParseIP(host) == nil {
		d.name = host
	} else if d.name != "" && !strings.Contains(d.urls, host) {
		return d.name // servers introduce each other by address, and their certificates have the cluster's name
	}
	return host
}

// greet reads the server's first line, which says whether TLS follows, and leaves it for the client.
func (d *socketDialer) greet(socket net.Conn, name string) (*filteredConn, error) {
	in := bufio.NewReaderSize(socket, maxLine)
	line, err := in.ReadSlice('\n')
	if err != nil {
		return nil, err
	}
	var info object
	if err := json.Unmarshal(bytes.TrimPrefix(line, []byte("INFO ")), &info); err != nil {
		return nil, fmt.Errorf("this is no NATS server: it says %.60q", line)
	}
	required := jsonField[bool](info, "tls_required")
	d.secure = d.secure || required
	if !d.secure {
		return &filteredConn{Conn: socket, in: in, line: line}, nil
	}
	if !required && !jsonField[bool](info, "tls_available") {
		return nil, nats.ErrSecureConnWanted
	}
	config, err := d.access.tls()
	if err != nil {
		return nil, err
	}
	config.ServerName = name
	secured := tls.Client(socket, config)
	if err := secured.Handshake(); err != nil {
		return nil, fmt.Errorf("%w: %w", nats.ErrTLS, err)
	}
	// Anybody on the way could have written these. The server names them again once the login is done.
	delete(info, "connect_urls")
	l := newFilteredConn(secured)
	l.line = fmt.Appendf(nil, "INFO %s\r\n", raw(info))
	return l, nil
}
