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

func TestSTUNAnswersAreBoundedInRate(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, `"topology": "mesh"`)
	r.mesh(r.join("ann", "red", 0, client.Options{}), mesh.Options{})
	conn := must(net.Dial("udp", r.Nodes[0].UDPAddr()))
	defer conn.Close()
	// ask returns how many of some requests are answered, with no more than a second between answers.
	ask := func(requests int) (answers int) {
		for range requests {
			must(conn.Write(stun.MustBuild(stun.TransactionID, stun.BindingRequest).Raw))
		}
		for ; answers < requests; answers++ {
			check(conn.SetReadDeadline(time.Now().Add(time.Second)))
			if _, err := conn.Read(make([]byte, 100)); err != nil {
				break
			}
		}
		return answers
	}
	testkit.Await(t, "an answer", func() bool { return ask(1) == 1 })
	// In fifties, so that no socket's buffer overflows, until some go unanswered.
	began, answers := time.Now(), 0
	for i := 0; answers == 50*i && i < 20; i++ {
		answers += ask(50)
	}
	if most := 200 + int(50*time.Since(began).Seconds()); answers > most {
		t.Errorf("%d were answered, and the limit allows %d", answers, most)
	}
}
