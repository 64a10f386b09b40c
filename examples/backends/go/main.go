// Command go prints every key event of a cluster once, in order, through the loss of a node.
// README.md, in the folder above, says how to run it.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func main() {
	options := []nats.Option{
		nats.UserInfo(os.Getenv("NATS_USER"), os.Getenv("NATS_PASSWORD")),
		// Leave a node that has gone silent within seconds, and never give up.
		nats.PingInterval(500 * time.Millisecond), nats.MaxPingsOutstanding(2),
		nats.MaxReconnects(-1), nats.ReconnectWait(100 * time.Millisecond),
	}
	if ca := os.Getenv("NATS_CA"); ca != "" {
		options = append(options, nats.RootCAs(ca))
	}
	nc, err := nats.Connect(os.Getenv("NATS_URL"), options...)
	if err != nil {
		log.Fatal(err)
	}
	js, err := jetstream.New(nc)
	if err != nil {
		log.Fatal(err)
	}
	// One event at a time keeps them in order. One that is lost with a node comes again after AckWait.
	consumer, err := js.CreateOrUpdateConsumer(context.Background(), "TICKMESH_EVENTS",
		jetstream.ConsumerConfig{Durable: "results", AckWait: time.Second, MaxAckPending: 1})
	if err != nil {
		log.Fatal(err)
	}

	// The last seq of each match, by its id and nonce. A real backend stores this with its results, in the same transaction.
	// The stream's own sequence would not do: an event that is published again after damage has another.
	handled := map[string]uint64{}
	for {
		// A pull is lost with the node that holds it, so it is short.
		message, err := consumer.Next(jetstream.FetchMaxWait(500 * time.Millisecond))
		if err != nil {
			if !errors.Is(err, nats.ErrTimeout) {
				log.Print(err)
				time.Sleep(100 * time.Millisecond)
			}
			continue
		}
		match := strings.Split(message.Subject(), ".")[2] + " " + message.Headers().Get("Tickmesh-Nonce")
		seq, err := strconv.ParseUint(message.Headers().Get("Tickmesh-Seq"), 10, 64)
		if err != nil {
			log.Fatal(err)
		}
		if seq > handled[match] {
			fmt.Println(string(message.Data()))
			handled[match] = seq
		}
		_ = message.Ack() // if this is lost, the event comes again, and is skipped
	}
}
