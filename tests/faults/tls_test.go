//go:build faults && linux

package faults

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/storage/store"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

func TestBeyondLoopbackNATSRequiresTLS(t *testing.T) {
	t.Parallel()
	c := newCluster(t, setup{})
	address := c.nodes[0].ip + ":4222"
	conn, err := net.Dial("tcp", address)
	c.check(err)
	defer conn.Close()
	in := bufio.NewReader(conn)
	if greeting, _ := in.ReadString('\n'); !strings.Contains(greeting, `"tls_required":true`) {
		t.Errorf("a client would send its password after %s", greeting)
	}
	fmt.Fprintf(conn, "CONNECT {\"verbose\":false,\"user\":\"backend\",\"pass\":%q}\r\nPING\r\n", c.secret.BackendPassword())
	if answer, _ := in.ReadString('\n'); strings.HasPrefix(answer, "PONG") {
		t.Fatal("a plain connection is served")
	}

	ca := filepath.Join(t.TempDir(), "ca.pem")
	c.check(os.WriteFile(ca, c.secret.CA(), 0o600))
	testkit.DialNATS(t, address, nats.UserInfo(c.secret.Backend("billing")), nats.RootCAs(ca))
	command, err := store.Connect("nats://"+address, c.secret)
	c.check(err)
	command.Close()
}
