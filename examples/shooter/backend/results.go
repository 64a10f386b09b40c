package main

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/replay"
)

// collect stores each match's result and replay. An event comes again until it is acknowledged.
func (b backend) collect(ctx context.Context) error {
	if err := os.MkdirAll(b.results, 0o700); err != nil {
		return err
	}
	js, err := jetstream.New(b.nc)
	if err != nil {
		return err
	}
	var consumer jetstream.Consumer
	for consumer == nil {
		consumer, err = js.CreateOrUpdateConsumer(ctx, "TICKMESH_EVENTS", jetstream.ConsumerConfig{
			Durable: "shooter-results", FilterSubject: "tickmesh.event.*.result", AckWait: time.Second,
		})
		pause(err)
	}
	for {
		// A pull is lost with the node that holds it, so it is short.
		message, err := consumer.Next(jetstream.FetchMaxWait(500 * time.Millisecond))
		if err == nil {
			err = b.store(ctx, message)
		}
		if err == nil {
			err = message.Ack()
		}
		if !errors.Is(err, nats.ErrTimeout) {
			pause(err)
		}
	}
}

func pause(err error) {
	if err != nil {
		log.Print(err)
		time.Sleep(100 * time.Millisecond)
	}
}

func (b backend) store(ctx context.Context, message jetstream.Msg) error {
	var event struct {
		Match string
		Data  []byte
	}
	if err := json.Unmarshal(message.Data(), &event); err != nil {
		return err
	}
	// A rematch has the same id, and another nonce.
	nonce := message.Headers().Get("Tickmesh-Nonce")
	path := filepath.Join(b.results, event.Match+"-"+nonce)
	switch err := insert(path+".json", event.Data); {
	case err == nil:
		log.Printf("stored the result of %s: %s", event.Match, event.Data)
	case !errors.Is(err, fs.ErrExist):
		return err
	}
	if _, err := os.Stat(path + ".replay"); err == nil {
		return nil
	}
	err := replay.Save(ctx, b.nc, replay.Source{ID: event.Match, Nonce: nonce}, path+".replay")
	if errors.Is(err, replay.ErrNotKept) { // an unread event is kept for longer than its match
		log.Print(err)
		return nil
	}
	return err
}

// insert writes a file whole, unless it exists. It stands for an INSERT into a table with a unique key.
func insert(path string, data []byte) error {
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(data)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Link(draft.Name(), path)
}
