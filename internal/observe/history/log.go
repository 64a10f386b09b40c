package history

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// Stream holds the history.
const Stream = "TICKMESH_HISTORY"

const (
	prefix = "tickmesh.history."
	// A message is a JSON array of a node's entries on one topic. The stream keeps the newest of each topic.
	maxMessages, messageBytes, streamBytes = 1000, 4 << 10, 16 << 20
	// maxEntries of each topic are shown, and as many may wait for the store.
	maxEntries = 5000
	maxDetail  = 300 // characters

	// writeEvery lets entries gather, since each message is synced. Ends are many, and never urgent.
	writeEvery, writeEndsEvery = 250 * time.Millisecond, 2 * time.Second
	longestPause               = 15 * time.Second
	requestTimeout             = time.Second
)

// Log is a node's end of the history. It is safe from any goroutine.
type Log struct {
	conn     *nats.Conn
	store    streams.Log
	replicas func() int
	wake     chan struct{}

	mu      sync.Mutex
	waiting [len(topics)][]Entry
	sending [len(topics)]batch // each is repeated as it is until the store has it
	trouble error

	writing sync.Mutex
	made    int // the replicas that the stream is known to have

	reading sync.Mutex
	read    [len(topics)][]Entry
	last    [len(topics)]streams.Message
}

type batch struct {
	id      string
	entries []Entry
}

// Open returns a log, which writes nothing before Run.
func Open(conn *nats.Conn, store streams.Log, replicas func() int) *Log {
	return &Log{conn: conn, store: store, replicas: replicas, wake: make(chan struct{}, 1)}
}

// Add notes that something has just happened. It does not wait, and does nothing on a nil Log.
func (l *Log) Add(e Entry) {
	if l == nil {
		return
	}
	e.At, e.Detail = time.Now().UTC(), fmt.Sprintf("%.*s", maxDetail, e.Detail)
	l.mu.Lock()
	l.waiting[e.topic()] = newest(append(l.waiting[e.topic()], e))
	l.mu.Unlock()
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func newest(entries []Entry) []Entry { return entries[max(0, len(entries)-maxEntries):] }

// Run writes what is added, until ctx ends.
func (l *Log) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.wake:
		}
		for waited := time.Duration(0); retry.Sleep(ctx, writeEvery); {
			if waited += writeEvery; waited >= writeEndsEvery || !l.onlyEnds() {
				break
			}
		}
		for pause := writeEvery; l.Flush(ctx) != nil && retry.Sleep(ctx, pause); {
			pause = min(2*pause, longestPause)
		}
	}
}

func (l *Log) onlyEnds() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.waiting[0])+len(l.waiting[1]) == 0
}

// Flush makes one attempt at writing all that waits.
func (l *Log) Flush(ctx context.Context) (err error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	for topic := 0; topic < len(topics) && err == nil; {
		b := l.take(topic)
		if len(b.entries) == 0 {
			topic++
			continue
		}
		err = l.write(ctx, topic, b)
		l.mu.Lock()
		if l.trouble = err; err == nil {
			l.sending[topic] = batch{}
		}
		l.mu.Unlock()
	}
	return err
}

func (l *Log) take(topic int) batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	if waiting := l.waiting[topic]; len(l.sending[topic].entries) == 0 && len(waiting) > 0 {
		n := 0
		for size := 0; n < len(waiting); n++ {
			data, _ := json.Marshal(waiting[n]) // it is plain data
			if size += len(data) + 1; size > messageBytes && n > 0 {
				break
			}
		}
		l.sending[topic], l.waiting[topic] = batch{rand.Text(), waiting[:n:n]}, waiting[n:]
	}
	return l.sending[topic]
}

func (l *Log) write(ctx context.Context, topic int, b batch) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var unmade error // the stream may take the write all the same
	if replicas := l.replicas(); replicas > l.made {
		if unmade = l.ensure(ctx, replicas); unmade == nil {
			l.made = replicas
		}
	}
	data, _ := json.Marshal(b.entries)
	_, err := l.store.Append(ctx, streams.Write{Stream: Stream, Subject: prefix + topics[topic], Data: data, Header: map[string][]string{jetstream.MsgIDHeader: {b.id}}})
	if err == nil {
		return nil
	}
	l.made = 0 // it may have been deleted
	if unmade != nil {
		return fmt.Errorf("the stream %s cannot be made: %w", Stream, unmade)
	}
	return err
}

// ensure makes the stream, or gives it more replicas.
func (l *Log) ensure(ctx context.Context, replicas int) error {
	var info jetstream.StreamInfo
	err := journal.CallJetStream(ctx, l.conn, "STREAM.INFO."+Stream, nil, &info)
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == jetstream.JSErrCodeStreamNotFound {
		return journal.CallJetStream(ctx, l.conn, "STREAM.CREATE."+Stream, jetstream.StreamConfig{Name: Stream, Subjects: []string{prefix + "*"},
			Storage: jetstream.FileStorage, AllowDirect: true, Replicas: replicas, MaxMsgsPerSubject: maxMessages, MaxBytes: streamBytes}, nil)
	}
	if err != nil || info.Config.Replicas >= replicas {
		return err
	}
	info.Config.Replicas = replicas
	return journal.CallJetStream(ctx, l.conn, "STREAM.UPDATE."+Stream, info.Config, nil)
}

// Read returns the history, newest first, with what this node has yet to write. Any one replica can answer. With an
// error, it returns what it has.
func (l *Log) Read(ctx context.Context) (all []Entry, err error) {
	// These come first, so that one which is written meanwhile is seen twice rather than not at all.
	l.mu.Lock()
	var unwritten [len(topics)][]Entry
	for topic := range topics {
		unwritten[topic] = slices.Concat(l.sending[topic].entries, l.waiting[topic])
	}
	trouble := l.trouble
	l.mu.Unlock()

	l.reading.Lock()
	defer l.reading.Unlock()
	for topic := range topics {
		if err == nil {
			err = l.catchUp(ctx, topic)
		}
		stored := map[string]bool{}
		if len(unwritten[topic]) > 0 {
			for _, e := range l.read[topic] {
				stored[e.key()] = true
			}
		}
		all = slices.Concat(all, l.read[topic], slices.DeleteFunc(unwritten[topic], func(e Entry) bool { return stored[e.key()] }))
	}
	if trouble != nil {
		err = trouble
	}
	return arrange(all), err
}

func (e Entry) key() string { return fmt.Sprint(e.At.UnixNano(), e.Kind, e.Node, e.Match, e.Zone) }

// catchUp reads from the last message that it has. If that is gone, the stream may be a new one, and it starts afresh.
func (l *Log) catchUp(ctx context.Context, topic int) error {
	for last := &l.last[topic]; ; {
		messages, err := l.store.ReadBatch(ctx, Stream, prefix+topics[topic], max(last.Seq, 1))
		if err != nil {
			return err
		}
		if last.Seq > 0 {
			if len(messages) == 0 || messages[0].Seq != last.Seq || !messages[0].Time.Equal(last.Time) {
				*last, l.read[topic] = streams.Message{}, nil
				continue
			}
			messages = messages[1:]
		}
		if len(messages) == 0 {
			return nil
		}
		for _, m := range messages {
			var entries []Entry
			if json.Unmarshal(m.Data, &entries) == nil {
				l.read[topic] = newest(append(l.read[topic], entries...))
			}
			*last = streams.Message{Seq: m.Seq, Time: m.Time}
		}
	}
}
