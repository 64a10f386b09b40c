package backup

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sample is a backup with messages 2 and 4 in each stream. A function may change its manifest.
func sample(t testing.TB, edit func(*Manifest)) []byte {
	m := &Manifest{Consumers: []journal.Position{{Config: jetstream.ConsumerConfig{Name: "results", Durable: "results"}, Stream: 2}}}
	for _, name := range journal.StreamNames(schema.Shards) {
		m.Streams = append(m.Streams, &Stream{Config: jetstream.StreamConfig{Name: name, Metadata: map[string]string{"tickmesh.format": "1"}}, FirstSeq: 2, LastSeq: 5})
	}
	streams := slices.Clone(m.Streams)
	if edit != nil {
		edit(m)
	}
	var file bytes.Buffer
	w := must(newWriter(&file, m))
	for _, s := range streams {
		check(t, w.message(message{2, time.Unix(1, 0), s.prefix() + "a", nil, []byte("data")}))
		check(t, w.message(message{4, time.Unix(2, 0), s.prefix() + "b", encodeHeader(map[string][]string{"Name": {"value"}}), nil}))
		check(t, w.block(endBlock, []byte(s.Config.Name)))
	}
	check(t, w.out.Flush())
	return file.Bytes()
}

// reseal makes a file's checksums right, as far as its blocks can be told apart.
func reseal(file []byte) []byte {
	file = slices.Clone(file)
	var sum uint32
	for rest, size := file, uint64(len(magic)+4); size+4 <= uint64(len(rest)); {
		sum = crc32.Update(sum, castagnoli, rest[:size])
		binary.LittleEndian.PutUint32(rest[size:], sum)
		if rest = rest[size+4:]; len(rest) < 5 {
			break
		}
		size = 5 + uint64(binary.LittleEndian.Uint32(rest[1:]))
	}
	return file
}

func refused(t *testing.T, file []byte, mention string) {
	t.Helper()
	_, err := Check(t.Context(), bytes.NewReader(file))
	if _, ok := errors.AsType[FileError](err); !ok || !strings.Contains(err.Error(), mention) {
		t.Fatalf("got %v, want a refusal with %q", err, mention)
	}
}

func TestAnyTruncationAndAnyChangedByteIsRefused(t *testing.T) {
	file := sample(t, nil)
	if s := must(Check(t.Context(), bytes.NewReader(file))); s.Streams[3].Messages != 2 || s.Consumers[0] != "results" {
		t.Fatalf("%+v", s)
	}
	for i := 1; i < len(file); i++ {
		refused(t, file[:i], "cut short")
		changed, mention := slices.Clone(file), "damaged"
		if changed[i] ^= 1; i < len(magic) {
			mention = "not a backup"
		}
		refused(t, changed, mention)
	}
	refused(t, append(file, 0), "after its end")
}

func TestAForeignOrImpossibleFileIsRefused(t *testing.T) {
	refused(t, nil, "not a backup")
	refused(t, []byte("PK\x03\x04 an archive of a data folder"), "not a backup")
	newer := sample(t, nil)
	newer[len(magic)]++
	refused(t, reseal(newer), "format 2, and this tickmesh reads 1; upgrade")
	refused(t, binary.LittleEndian.AppendUint32(append(sample(t, nil)[:len(magic)+8], manifestBlock), maxBlock+1), "claims")
	for mention, edit := range map[string]func(*Manifest){
		"not those of a store":  func(m *Manifest) { m.Streams[1].Config.Name = "../elsewhere" },
		"newer tickmesh":        func(m *Manifest) { m.Streams[0].Config.Metadata["tickmesh.format"] = "99" },
		"size are impossible":   func(m *Manifest) { m.Streams[0] = nil },
		`"../up" is impossible`: func(m *Manifest) { m.Consumers[0].Config.Name = "../up" },
		"does not belong":       func(m *Manifest) { m.Streams[2].LastSeq = 3 },
	} {
		refused(t, sample(t, edit), mention)
	}
}

func FuzzBackupFile(f *testing.F) {
	f.Add(sample(f, nil))
	f.Add(sample(f, func(m *Manifest) { m.Consumers = nil }))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, file := range [][]byte{data, reseal(data)} {
			summary, err := Check(t.Context(), bytes.NewReader(file))
			if _, refusal := errors.AsType[FileError](err); refusal {
				continue
			}
			check(t, err)
			// What is accepted can be written again, and then reads the same.
			r, again := must(newReader(bytes.NewReader(file))), new(bytes.Buffer)
			w, err := newWriter(again, r.Manifest)
			if err != nil { // JSON reads some times that it cannot write
				continue
			}
			for _, s := range r.Streams {
				check(t, errors.Join(r.messages(s, w.message), w.block(endBlock, []byte(s.Config.Name))))
			}
			check(t, w.out.Flush())
			if second := must(Check(t.Context(), again)); !slices.Equal(second.Streams, summary.Streams) {
				t.Errorf("%+v has become %+v", summary, second)
			}
		}
	})
}
