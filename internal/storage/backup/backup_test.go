package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

func quietly(StreamSummary) {}

// filled returns a store with gaps at the start, in the middle and at the end of its streams, and an empty stream.
func filled(t *testing.T) (*nats.Conn, streams.Log) {
	nc := testkit.JetStream(t)
	log := must(journal.Open(t.Context(), nc, journal.Config{MaxBytes: 64 << 20})).Streams()
	for stream, prefix := range map[string]string{schema.StreamName(0): schema.Prefix(0), schema.StreamName(2): schema.Prefix(2), schema.EventStream: schema.EventPrefix} {
		for i := range 21 {
			must(log.Append(t.Context(), streams.Write{Stream: stream, Subject: fmt.Sprint(prefix, "m.", i%4), Data: bytes.Repeat([]byte{byte(i)}, i*i*500),
				Header: map[string][]string{"traceparent": {fmt.Sprint(i)}}}))
		}
		check(t, log.Purge(t.Context(), streams.Purge{Stream: stream, Filter: prefix + "m.0"}))
	}
	return nc, log
}

// contents describes all that a restore must keep.
func contents(t *testing.T, nc *nats.Conn) (lines []string) {
	js := must(jetstream.New(nc))
	for _, name := range journal.StreamNames(schema.Shards) {
		stream := must(js.Stream(t.Context(), name))
		info := stream.CachedInfo()
		lines = append(lines, fmt.Sprint(name, info.Config.MaxBytes, info.Config.Metadata["tickmesh.retention"], info.Config.RePublish != nil))
		if name == schema.EventStream {
			lines = append(lines, fmt.Sprint(info.State.LastSeq, info.State.LastTime))
		}
		for seq := uint64(1); seq <= info.State.LastSeq; seq++ {
			if m, err := stream.GetMsg(t.Context(), seq); !errors.Is(err, jetstream.ErrMsgNotFound) {
				check(t, err)
				lines = append(lines, fmt.Sprint(seq, m.Time, m.Subject, m.Header.Get("traceparent"), crc32.ChecksumIEEE(m.Data)))
			}
		}
	}
	return lines
}

func save(t *testing.T, nc *nats.Conn) []byte {
	path := filepath.Join(t.TempDir(), "backup")
	must(Save(t.Context(), nc, path, quietly))
	return must(os.ReadFile(path))
}

// restored puts a backup into a folder and into an outside NATS, and connects to both.
func restored(t *testing.T, file []byte) map[string]*nats.Conn {
	o := &server.Options{}
	check(t, o.ProcessConfigString("accounts {TICKMESH {jetstream: enabled, users: [{user: u, password: p}]}}"))
	o.DontListen, o.JetStream, o.StoreDir = true, true, filepath.Join(t.TempDir(), "data")
	outside := testkit.JetStream(t)
	must(ToFolder(t.Context(), bytes.NewReader(file), o.StoreDir, quietly))
	must(ToNATS(t.Context(), bytes.NewReader(file), outside, quietly))
	return map[string]*nats.Conn{"NATS": outside, "folder": testkit.DialNATS(t, "", nats.InProcessServer(testkit.ServeNATS(t, o)), nats.UserInfo("u", "p"))}
}

func TestARestoreKeepsNumbersTimesAndPositions(t *testing.T) {
	t.Parallel()
	nc, _ := filled(t)
	consumer := must(must(jetstream.New(nc)).CreateConsumer(t.Context(), schema.EventStream, jetstream.ConsumerConfig{Durable: "~billing~results"}))
	for _, acknowledge := range []bool{true, true, false, true} { // messages 2, 3, 4 and 6
		if m := must(consumer.Next(jetstream.FetchMaxWait(testkit.Patience))); acknowledge {
			check(t, m.DoubleAck(t.Context()))
		}
	}
	want := contents(t, nc)
	for target, nc := range restored(t, save(t, nc)) {
		if got := contents(t, nc); !slices.Equal(got, want) {
			t.Errorf("the %s has\n%s\nand not\n%s", target, strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
		consumer := must(must(jetstream.New(nc)).Consumer(t.Context(), schema.EventStream, "~billing~results"))
		if next := must(must(consumer.Next(jetstream.FetchMaxWait(testkit.Patience))).Metadata()).Sequence.Stream; next != 4 {
			t.Errorf("in the %s, the consumer goes on with message %d", target, next)
		}
	}
}

func TestARestoreKeepsTheEndOfAnEventStreamThatIsEmpty(t *testing.T) {
	t.Parallel()
	nc, log := filled(t)
	check(t, log.Purge(t.Context(), streams.Purge{Stream: schema.EventStream}))
	want := contents(t, nc)
	for target, nc := range restored(t, save(t, nc)) {
		if got := contents(t, nc); !slices.Equal(got, want) {
			t.Errorf("the %s ends with %s, and not %s", target, got[len(got)-1], want[len(want)-1])
		}
	}
}

func TestABackupBeginsAgainIfMessagesAreDeletedUnderIt(t *testing.T) {
	t.Parallel()
	nc, log := filled(t)
	path := filepath.Join(t.TempDir(), "backup")
	summary := must(Save(t.Context(), nc, path, func(s StreamSummary) {
		if s.Messages == 1 {
			check(t, log.Purge(t.Context(), streams.Purge{Stream: schema.EventStream, Filter: schema.EventPrefix + "m.1"}))
		}
	}))
	if stored := must(Check(t.Context(), bytes.NewReader(must(os.ReadFile(path))))); stored.Streams[3].Messages != 10 || !slices.Equal(stored.Streams, summary.Streams) {
		t.Errorf("the file has %+v, and its summary %+v", stored, summary)
	}
}

func TestAFailureLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	nc, _ := filled(t)
	file, dir, outside := save(t, nc), t.TempDir(), testkit.JetStream(t)
	fails := func(mention string) func(*Summary, error) {
		return func(_ *Summary, err error) {
			t.Helper()
			left, streams := must(os.ReadDir(dir)), must(journal.AllStreams(t.Context(), outside))
			if err == nil || !strings.Contains(err.Error(), mention) || len(left)+len(streams) > 0 {
				t.Errorf("got %v, want %q; %v and %v are left", err, mention, left, streams)
			}
		}
	}
	ctx, interrupt := context.WithCancel(t.Context())
	fails("canceled")(Save(ctx, nc, filepath.Join(dir, "backup"), func(StreamSummary) { interrupt() }))
	fails("store cannot be read")(Save(t.Context(), outside, filepath.Join(dir, "backup"), quietly))
	fails("no file can be made in")(Save(t.Context(), nc, filepath.Join(dir, "missing", "backup"), quietly))
	short := file[:len(file)-100]
	fails("cut short")(ToFolder(t.Context(), bytes.NewReader(short), dir, quietly))
	fails("cut short")(ToFolder(t.Context(), bytes.NewReader(short), filepath.Join(dir, "new"), quietly))
	fails("cut short")(ToNATS(t.Context(), bytes.NewReader(short), outside, quietly))
	fails("overwrites nothing")(ToNATS(t.Context(), bytes.NewReader(file), nc, quietly))
	// This one has room for the first stream only.
	outside = testkit.DialNATS(t, "", nats.InProcessServer(testkit.ServeNATS(t, &server.Options{DontListen: true, JetStream: true, JetStreamMaxStore: 30 << 20})))
	fails(schema.StreamName(1))(ToNATS(t.Context(), bytes.NewReader(file), outside, quietly))
}
