package node

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/transport/netcode"
	"github.com/tickmesh/tickmesh/internal/transport/origin"
	"github.com/tickmesh/tickmesh/internal/transport/ws"
)

// websocketURL returns where browsers connect to this node.
func (n *Node) websocketURL() string {
	host, port, _ := net.SplitHostPort(n.httpAddr)
	if public, _, err := net.SplitHostPort(n.config.PublicAddr); err == nil {
		host = public
	}
	own := "http://"
	if n.config.TLSCert != "" {
		own = "https://"
	}
	u, _ := url.Parse(cmp.Or(n.config.PublicURL, own+net.JoinHostPort(strings.ReplaceAll(host, "%", "%25"), port))) // Resolve has checked both
	u.Scheme = strings.Replace(u.Scheme, "http", "ws", 1)
	return u.JoinPath("play").String()
}

func websockets(gateways []membership.Member) (urls []string) {
	for _, m := range gateways {
		if m.WebSocket != "" {
			urls = append(urls, m.WebSocket)
		}
	}
	return urls
}

// serveBrowsers opens the players' route, which shares its tokens with the UDP socket.
func (n *Node) serveBrowsers() {
	server := ws.NewServer(ws.Config{Allow: n.allowOrigin, Connect: n.connectBrowser, Timeout: connectionTimeout,
		Shed: func() { n.env.Telemetry.Shed.Inc("websocket") }})
	n.onClose(server.Close)
	n.mux.Handle("GET /play", server)
}

func (n *Node) allowOrigin(page string) bool {
	if len(n.config.Origins) > 0 {
		return origin.Listed(n.config.Origins, page)
	}
	return netip.MustParseAddr(n.config.Bind).IsLoopback() && origin.Loopback(page) ||
		slices.ContainsFunc(n.cluster.Members(), func(m membership.Member) bool {
			return m.WebSocket != "" && origin.Listed([]string{origin.Of(m.WebSocket)}, page)
		})
}

func (n *Node) connectBrowser(token []byte, conn *ws.Conn) (ws.Receiver, netcode.DropReason) {
	why := netcode.Full
	if n.gateway.Len() < n.config.MaxPeers+refusing {
		var data [netcode.UserDataSize]byte
		var ok bool
		if data, why, ok = n.socket.server.Redeem(time.Now(), token); ok {
			if pass, err := protocol.ParsePass(data); err == nil {
				return n.gateway.Connect(pass, conn, n.admitPeer(pass)), why
			}
			why = netcode.Foreign
		}
	}
	n.env.Telemetry.DroppedPackets.Inc(why.String())
	return nil, why
}
