package disk

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/testkit"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

const records = 6

// written has NATS itself write the stream S, and returns the server's folder and the stream's one block.
func written(t testing.TB) (root string, block []byte) {
	dir := t.TempDir()
	s := testkit.ServeNATS(t, &server.Options{DontListen: true, JetStream: true, StoreDir: dir})
	js := must(jetstream.New(testkit.DialNATS(t, "", nats.InProcessServer(s)), jetstream.WithDefaultTimeout(testkit.Patience)))
	must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S"}))
	for i := range records {
		m := &nats.Msg{Subject: "S", Data: fmt.Appendf(nil, "record %d %s", i, bytes.Repeat([]byte("x"), 20*i))}
		if i%2 == 1 {
			m.Header = nats.Header{"Some": {"header"}}
		}
		must(js.PublishMsg(t.Context(), m))
	}
	s.Shutdown()
	s.WaitForShutdown()
	root = filepath.Join(dir, "jetstream")
	return root, must(os.ReadFile(filepath.Join(root, "$G/streams/S/msgs/1.blk")))
}

func TestWhatNATSWritesIsIntact(t *testing.T) {
	root, _ := written(t)
	streams, _, err := Scan(root)
	if err != nil || len(streams) != 1 || streams[0].Last != records || streams[0].Damaged != nil {
		t.Fatalf("%+v, %v", streams, err)
	}
}

func TestEveryBadBitCostsExactlyItsRecord(t *testing.T) {
	_, block := written(t)
	sum := checker{Hash: newSum("S-1")}
	for from, seq := 0, uint64(0); from < len(block); seq++ {
		to := from + intact(block[from:], sum)
		for bit := 8 * from; bit < 8*to; bit++ {
			if at := bit/8 - from; seq%2 == 0 && (at == 20 || at == 21) {
				continue // the subject's length, which only the headers' length confirms
			}
			block[bit/8] ^= 1 << (bit % 8)
			gaps, _ := scanBlock(block, sum, 0, true)
			if len(gaps) != 1 || gaps[0].From != from || gaps[0].To != to || gaps[0].After != seq {
				t.Fatalf("bit %d of byte %d, in the record from %d to %d: %+v", bit%8, bit/8, from, to, gaps)
			}
			block[bit/8] ^= 1 << (bit % 8)
		}
		from = to
	}
}

func TestARaftLogHasNoSubjects(t *testing.T) {
	_, block := written(t)
	if gaps, _ := scanBlock(block, checker{newSum("S-1"), true}, 0, true); gaps == nil {
		t.Error("records with subjects pass for a Raft log's")
	}
}

func TestAnUnfinishedWriteIsDamageOnlyInAnOlderBlock(t *testing.T) {
	_, block := written(t)
	sum := checker{Hash: newSum("S-1")}
	for end := range len(block) {
		for _, torn := range [][]byte{block[:end], append(block[:end:end], make([]byte, 2*sectorSize-end%sectorSize)...)} {
			gaps, last := scanBlock(torn, sum, 0, true)
			if gaps != nil || last >= records {
				t.Fatalf("cut at %d of %d: up to %d, %+v", end, len(torn), last, gaps)
			}
		}
	}
	if gaps, _ := scanBlock(block[:len(block)-1], sum, 0, false); len(gaps) != 1 {
		t.Errorf("an older block that is cut short has the gaps %+v", gaps)
	}
}

func FuzzBlock(f *testing.F) {
	_, block := written(f)
	f.Add(block)
	f.Add(append(block[:50:50], block...))
	f.Fuzz(func(t *testing.T, block []byte) {
		snapshotState(block, "S")
		(&Log{raft: true, Last: 1 << 48}).survey(block)
		if same := reassignBlock(block, checker{newSum("S-1"), true}, func(*server.StreamConfig) bool { return false }); !bytes.Equal(same, block) {
			t.Errorf("with nothing to change, it has become %x", same)
		}
		if same := splitBatch(block).bytes(); !bytes.Equal(same, block) {
			t.Errorf("as a batch, it has become %x", same)
		}
		gaps, last := scanBlock(block, checker{Hash: newSum("S-1")}, 0, false)
		if again, same := scanBlock(without(block, gaps), checker{Hash: newSum("S-1")}, 0, false); again != nil || same != last {
			t.Errorf("after the repair it ends at %d and not %d, with the gaps %+v", same, last, again)
		}
	})
}

func BenchmarkScan(b *testing.B) {
	_, block := written(b)
	block = bytes.Repeat(block, 10_000)
	b.SetBytes(int64(len(block)))
	for b.Loop() {
		scanBlock(block, checker{Hash: newSum("S-1")}, 0, true)
	}
}

func TestARaftLogLacksNothingAfterItsSnapshot(t *testing.T) {
	_, block := written(t)
	var all [][]byte
	for _, raw := range walk(block) {
		all = append(all, raw)
	}
	for snapshot, damaged := range map[uint64]bool{0: true, 3: true, 4: false, records: false} {
		group := Log{raft: true, Last: records, snapshot: snapshot}
		group.survey(bytes.Join(all[:2], nil))
		group.survey(bytes.Join(all[4:], nil))
		if err := Missing(nil, []Log{group}, Deletions{}); (err != nil) != damaged {
			t.Errorf("without 3 and 4, and with a snapshot at %d: %v", snapshot, err)
		}
	}
}
