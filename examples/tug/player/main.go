// Command player joins a tug of war on the server beside it, and pulls until the match is over.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/examples/tug/rules"
	"github.com/tickmesh/tickmesh/game"
)

func main() {
	server := flag.String("server", nats.DefaultURL, "the NATS address of a node")
	name := flag.String("name", "ann", "the player's name")
	flag.Parse()
	token, err := join(*server, *name)
	if err == nil {
		err = play(token)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// join is what your backend does once it knows who the player is. Players never reach NATS.
func join(server, name string) ([]byte, error) {
	nc, err := nats.Connect(server)
	if err != nil {
		return nil, err
	}
	defer nc.Close()
	request, _ := json.Marshal(map[string]string{"game": rules.Game.Name, "player": name})
	msg, err := nc.Request("tickmesh.api.match.join", request, 15*time.Second)
	if err != nil {
		return nil, fmt.Errorf("match.join: %w", err)
	}
	var reply struct{ Token []byte }
	if json.Unmarshal(msg.Data, &reply) != nil || reply.Token == nil {
		return nil, fmt.Errorf("match.join: %s", msg.Data)
	}
	return reply.Token, nil
}

func play(token []byte) error {
	c, err := client.Connect(context.Background(), token, client.Options{
		Games: []game.Game{rules.Game},
		OnEvent: func(e client.Event) {
			if e.Kind == "victory" {
				fmt.Printf("\nthe %s side has won\n", e.Data)
			}
		},
	})
	if err != nil {
		return err
	}
	defer c.Close()
	for frames := time.Tick(time.Second / 30); c.Err() == nil; <-frames {
		// A real game reads its keys here. An error is seen again by Err, or passes by the next frame.
		_, _ = c.Input(game.Controls{Buttons: rules.Pull})
		var rope int32
		c.State(func(s game.State, _ game.Tick) { rope = s.(*rules.State).Rope })
		left := min(max(int(rope+rules.Goal)/2, 0), rules.Goal)
		fmt.Printf("\r|%so%s|", strings.Repeat("-", left), strings.Repeat("-", rules.Goal-left))
	}
	<-c.Done()
	if !errors.Is(c.Err(), client.Ended) {
		return c.Err()
	}
	return nil
}
