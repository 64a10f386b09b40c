package replayfile

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var sample = []Block{{Kind: Zone, Owner: "main", Data: []byte{}}, {Epoch: 1, Owner: "a@1", Kind: schema.Checkpoint, Data: []byte("first")},
	{Epoch: 2, Owner: "b@2", Data: []byte("ticks")}, {Kind: Module, Data: []byte("\x00asm")}}

func encoded(blocks ...Block) []byte {
	var e Encoder
	file := e.Header()
	for _, b := range blocks {
		file = append(file, must(e.Block(b))...)
	}
	return append(file, e.End()...)
}

func decoded(file []byte) (blocks []Block, err error) {
	err = Read(bytes.NewReader(file), func(b Block, offset int64) error {
		if !bytes.HasPrefix(file[offset:], b.Data) {
			panic("a block's data is not at its offset")
		}
		blocks = append(blocks, b)
		return nil
	})
	return blocks, err
}

func TestEveryCutAndEveryFlippedBitIsNamed(t *testing.T) {
	data := encoded(sample...)
	if got := must(decoded(data)); !reflect.DeepEqual(got, sample) {
		t.Errorf("the file has %+v", got)
	}
	for i := range data {
		if _, err := decoded(data[:i]); !errors.Is(err, ErrTruncated) {
			t.Fatalf("cut at %d: %v", i, err)
		}
		want := ErrDamaged
		if i < len(magic) {
			want = ErrNotReplay
		} else if i < len(magic)+2 {
			want = ErrVersion
		}
		for bit := range 8 {
			data[i] ^= 1 << bit
			if _, err := decoded(data); !errors.Is(err, want) {
				t.Fatalf("bit %d of byte %d: %v", bit, i, err)
			}
			data[i] ^= 1 << bit
		}
	}
	if _, err := decoded(append(data, 0)); !errors.Is(err, ErrDamaged) {
		t.Errorf("a byte too many: %v", err)
	}
}

func TestAFailedSaveLeavesTheOldFile(t *testing.T) {
	dir := t.TempDir()
	path, broken := filepath.Join(dir, "m.replay"), errors.New("broken")
	if err := os.WriteFile(path, []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	err := Save(path, func(io.Writer) error { return broken })
	if !errors.Is(err, broken) || string(must(os.ReadFile(path))) != "old" || len(must(os.ReadDir(dir))) != 1 {
		t.Errorf("%v, and the folder has %v", err, must(os.ReadDir(dir)))
	}
}

func FuzzFile(f *testing.F) {
	f.Add(encoded(sample...))
	f.Add(encoded())
	f.Fuzz(func(t *testing.T, data []byte) {
		if blocks, err := decoded(data); err == nil && data[len(magic)] == version && !bytes.Equal(encoded(blocks...), data) {
			t.Error("it read what an Encoder would not write")
		}
	})
}
