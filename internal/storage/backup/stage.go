package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"strings"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats-server/v2/server/archive"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/store"
)

// Records name each other by sequence number, and retention goes by their times. Only NATS's own restore keeps both, so
// a server without a socket turns the backup into a stream's files.

// ToFolder makes a single node's data folder from a backup. If it fails, the folder is as it was.
func ToFolder(ctx context.Context, in io.Reader, dir string, progress Progress) (summary *Summary, err error) {
	r, err := open(in)
	if err != nil {
		return nil, err
	}
	err = store.Seed(dir, func(dir, account string) (err error) {
		summary, err = stage(ctx, r, dir, account, progress)
		return err
	})
	return summary, err
}

// open begins a backup, with the settings that its streams are to have on a single server.
func open(in io.Reader) (*reader, error) {
	r, err := newReader(in)
	if err != nil {
		return nil, err
	}
	for _, s := range r.Streams {
		c := &s.Config
		dropServerKeys(c.Metadata)
		journal.LiftAgeLimit(&c.MaxAge, c.Metadata)
		c.Replicas, c.Placement, c.Discard = 1, nil, jetstream.DiscardNew
		if c.MaxBytes > 0 { // NATS would delete whatever is over it, so there is room for a placeholder too
			c.MaxBytes = max(c.MaxBytes, int64(s.Bytes)+1024)
		}
	}
	return r, nil
}

// dropServerKeys removes what names the version of the NATS that was backed up.
func dropServerKeys(metadata map[string]string) {
	maps.DeleteFunc(metadata, func(key, _ string) bool { return strings.HasPrefix(key, "_nats.") })
}

// stage writes the streams as a server with this folder and account stores them. It syncs nothing.
func stage(ctx context.Context, r *reader, dir, account string, progress Progress) (*Summary, error) {
	o := &server.Options{}
	if err := o.ProcessConfigString(fmt.Sprintf("accounts {%s {jetstream: enabled}}", account)); err != nil {
		return nil, err
	}
	o.DontListen, o.NoSigs, o.NoLog, o.MaxPayload, o.MaxPending = true, true, true, maxBlock, maxBlock
	o.JetStream, o.StoreDir, o.JetStreamMaxStore, o.JetStreamMaxMemory = true, dir, math.MaxInt64/4, 64<<20
	s, err := server.NewServer(o)
	if err != nil {
		return nil, err
	}
	s.Start()
	defer s.WaitForShutdown()
	defer s.Shutdown()
	if !s.JetStreamEnabled() || !s.ReadyForConnections(time.Minute) {
		return nil, errors.New("NATS cannot store anything there")
	}
	a, err := s.LookupAccount(account)
	if err != nil {
		return nil, err
	}
	summary := r.summary()
	for i, stream := range r.Streams {
		if err := stageStream(ctx, r, a, &snapshot{Stream: stream, count: &summary.Streams[i]}, progress); err != nil {
			return nil, fmt.Errorf("stream %s: %w", stream.Config.Name, err)
		}
	}
	return summary, nil
}

func stageStream(ctx context.Context, r *reader, a *server.Account, s *snapshot, progress Progress) error {
	var config server.StreamConfig
	if err := convert(s.Config, &config); err != nil {
		return err
	}
	from, to := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := s.write(ctx, to, r, progress)
		to.CloseWithError(err)
		written <- err
	}()
	stream, err := a.RestoreStreamV2(&config, from)
	if err == nil {
		_, err = io.Copy(io.Discard, from)
	}
	from.CloseWithError(err)
	if cause := <-written; cause != nil {
		return cause
	} else if err != nil {
		return err
	}
	if s.placeholder {
		if _, err := stream.Store().RemoveMsg(s.LastSeq); err != nil {
			return err
		}
	}
	var state server.StreamState
	if stream.Store().FastState(&state); state.Msgs != uint64(s.count.Messages) || state.LastSeq != s.LastSeq {
		return fmt.Errorf("NATS has stored %d messages up to %d, and not %d up to %d", state.Msgs, state.LastSeq, s.count.Messages, s.LastSeq)
	}
	return nil
}

// convert goes from the client's type for some JSON to the server's.
func convert(from, to any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, to)
}

// A snapshot is a stream in the format that NATS restores.
type snapshot struct {
	*Stream
	out   *archive.Writer
	count *StreamSummary
	// placeholder is set if the last key event had been deleted, and an empty one stands in for it. That keeps the
	// stream's last time, by which a node tells events that retention has deleted from ones to publish again.
	placeholder bool
}

func (s *snapshot) write(ctx context.Context, to io.Writer, r *reader, progress Progress) error {
	framed := s2.NewWriter(to, s2.WriterUncompressed(), s2.WriterConcurrency(1))
	s.out = archive.NewWriter(framed)
	var consumers []journal.Position
	if s.Config.Name == schema.EventStream {
		consumers = r.Consumers
	}
	if err := s.json("state.json", server.StreamState{FirstSeq: s.firstSeq(), LastSeq: s.LastSeq, Consumers: len(consumers)}); err != nil {
		return err
	}
	for _, c := range consumers {
		if err := s.consumer(c); err != nil {
			return err
		}
	}
	var last uint64
	err := r.messages(s.Stream, func(m message) error {
		s.count.add(m)
		progress(*s.count)
		last = m.seq
		return errors.Join(ctx.Err(), s.message(m))
	})
	if s.placeholder = s.Config.Name == schema.EventStream && last < s.LastSeq; s.placeholder && err == nil {
		err = s.message(message{seq: s.LastSeq, time: s.LastTime, subject: s.prefix() + "placeholder"})
	}
	if err != nil {
		return err
	}
	return errors.Join(s.out.WriteHeader(&archive.Header{}), framed.Close())
}

// firstSeq leaves room for the placeholder in an event stream that has been emptied.
func (s *snapshot) firstSeq() uint64 {
	if s.Config.Name == schema.EventStream {
		return min(s.FirstSeq, s.LastSeq)
	}
	return s.FirstSeq
}

func (s *snapshot) consumer(c journal.Position) error {
	config := new(server.ConsumerConfig)
	if err := convert(c.Config, config); err != nil {
		return err
	}
	dropServerKeys(config.Metadata)
	config.Replicas, config.MemoryStorage = 0, false
	at := server.SequencePair{Consumer: c.Deliveries, Stream: min(max(c.Stream, max(s.FirstSeq, 1)-1), s.LastSeq)}
	return s.json("consumers/"+config.Name, server.SnapshotConsumerState{ConsumerConfig: config, ConsumerState: &server.ConsumerState{Delivered: at, AckFloor: at}})
}

func (s *snapshot) json(name string, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return s.message(message{subject: name, time: time.Now(), data: data})
}

func (s *snapshot) message(m message) error {
	err := s.out.WriteHeader(&archive.Header{Name: m.subject, Sequence: m.seq, Timestamp: m.time.UnixNano(),
		HeaderSize: int64(len(m.header)), PayloadSize: int64(len(m.data))})
	if err == nil {
		_, err = s.out.Write(m.header)
	}
	if err == nil {
		_, err = s.out.Write(m.data)
	}
	return err
}
