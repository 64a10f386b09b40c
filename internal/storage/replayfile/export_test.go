package replayfile

import (
	"bytes"
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/testkit"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func TestAnExportIsTheSameInChunksOfAnySizeAndChangesNothing(t *testing.T) {
	nc := testkit.JetStream(t)
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience) // without one, a request has 5 s
	defer cancel()
	js := must(jetstream.New(nc))
	streams := func() map[string]jetstream.StreamConfig {
		all := map[string]jetstream.StreamConfig{}
		for info := range js.ListStreams(ctx).Info() {
			all[info.Config.Name] = info.Config
		}
		return all
	}
	store := must(journal.Open(ctx, nc, journal.Config{Retention: time.Hour, MaxBytes: 77<<20 + 7}))
	hash, module := bytes.Repeat([]byte{7}, hashSize), bytes.Repeat([]byte("wasm"), 100)
	var want []Block
	var writer *journalwriter.Writer
	for _, zone := range []string{"main", "west"} { // east has yet to be made
		spec := &pb.Spec{Match: "m", Nonce: 5, Zone: zone, GameHash: hash, Zones: []*pb.Zone{{Name: "main"}, {Name: "east"}, {Name: "west"}}}
		first := protocol.Marshal(nil, &pb.Record{Checkpoint: &pb.Checkpoint{Spec: spec}})
		writer = must(journalwriter.Create(ctx, store, schema.ZoneID{Match: "m", Zone: zone}, "a@1", first))
		want = append(want, Block{Kind: Zone, Owner: zone}, Block{Epoch: 1, Owner: "a@1", Kind: schema.Checkpoint, Data: first})
		for _, size := range []int{1, 300, 20} {
			want = append(want, Block{Epoch: 1, Owner: "a@1", Data: make([]byte, size)})
			must(0, writer.Append(ctx, make([]byte, size), schema.Ticks))
		}
	}
	file, before := encoded(append(want, Block{Kind: Module, Data: module})...), streams()
	x := Exporter{journal.Reader(nc), func(_ context.Context, asked []byte) ([]byte, error) {
		if !bytes.Equal(asked, hash) {
			return nil, errors.New("no such module")
		}
		return module, nil
	}}
	for _, limit := range []int{5, 10, 32, 129, len(file) - 1, len(file)} {
		var got []byte
		for at, more := must(x.Begin(ctx, "m", 0, "")), true; more; {
			data, again, err := x.Chunk(ctx, at, limit)
			if got, more = append(got, must(data, err)...), again; len(data) == 0 || len(data) > limit {
				t.Fatalf("with the limit %d, a chunk has %d bytes", limit, len(data))
			} else if more {
				at = must(ParseCursor("m", at.String()))
			}
		}
		if !bytes.Equal(got, file) {
			t.Errorf("in chunks of %d bytes, the file is\n%q, want\n%q", limit, got, file)
		}
	}
	for key, want := range map[string]string{"other": "no journal of a match other", "m.east": "no journal of a match m.east", "m.north": "has no north"} {
		match, zone := protocol.SplitKey(key)
		if _, err := x.Begin(ctx, match, 0, zone); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", key, err)
		}
	}
	if after := streams(); !reflect.DeepEqual(before, after) {
		t.Errorf("the streams were %+v, and are %+v", before, after)
	}

	// Retention takes the start of a zone between two chunks.
	at, west := must(x.Begin(ctx, "m", 5, "west")), schema.ZoneID{Match: "m", Zone: "west"}
	must(0, must(js.Stream(ctx, west.Stream())).Purge(ctx, jetstream.WithPurgeSubject(west.Subject(schema.Records)), jetstream.WithPurgeSequence(at.From+1)))
	if err := x.Copy(ctx, new(bytes.Buffer), at); !errors.Is(err, schema.ErrDamaged) {
		t.Errorf("a file with a hole gives %v", err)
	}
}

func FuzzCursor(f *testing.F) {
	f.Add((&Cursor{Match: "m", Stage: atRecord, Zones: []string{"main"}, From: 1, To: 2, Skip: 3}).String())
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := ParseCursor("m", text); err == nil && !reflect.DeepEqual(must(ParseCursor("m", c.String())), c) {
			t.Errorf("%+v changes on its way", c)
		}
	})
}
