// Command player plays the shooter with the Go client. It steers by itself, and sends each line of its standard input
// to its team. Start five to have a match of your own.
package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/examples/shooter/rules"
	"github.com/tickmesh/tickmesh/game"
)

func main() {
	backend := flag.String("backend", "http://127.0.0.1:8080/", "the backend's address, with its last slash")
	name := flag.String("name", "go-"+rand.Text()[:4], "the player's name")
	hero := flag.String("hero", "soldier", "scout, soldier or tank")
	flag.Parse()
	token, err := queue(*backend, url.Values{"player": {*name}, "hero": {*hero}, "ticket": {rand.Text()}})
	if err == nil {
		err = play(token)
	}
	if !errors.Is(err, client.Ended) {
		log.Fatal(err)
	}
}

// queue asks the backend until the player has a seat, or is refused.
func queue(backend string, form url.Values) ([]byte, error) {
	for ; ; time.Sleep(200 * time.Millisecond) {
		reply, err := http.PostForm(backend+"play", form)
		if err != nil {
			log.Print(err)
			continue
		}
		body, _ := io.ReadAll(reply.Body) // a part of a seat does not parse
		reply.Body.Close()
		var seat struct{ Token []byte }
		if reply.StatusCode == http.StatusOK && json.Unmarshal(body, &seat) == nil {
			return seat.Token, nil
		} else if reply.StatusCode/100 == 4 {
			return nil, errors.New(string(body))
		}
	}
}

// play names no game, so the client predicts with the module that the match offers.
func play(token []byte) error {
	c, err := client.Connect(context.Background(), token, client.Options{
		RematchWait: time.Minute,
		OnEvent: func(e client.Event) {
			if e.Kind == "chat" || e.Kind == "result" {
				fmt.Printf("%s %s %q\n", e.Kind, e.Player, e.Data)
			}
		},
	})
	if err != nil {
		return err
	}
	defer c.Close()
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			if _, err := c.KeyCommand(lines.Bytes()); err != nil {
				log.Print(err)
			}
		}
	}()
	for frames := time.Tick(time.Second / 10); c.Err() == nil; <-frames {
		// An error is seen again by Err, or passes by a later frame.
		_, _ = c.Input(steer(c.View(nil), c.Info().Seat))
	}
	<-c.Done()
	return c.Err()
}

// steer stands for a keyboard and a mouse. It weaves toward the first opponent in sight, and fires when it is near.
func steer(view []client.Drawn, seat game.Seat) game.Controls {
	i := slices.IndexFunc(view, func(d client.Drawn) bool { return d.State.AvatarOf(seat) })
	if i < 0 {
		return game.Controls{}
	}
	me := view[i].State
	weave := game.Angle(time.Now().UnixMilli()*10+int64(seat)*9000).Sin() / 3
	for _, d := range view {
		if e := d.State; e.Kind == rules.KindPlayer && e.Fields[rules.Team] != me.Fields[rules.Team] {
			to := e.Pos.Sub(me.Pos)
			return rules.Controls((to.Angle() + game.Angle(weave)).Vec(127), to.Angle(), to.Len() < rules.Reach)
		}
	}
	return rules.Controls(game.Angle(2*weave).Vec(127), me.Angle, false)
}
