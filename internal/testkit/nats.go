package testkit

import (
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// ServeNATS runs a server until the test ends, and returns once it takes connections.
func ServeNATS(t testing.TB, o *server.Options) *server.Server {
	t.Helper()
	o.NoSigs = true
	if o.JetStream && o.StoreDir == "" {
		o.StoreDir = t.TempDir()
	}
	s, err := server.NewServer(o)
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(func() {
		s.Shutdown()
		s.WaitForShutdown()
	})
	if !s.ReadyForConnections(Patience) {
		t.Fatal("NATS did not start")
	}
	return s
}

// DialNATS connects until the test ends. By itself, the client gives a handshake two seconds.
func DialNATS(t testing.TB, url string, options ...nats.Option) *nats.Conn {
	t.Helper()
	conn, err := nats.Connect(url, append(options, nats.Timeout(Patience))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	return conn
}

// JetStream connects to a server of the test's own, which has no socket.
func JetStream(t testing.TB, options ...nats.Option) *nats.Conn {
	t.Helper()
	s := ServeNATS(t, &server.Options{DontListen: true, JetStream: true})
	return DialNATS(t, "", append(options, nats.InProcessServer(s))...)
}
