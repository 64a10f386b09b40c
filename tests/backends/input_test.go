package backends

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

const create = "$JS.API.CONSUMER.CREATE.TICKMESH_EVENTS."

// send writes what no client library would, as a backend, and waits until the server has read it or hung up.
func (c *cluster) send(text string) {
	conn := must(net.Dial("tcp", strings.TrimPrefix(c.url, "nats://")))
	defer conn.Close()
	must(0, conn.SetDeadline(time.Now().Add(testkit.Patience)))
	fmt.Fprintf(conn, "CONNECT {\"verbose\":false,\"headers\":true,\"user\":%q,\"pass\":%q}\r\n%s\r\nPING\r\n", c.login.User, c.login.Password, text)
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		if lines.Text() == "PONG" {
			return
		}
	}
}

func TestNoInputClosesAConnectionOfANode(t *testing.T) {
	eitherNATS(t, func(t *testing.T, outside *server.Server) {
		c := start(t, 1, outside)
		nc := c.dial()
		ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
		defer cancel()
		long := func(prefix string, size int) string { return prefix + strings.Repeat("a", size-len(prefix)) }
		const request = `{"stream_name":"TICKMESH_EVENTS","config":{}}`
		for size, want := range map[int]string{1024: `"created"`, 1025: "the subject is longer than 1024 bytes"} {
			subject := long(create+"c.", size)
			if reply := must(nc.RequestWithContext(ctx, subject, []byte(request))); !strings.Contains(string(reply.Data), want) {
				t.Errorf("a subject of %d bytes gives %s", size, reply.Data)
			}
		}
		for _, prefix := range []string{create, "$JS.API.CONSUMER.MSG.NEXT.TICKMESH_EVENTS.", "$JS.ACK.TICKMESH_EVENTS.c.1.1.1.1.", "tickmesh.api."} {
			for _, subject := range []string{long(prefix, 4065), long(prefix, 4085), prefix + "a\rb\rc\rd"} {
				c.send(fmt.Sprintf("PUB %s r %d\r\n%s", subject, len(request), request))
			}
		}
		for _, subject := range []string{create + "c", "$JS.API.CONSUMER.MSG.NEXT.TICKMESH_EVENTS.c", "tickmesh.api.match.get", "$SRV.INFO"} {
			for _, reply := range []string{long("_INBOX.", 4090-len(subject)), "a\rb\rc\rd", "a..b", "a.>.b", ">", "$JS.ACK.a"} {
				c.send(fmt.Sprintf("PUB %s %s 0\r\n", subject, reply))
			}
			for _, header := range []string{"x", "NATS/1.0 5\r\n\r\n", "NATS/1.0\r\ntraceparent: " + strings.Repeat("a", 1<<19) + "\r\n\r\n"} {
				c.send(fmt.Sprintf("HPUB %s r %d %[2]d\r\n%s", subject, len(header), header))
			}
			c.send(fmt.Sprintf("PUB %s r %d\r\n", subject, 8<<20))
		}
		if outside == nil { // more than NATS lets wait for one connection
			for range 80 {
				must(0, nc.PublishRequest("tickmesh.api.match.get", "r", make([]byte, 1<<20)))
			}
		}

		play(t, nc)
		must(must(jetstream.New(nc)).CreateConsumer(ctx, "TICKMESH_EVENTS", jetstream.ConsumerConfig{Durable: "d"}))
		// A busy machine can make the socket to an outside NATS time out.
		for line := range strings.Lines(c.nodes[0].Stderr()) {
			if strings.Contains(line, "lost the connection") && !strings.Contains(line, "timeout") && !strings.Contains(line, "stale") {
				t.Error(line)
			}
		}
	})
}

func TestAClosedConnectionIsOpenedAgain(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	outside := testkit.ServeNATS(t, outsideOptions(dir))
	c := start(t, 1, outside)
	limit := func(bytes int32) {
		o := outsideOptions(dir)
		o.MaxControlLine = bytes
		must(0, outside.ReloadOptions(o))
	}
	limit(8) // which a node's next heartbeat is over, and the server closes the connection with an error
	testkit.Await(t, "/readyz to fail", func() bool { return !c.nodes[0].ready() })
	limit(4096)
	testkit.Await(t, "/readyz to pass", c.nodes[0].ready)
	play(t, c.dial())
}

func TestNamedBackends(t *testing.T) {
	t.Parallel()
	c := start(t, 1, nil)
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	play(t, c.dial())
	for _, name := range []string{"billing", "stats"} {
		c.derive("backend", "--name", name, "--json").JSON(&c.login)
		results := must(must(jetstream.New(c.dial())).CreateConsumer(ctx, "TICKMESH_EVENTS", jetstream.ConsumerConfig{Durable: "results"}))
		must(0, must(results.Next()).DoubleAck(ctx)) // each gets the one event
	}
	for _, name := range []string{"", "Billing", "a.b", strings.Repeat("a", 65)} {
		clitest.Start(t, nil, "secret", "backend", "--secret-file", c.secretFile, "--name="+name).Exits(2).Says("1 to 64 of a-z")
	}
}
