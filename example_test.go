package tickmesh_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh"
	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/relay"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// One program is the node, the backend and a player.
func Example() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	data := must(os.MkdirTemp("", "tickmesh"))
	defer os.RemoveAll(data)
	node := must(tickmesh.Start(ctx, tickmesh.Config{Name: "home", Data: data, Log: slog.New(slog.DiscardHandler)}, relay.Game))
	defer node.Close()

	// The backend asks for a seat in any match of the game.
	backend := must(nats.Connect(node.NATSURL()))
	defer backend.Close()
	reply := must(backend.RequestWithContext(ctx, "tickmesh.api.match.join", []byte(`{"game": "relay", "player": "ada"}`)))
	var seat struct{ Token []byte }
	if err := json.Unmarshal(reply.Data, &seat); err != nil {
		panic(err)
	}

	// The player needs only the token.
	events := make(chan client.Event, 1)
	player := must(client.Connect(ctx, seat.Token, client.Options{Games: []game.Game{relay.Game}, OnEvent: func(e client.Event) { events <- e }}))
	defer player.Close()
	must(player.KeyCommand([]byte("hello")))
	select {
	case e := <-events:
		fmt.Printf("%s from %s: %s\n", e.Kind, e.Player, e.Data)
	case <-ctx.Done():
	}
	// Output: message from ada: hello
}
