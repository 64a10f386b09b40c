package mesh_test

import (
	"net"
	"testing"
	"time"

	"github.com/pion/stun/v4"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/mesh"
)

func TestANodeServesSTUNOnlyForAMesh(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, `"topology": "mesh"`)
	conn := must(net.Dial("udp", r.Nodes[0].UDPAddr()))
	defer conn.Close()
	ask := func() (mapped stun.XORMappedAddress, answered bool) {
		must(conn.Write(stun.MustBuild(stun.TransactionID, stun.BindingRequest).Raw))
		check(conn.SetReadDeadline(time.Now().Add(200 * time.Millisecond)))
		packet := make([]byte, 100)
		n, err := conn.Read(packet)
		reply := new(stun.Message)
		answered = err == nil && stun.Decode(packet[:n], reply) == nil && mapped.GetFrom(reply) == nil
		return mapped, answered
	}
	ann := r.join("ann", "red", 0, client.Options{})
	if _, answered := ask(); answered {
		t.Error("the node answers before anybody has opted in")
	}
	links := r.mesh(ann, mesh.Options{})
	testkit.Await(t, "an answer", func() bool {
		mapped, answered := ask()
		if answered && mapped.String() != conn.LocalAddr().String() {
			t.Errorf("the node sees %v as %v", conn.LocalAddr(), mapped)
		}
		return answered
	})
	check(links.Close())
	testkit.Await(t, "silence after opting out", func() bool { _, answered := ask(); return !answered })
	r.mesh(ann, mesh.Options{})
	testkit.Await(t, "an answer after opting in again", func() bool { _, answered := ask(); return answered })
}
