package node

import (
	"cmp"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/transport/netcode"
	"github.com/tickmesh/tickmesh/internal/transport/origin"
	"github.com/tickmesh/tickmesh/internal/transport/ws"
)

// websocketURL returns where browsers connect to this node.
func (c Config) websocketURL(httpAddr string) string {
	host, port, _ := net.SplitHostPort(httpAddr)
	if public, _, err := net.SplitHostPort(c.PublicAddr); err == nil {
		host = public
	}
	own := "http://"
	if c.TLSCert != "" {
		own = "https://"
	}
	u, _ := url.Parse(cmp.Or(c.PublicURL, own+net.JoinHostPort(strings.ReplaceAll(host, "%", "%25"), port))) // Resolve has checked both
	u.Scheme = strings.Replace(u.Scheme, "http", "ws", 1)
	return u.JoinPath("play").String()
}

// serveBrowsers opens the players' route, which shares its tokens with the UDP socket.
func serveBrowsers(mux *http.ServeMux, c Config, members *cluster.Cluster, node *core.Core) (stop func()) {
	metrics := node.Env.Telemetry
	server := ws.NewServer(ws.Config{
		Timeout: core.ConnectionTimeout,
		Allow:   func(page string) bool { return c.allowsOrigin(page, members) },
		Shed:    func() { metrics.Shed.Inc("websocket") },
		Connect: func(token []byte, conn *ws.Conn) (ws.Receiver, netcode.DropReason) {
			peer, why := node.Players.Redeem(time.Now(), token, conn)
			if peer == nil {
				metrics.DroppedPackets.Inc(why.String())
				return nil, why
			}
			return peer, why
		},
	})
	mux.Handle("GET /play", server)
	return server.Close
}

func (c Config) allowsOrigin(page string, members *cluster.Cluster) bool {
	if len(c.Origins) > 0 {
		return origin.Listed(c.Origins, page)
	}
	return netip.MustParseAddr(c.Bind).IsLoopback() && origin.Loopback(page) ||
		slices.ContainsFunc(members.Members(), func(m membership.Member) bool {
			return m.WebSocket != "" && origin.Listed([]string{origin.Of(m.WebSocket)}, page)
		})
}
