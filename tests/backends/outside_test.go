package backends

import (
	"bufio"
	"fmt"
	"net"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tickmesh/tickmesh/internal/testkit"
)

func TestAnOldNATSIsRefused(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"2.10.29", "2.9.25", "1.12.0"} {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		defer listener.Close()
		go func() { // as much of a server as a connection takes
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			defer conn.Close()
			fmt.Fprintf(conn, `INFO {"version":%q,"proto":1,"headers":true,"max_payload":1048576}`+"\r\n", version)
			for lines := bufio.NewScanner(conn); lines.Scan(); {
				if lines.Text() == "PING" {
					fmt.Fprint(conn, "PONG\r\n")
				}
			}
		}()
		launch(t, "n", "--nats-url", listener.Addr().String()).Exits(1).Says(version).Says("needs 2.11 or later")
	}
}

func configured(t *testing.T, config string) *server.Server {
	o := &server.Options{Host: "127.0.0.1", Port: -1, JetStream: true}
	must(0, o.ProcessConfigString(config))
	return testkit.ServeNATS(t, o)
}

func TestOutsideNATSAsPeopleSetItUp(t *testing.T) {
	t.Parallel()
	limited := func(limits string) string {
		return "accounts {A {jetstream {" + limits + "}, users: [{user: u}]}}, no_auth_user: u"
	}
	for name, c := range map[string]struct{ config, refusal string }{
		"a leaf node":   {config: fmt.Sprintf(`server_name: edge, leafnodes {remotes: [{url: "nats://127.0.0.1:%d"}]}`, testkit.FreePort(t))},
		"few consumers": {config: limited("max_consumers: 100")},
		"few streams":   {limited("max_streams: 2"), "maximum number of streams"},
		"small streams": {limited("disk_max_stream_bytes: 1MB"), "room for --max-store"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := configured(t, c.config).ClientURL()
			n := launch(t, "n", "--nats-url", url)
			if c.refusal != "" {
				n.Exits(1).Says(c.refusal)
				return
			}
			n.await()
			play(t, testkit.DialNATS(t, url))
		})
	}
}
