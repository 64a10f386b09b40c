package mesh_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/mesh"
)

func TestMain(m *testing.M) { testkit.MainWithoutLeaks(m) }

var games = []game.Game{arena.Game, plaza.Game}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// rig is a match on real nodes. They are on loopback, and so the mesh is too.
type rig struct {
	*nodetest.Cluster
	t testing.TB
}

func newRig(t testing.TB, nodes int, settings string) rig {
	r := rig{nodetest.Start(t, nodes, node.Config{}, games...), t}
	nodetest.Insist(t, r.Create, api.Create{ID: "m", Settings: decode[api.Settings](`{"game": "arena", "options": {"frags": 0}, "max_defer": "10s", ` + settings + `}`)})
	return r
}

func (r rig) join(name, team string, via int, o client.Options) *client.Client {
	seat := nodetest.Insist(r.t, r.Join, api.Join{ID: "m", Player: name, Team: team, Via: r.Nodes[via].Name()})
	o.Games = games
	c := must(client.Connect(r.t.Context(), seat.Token, o))
	r.t.Cleanup(func() { c.Close() })
	return c
}

func (r rig) mesh(c *client.Client, o mesh.Options) *mesh.Mesh {
	m := must(mesh.Join(c, o))
	r.t.Cleanup(func() { m.Close() })
	return m
}

func (r rig) linked(m *mesh.Mesh, want ...string) {
	r.t.Helper()
	testkit.Await(r.t, fmt.Sprint("links with ", want), func() bool {
		var got []string
		for _, mate := range m.Info().Mates {
			if mate.Direct {
				got = append(got, mate.Player)
			}
		}
		return slices.Equal(got, want)
	})
}

func TestTeamMatesOnThreeNodesLinkUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3, `"topology": "mesh", "mode": "lockstep", "timeout": "10s"`)
	ann, bob := r.join("ann", "red", 0, client.Options{}), r.join("bob", "red", 1, client.Options{})
	onlyLoopback := func(c net.PacketConn) net.PacketConn {
		if !netip.MustParseAddrPort(c.LocalAddr().String()).Addr().IsLoopback() {
			t.Errorf("a socket is on %v", c.LocalAddr())
		}
		return c
	}
	anns, bobs := r.mesh(ann, mesh.Options{Wrap: onlyLoopback}), r.mesh(bob, mesh.Options{})
	cys := r.mesh(r.join("cy", "red", 2, client.Options{}), mesh.Options{Accept: func(p string) bool { return p == "ann" }})
	rivals := r.mesh(r.join("di", "blue", 0, client.Options{}), mesh.Options{})
	r.linked(anns, "bob", "cy")
	r.linked(bobs, "ann")
	r.linked(cys, "ann")
	testkit.Await(t, "inputs", func() bool { return bobs.Info().Inputs > 10 })

	check(bobs.Close())
	r.linked(anns, "cy")
	r.linked(r.mesh(bob, mesh.Options{}), "ann")
	if mates := rivals.Info().Mates; len(mates) > 0 {
		t.Errorf("the other team knows of %v", mates)
	}
}

func TestJoinSaysWhyNot(t *testing.T) {
	t.Parallel()
	star, r := newRig(t, 1, `"topology": "star"`), newRig(t, 1, `"topology": "mesh"`)
	twice, closed := r.join("bob", "red", 0, client.Options{}), r.join("cy", "red", 0, client.Options{})
	r.mesh(twice, mesh.Options{})
	closed.Close()
	for want, c := range map[string]*client.Client{"topology": star.join("ann", "red", 0, client.Options{}),
		"no team": r.join("ann", "", 0, client.Options{}), "already": twice, "closed": closed} {
		_, err := mesh.Join(c, mesh.Options{})
		if e, ok := errors.AsType[*client.Error](err); !ok || !strings.Contains(e.Detail, want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}

// delay adds to a socket's round trips.
func delay(each time.Duration) func(net.PacketConn) net.PacketConn {
	return func(c net.PacketConn) net.PacketConn {
		return link.Wrap(c, func(_ link.Direction, dst []time.Duration) []time.Duration { return append(dst, each) })
	}
}

// BenchmarkNotice times, with the public API alone, how long after one player turns another draws it
// turning. Both are 100 ms from the node and 20 ms from each other.
func BenchmarkNotice(b *testing.B) {
	for _, topology := range []string{"star", "mesh"} {
		b.Run(topology, func(b *testing.B) {
			r := newRig(b, 1, `"topology": "mesh", "replication": "state"`)
			far := client.Options{Listen: func() (net.PacketConn, error) {
				return delay(50 * time.Millisecond)(must(net.ListenPacket("udp", "127.0.0.1:0"))), nil
			}}
			mover, watcher := r.join("ann", "red", 0, far), r.join("bob", "red", 0, far)
			if near := (mesh.Options{Wrap: delay(5 * time.Millisecond)}); topology == "mesh" {
				r.mesh(mover, near)
				r.linked(r.mesh(watcher, near), "ann")
			}
			seat := mover.Info().Seat
			angle := func() float64 {
				for _, e := range watcher.View(nil) {
					if e.State.AvatarOf(seat) {
						return e.Angle
					}
				}
				return math.NaN()
			}
			testkit.Await(b, "the start", func() bool { return watcher.Info().Shown > 50 })
			var waits []time.Duration
			for b.Loop() {
				for rest := time.Now().Add(900*time.Millisecond + rand.N(100*time.Millisecond)); time.Now().Before(rest); time.Sleep(10 * time.Millisecond) {
					angle()
				}
				from, began := angle(), time.Now()
				must(mover.Input(arena.Controls(0, 0, 8, false)))
				for math.Abs(angle()-from) < 0.005 {
					time.Sleep(time.Millisecond)
				}
				waits = append(waits, time.Since(began))
				must(mover.Input(arena.Controls(0, 0, 0, false)))
			}
			slices.Sort(waits)
			b.ReportMetric(waits[len(waits)/2].Seconds()*1000, "p50-ms")
		})
	}
}

func TestPositionsComeThroughWrappedSockets(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, `"topology": "mesh", "replication": "state"`)
	var cut atomic.Bool
	cuttable := mesh.Options{Wrap: func(c net.PacketConn) net.PacketConn {
		return link.Wrap(c, func(_ link.Direction, dst []time.Duration) []time.Duration {
			if cut.Load() {
				return dst
			}
			return append(dst, 5*time.Millisecond)
		})
	}}
	r.mesh(r.join("ann", "red", 0, client.Options{}), cuttable)
	bobs := r.mesh(r.join("bob", "red", 0, client.Options{}), mesh.Options{})
	testkit.Await(t, "positions", func() bool { return bobs.Info().Positions > 10 })
	cut.Store(true)
	r.linked(bobs)
	cut.Store(false)
	r.linked(bobs, "ann")
}

func TestAClientWithoutTheMeshHasNoWebRTC(t *testing.T) {
	t.Parallel()
	for pkg, want := range map[string]bool{"../client": false, "../examples/tug/player": false, ".": true} {
		if deps := must(exec.Command("go", "list", "-deps", pkg).Output()); strings.Contains(string(deps), "github.com/pion/") != want {
			t.Errorf("%s links pion: %v", pkg, !want)
		}
	}
}

func decode[T any](text string) (v T) {
	check(json.Unmarshal([]byte(text), &v))
	return v
}
