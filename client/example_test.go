package client_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh"
	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/relay"
)

func Example() {
	ctx := context.Background()
	token, stop := backend(ctx)
	defer stop()

	events := make(chan client.Event, 16)
	c, err := client.Connect(ctx, token, client.Options{
		Games:   []game.Game{relay.Game},
		OnEvent: func(e client.Event) { events <- e },
	})
	check(err)
	_, err = c.KeyCommand([]byte("good luck"))
	check(err)

	e := <-events
	fmt.Printf("%s from %s: %s\n", e.Kind, e.Player, e.Data)
	check(c.Leave(ctx))
	// Output: message from ann: good luck
}

// backend stands in for a cluster, and for your service that asks it for a player's token.
func backend(ctx context.Context) (token []byte, stop func()) {
	dir, err := os.MkdirTemp("", "tickmesh-example-")
	check(err)
	node, err := tickmesh.Start(ctx, tickmesh.Config{Name: "example", Data: dir}, relay.Game)
	check(err)
	nc, err := nats.Connect(node.NATSURL(), nats.Timeout(time.Minute))
	check(err)
	defer nc.Close()
	reply, err := nc.Request("tickmesh.api.match.join", []byte(`{"game": "relay", "player": "ann"}`), 15*time.Second)
	check(err)
	var seat struct{ Token []byte }
	check(json.Unmarshal(reply.Data, &seat))
	return seat.Token, func() {
		check(node.Close())
		check(os.RemoveAll(dir))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
