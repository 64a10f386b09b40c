package inspector_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/wasm/wasmtest"
)

type scene struct {
	Tick     int32
	Entities []struct{ Fields []int32 }
}

// get returns the status of a request, and reads its reply.
func get(t *testing.T, url string, reply any) int {
	t.Helper()
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(reply); err != nil {
		t.Fatalf("%s: %v", url, err)
	}
	return response.StatusCode
}

// The game is a module that the node was not built with, and its clients get inputs in place of entities. Its one
// entity counts the ticks.
func TestAPushedGameIsDrawnLiveAndFromItsReplay(t *testing.T) {
	c := nodetest.Start(t, 1, node.Config{})
	nodetest.Insist(t, c.Push, api.Module{Code: wasmtest.Counter("counter", "1"), Public: true})
	m := nodetest.Insist(t, c.Create, api.Create{ID: "m", Settings: api.Settings{Game: "counter", MinPlayers: new(0), IdleTimeout: "1h",
		Scheme: api.Scheme{Mode: "bucket", Replication: "inputs"}}})
	url := "http://" + c.Nodes[0].HTTPAddr() + "/inspect/api/matches/m"
	check := func(s scene) {
		t.Helper()
		if len(s.Entities) != 1 || len(s.Entities[0].Fields) == 0 || s.Entities[0].Fields[0] != s.Tick {
			t.Errorf("the scene is %+v", s)
		}
	}
	var live []scene
	testkit.Await(t, "a live scene", func() bool {
		return get(t, url+"/live", &live) == http.StatusOK && len(live) == 1 && live[0].Tick > 10 && live[0].Entities != nil
	})
	check(live[0])

	nodetest.Insist(t, c.End, "m")
	for _, tick := range []int32{8, 3} { // the second seeks backwards
		var clip struct {
			Scenes []scene
			Error  any
		}
		if get(t, fmt.Sprintf("%s/replay?nonce=%s&tick=%d", url, m.Nonce, tick), &clip) != http.StatusOK || clip.Scenes[0].Tick != tick {
			t.Fatalf("the clip from tick %d is %+v", tick, clip)
		}
		for _, s := range clip.Scenes {
			check(s)
		}
	}

	for _, bad := range []string{"%20", "?within=-1", "/events?nonce=x", "/events?from=x", "/replay", "/replay?nonce=x", "/moment?tick=4294967296&nonce=" + m.Nonce} {
		var reply struct{ Error api.Error }
		if status := get(t, url+bad, &reply); status != http.StatusBadRequest || reply.Error.Message == "" {
			t.Errorf("%s gets %d, %+v", bad, status, reply)
		}
	}
}
