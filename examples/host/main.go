// Command host is a tug of war without a server: one player's program embeds the node, and the others
// join it.
//
//	go run ./examples/host -name ann
//	go run ./examples/host -name bob -join http://127.0.0.1:7460
//
// The host plays through the same client as its guests. In bucket mode every command waits for the
// same playout delay, so being next to the node is no advantage.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"time"

	"github.com/tickmesh/tickmesh"
	"github.com/tickmesh/tickmesh/client"
)

func main() {
	name := flag.String("name", "ann", "the player's name")
	join := flag.String("join", "", "the URL of a host; without it, be the host")
	players := flag.Int("players", 2, "how many players the host waits for, itself included")
	playout := flag.Duration("playout", 120*time.Millisecond, "every command's delay; at least the furthest guest's one-way time")
	bind := flag.String("bind", "127.0.0.1", "the host's IP address")
	port := flag.String("port", "7460", "the TCP port at which guests ask for a seat")
	secret := flag.String("secret-file", "", "needed beyond loopback, with the password from 'tickmesh secret backend' in TUG_PASSWORD, "+
		"and in TUG_CA the name of a file with what 'tickmesh secret ca' prints")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)

	var r result
	var err error
	if *join != "" {
		r, err = guest(ctx, *join, *name, client.Options{})
	} else {
		var door net.Listener
		if door, err = net.Listen("tcp", net.JoinHostPort(*bind, *port)); err == nil {
			fmt.Printf("guests join with -join http://%s\n", door.Addr())
			r, err = host(ctx, tickmesh.Config{Bind: *bind, SecretFile: *secret}, door, *name, *players, *playout)
		}
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("the %s side has won; your commands waited %d ticks\n", r.winner, r.delay)
}
