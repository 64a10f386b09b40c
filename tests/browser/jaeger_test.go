//go:build browser && jaeger

package browser

import (
	"io"
	"net"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/tests/jaegertest"
)

func TestTheInspectorsLinkOpensTheTraceInJaeger(t *testing.T) {
	t.Parallel()
	jaeger := jaegertest.Start(t, jaegertest.Jaeger{})
	c := nodetest.Start(t, 3, node.Config{OTLP: jaegertest.URL(jaeger.OTLP), JaegerURL: jaeger.StartUI(t)}, relay.Game)
	owner := nodetest.Insist(t, c.Create, api.Create{ID: "m", Settings: api.Settings{Game: "relay", Scheme: api.Scheme{MaxDefer: "10s"}}}).Node
	// The zone, the player's gateway and the inspector are on three nodes.
	var others []*node.Node
	for _, n := range c.Nodes {
		if n.Name() != owner {
			others = append(others, n)
		}
	}
	seat := nodetest.Insist(t, c.Join, api.Join{ID: "m", Player: "far", Via: others[0].Name()})
	far, err := client.Connect(t.Context(), seat.Token, client.Options{Listen: func() (net.PacketConn, error) {
		socket, err := net.ListenPacket("udp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		return link.Wrap(socket, func(_ link.Direction, dst []time.Duration) []time.Duration { return append(dst, 100*time.Millisecond) }), nil
	}})
	must(t, err)
	defer far.Close()

	b := launch(t)
	inspector := b.open(t, "http://"+others[1].HTTPAddr()+"/inspect/#m")
	var href string
	inspector.await("the link of a slow command whose trace Jaeger has whole", func() bool {
		_, _ = far.Command([]byte{1}) // a backlog only skips one
		if href == "" {
			href = eval[string](inspector, slowTrace)
			return false
		}
		response, err := http.Get(jaegertest.URL(jaeger.Query) + "/api/traces/" + path.Base(href))
		must(t, err)
		defer response.Body.Close()
		trace, err := io.ReadAll(response.Body)
		must(t, err)
		return strings.Contains(string(trace), `"nats.fanout"`) && strings.Contains(string(trace), `"command"`)
	})
	page := b.openTab(t, href, false)
	page.shows(".TracePageHeader--title", strings.TrimLeft(path.Base(href), "0")[:5])
	for _, span := range []string{"command", "uplink", "peer.admit", "zone.wait", "zone.execute", "nats.fanout", "downlink"} {
		page.shows(".endpoint-name", span)
	}
}
