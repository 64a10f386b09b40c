package node_test

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
	"github.com/tickmesh/tickmesh/internal/transport/netcode"
)

func TestSpareTokensPreferTheNodeOfThePlayersZone(t *testing.T) {
	t.Parallel()
	c := nodetest.Start(t, 3, node.Config{}, plaza.Game)
	nodetest.Insist(t, c.Create, api.Create{ID: "m", Settings: api.Settings{Game: "plaza", Options: json.RawMessage(`{"grid": 3}`)}})
	var main string
	var zone api.ZoneStatus
	testkit.Await(t, "a zone on another node than the main one", func() bool {
		m := nodetest.Insist(t, c.Get, "m")
		i := slices.IndexFunc(m.Zones, func(z api.ZoneStatus) bool { return z.Node != "" && z.Node != m.Node })
		if i >= 0 {
			main, zone = m.Node, m.Zones[i]
		}
		return i >= 0
	})
	third := c.Nodes[slices.IndexFunc(c.Nodes, func(n *node.Node) bool { return n.Name() != main && n.Name() != zone.Node })]
	seat := nodetest.Insist(t, c.Join, api.Join{ID: "m", Player: "ann", Zone: zone.Name, Via: third.Name()})
	conn, err := connection.Dial(t.Context(), seat.Token, connection.Config{Games: []game.Game{plaza.Game}})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	testkit.Await(t, "a spare token that begins with the zone's node", func() bool {
		var spare []byte
		var gateway, owner string
		conn.Do(func(m *connection.Machine, _ time.Duration) {
			spare, gateway, owner = m.Session.TakeSpare(), m.Gateway().String(), m.Session.Info().Node // which a busy machine may change
		})
		token, err := netcode.ParseToken(append(spare, make([]byte, netcode.TokenSize-len(spare))...))
		if err != nil {
			return false
		}
		return slices.ContainsFunc(c.Nodes, func(n *node.Node) bool {
			return n.Name() == membership.NameOf(owner) && (n.UDPAddr() == token.Servers[0].String() || n.UDPAddr() == gateway)
		})
	})
}
