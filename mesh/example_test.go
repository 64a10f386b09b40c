package mesh_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh"
	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/mesh"
)

func Example() {
	ctx := context.Background()
	tokenFor, stop := backend(ctx)
	defer stop()

	var links *mesh.Mesh
	for _, name := range []string{"ann", "bob"} { // each in a program of its own, as a rule
		c, err := client.Connect(ctx, tokenFor(name), client.Options{Games: []game.Game{arena.Game}})
		check(err)
		defer c.Close()
		links, err = mesh.Join(c, mesh.Options{})
		check(err)
		defer links.Close()
	}

	// A game would just play. This waits for the link, to show it.
	for {
		if mates := links.Info().Mates; len(mates) > 0 && mates[0].Direct {
			fmt.Println("bob hears", mates[0].Player, "directly")
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	// Output: bob hears ann directly
}

// backend stands in for a cluster, and for your service that makes the match and asks for tokens.
func backend(ctx context.Context) (tokenFor func(player string) []byte, stop func()) {
	dir, err := os.MkdirTemp("", "tickmesh-example-")
	check(err)
	node, err := tickmesh.Start(ctx, tickmesh.Config{Name: "example", Data: dir}, arena.Game)
	check(err)
	nc, err := nats.Connect(node.NATSURL(), nats.Timeout(time.Minute))
	check(err)
	_, err = nc.Request("tickmesh.api.match.create", []byte(`{"id": "m", "game": "arena", "topology": "mesh"}`), 15*time.Second)
	check(err)
	tokenFor = func(player string) []byte {
		reply, err := nc.Request("tickmesh.api.match.join", fmt.Appendf(nil, `{"id": "m", "player": %q, "team": "red"}`, player), 15*time.Second)
		check(err)
		var seat struct{ Token []byte }
		check(json.Unmarshal(reply.Data, &seat))
		return seat.Token
	}
	return tokenFor, func() {
		nc.Close()
		check(node.Close())
		check(os.RemoveAll(dir))
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
