package client_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/sim/link"
)

// network gives sockets that lose every packet once it has changed, as after a change of address.
type network struct{ changes atomic.Int32 }

func (n *network) listen() (net.PacketConn, error) {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	opened := n.changes.Load()
	return link.Wrap(conn, func(_ link.Direction, dst []time.Duration) []time.Duration {
		if n.changes.Load() != opened {
			return dst
		}
		return append(dst, 0)
	}), nil
}

func TestAnAddressChangeKeepsTheSeatAndLosesNothing(t *testing.T) {
	r := newRig(t, api.Settings{Game: "relay", MinPlayers: new(2)})
	var wifi network
	ann, bob := r.connect(r.token("ann"), client.Options{Listen: wifi.listen}), r.join("bob")
	seat, said := ann.Info().Seat, []string{"0"}
	r.say(ann, "0")
	r.hears(ann, said...)
	// There are more changes than spare tokens.
	for _, text := range []string{"1", "2", "3"} {
		wifi.changes.Add(1)
		r.say(ann, text)
		said = append(said, text)
		r.hears(ann, said...)
	}
	r.hears(bob, said...)
	if info := ann.Info(); info.Seat != seat || info.Reconnects < 3 || info.Desyncs > 0 {
		t.Errorf("got %+v", info)
	}
}

func TestAPlayerOutlivesItsGateway(t *testing.T) {
	for name, stop := range map[string]func(context.Context, *node.Node) error{
		"drained": func(ctx context.Context, n *node.Node) error { return n.Drain(ctx) },
		"closed":  func(_ context.Context, n *node.Node) error { return n.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rigOn(t, nodetest.Start(t, 3, node.Config{}, games...), api.Settings{Game: "relay"})
			gateway := r.Nodes[1]
			if gateway.Name() == r.match.Node {
				gateway = r.Nodes[2]
			}
			ann := r.connect(nodetest.Insist(t, r.Join, api.Join{ID: "m", Player: "ann", Via: gateway.Name()}).Token, client.Options{})
			r.say(ann, "before")
			r.hears(ann, "before")
			// A busy machine can have sent the player to another gateway than the one that it asked for.
			first := ann.Info().Gateway
			gateway = r.Nodes[slices.IndexFunc(r.Nodes, func(n *node.Node) bool { return n.UDPAddr() == first.String() })]
			r.say(ann, "during")
			if err := stop(r.ctx, gateway); err != nil {
				t.Fatal(err)
			}
			r.say(ann, "after")
			r.hears(ann, "before", "during", "after")
			r.await("another gateway", func() bool {
				info := ann.Info()
				return info.Gateway != first && info.Reconnects > 0
			})
		})
	}
}

func TestConnectEndsWithItsContext(t *testing.T) {
	r := newRig(t, api.Settings{Game: "relay"})
	var dead network
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	_, err := client.Connect(ctx, r.token("ann"), client.Options{Listen: func() (net.PacketConn, error) {
		defer cancel()
		defer dead.changes.Add(1)
		return dead.listen()
	}})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
