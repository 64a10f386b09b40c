// Package replayfile is the format of a replay file, and makes one from a cluster's journal.
package replayfile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"os"
	"path/filepath"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

// A file is the magic, a version, and blocks, of which the last is empty. A block is its length, a
// checksum, its body, and a checksum. Each checksum covers all before it but the other checksums, so a
// block that is missing or out of place shows, and a damaged length does not look like a file cut short.
const (
	magic   = "\x89TMR\r\n\x1a\n"
	version = 2 // version 1 has only records, of one zone
	// maxBlock is the largest message that NATS can be set to carry.
	maxBlock = 64 << 20
	// A body begins with the epoch, the kind and the length of the owner's name.
	bodyHeader = 6
)

// A Block is a journal's record, unless it has one of the kinds below.
type Block = schema.Entry

// The kinds of block that are not records.
const (
	Zone   = schema.Closing + 1 + iota // the records that follow are of the zone that Owner names
	Module                             // Data is a game's WebAssembly module
)

// What can be wrong with a file.
var (
	ErrNotReplay = errors.New("not a tickmesh replay; `replay MATCH --save FILE` writes one")
	ErrVersion   = errors.New("written by another version of tickmesh")
	ErrTruncated = errors.New("the file is truncated")
	ErrDamaged   = errors.New("the file is damaged")
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	order      = binary.LittleEndian
)

// An Encoder makes a file in parts: the Header, each Block, and the End. Its whole state is the checksum so far.
type Encoder uint32

// Header returns the beginning of a file.
func (e *Encoder) Header() []byte {
	b := order.AppendUint16([]byte(magic), version)
	*e = Encoder(crc32.Checksum(b, castagnoli))
	return b
}

// Block returns a block as the file has it.
func (e *Encoder) Block(b Block) ([]byte, error) {
	size := bodyHeader + len(b.Owner) + len(b.Data)
	if size > maxBlock || len(b.Owner) > math.MaxUint8 {
		return nil, fmt.Errorf("a record of %d bytes is too large for a file", size)
	}
	out := e.seal(order.AppendUint32(make([]byte, 0, size+12), uint32(size)), 0)
	body := len(out)
	out = append(order.AppendUint32(out, uint32(b.Epoch)), byte(b.Kind), byte(len(b.Owner)))
	return e.seal(append(append(out, b.Owner...), b.Data...), body), nil
}

// End returns the last block.
func (e *Encoder) End() []byte { return e.seal(make([]byte, 4), 0) }

// seal appends the checksum that follows the bytes from an index on.
func (e *Encoder) seal(b []byte, from int) []byte {
	*e = Encoder(crc32.Update(uint32(*e), castagnoli, b[from:]))
	return order.AppendUint32(b, uint32(*e))
}

// Save writes a file, whole or not at all. Only its owner can read it, since it has what the players sent.
func Save(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("saving %s: it exists, and is not a plain file", path)
	}
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return fmt.Errorf("saving %s: %w", path, err)
	}
	defer os.Remove(f.Name())
	if err := errors.Join(write(f), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

// Read checks a whole file. It gives a function each block, and where in the file its Data begins.
func Read(from io.Reader, each func(b Block, offset int64) error) error {
	r := reader{in: bufio.NewReader(from)}
	lastKind, err := r.header()
	if err != nil {
		return err
	}
	for count := 0; ; count++ {
		body, err := r.block()
		switch {
		case err != nil:
			return fmt.Errorf("%w, after %d good records", err, count)
		case body == nil:
			if _, err := r.in.ReadByte(); err != io.EOF {
				return fmt.Errorf("%w: it goes on after its end", ErrDamaged)
			}
			return nil
		case len(body) < bodyHeader || len(body) < bodyHeader+int(body[5]) || schema.Kind(body[4]) > lastKind:
			return fmt.Errorf("%w, after %d good records", ErrDamaged, count)
		}
		end := bodyHeader + int(body[5])
		b := Block{Epoch: protocol.Epoch(order.Uint32(body)), Kind: schema.Kind(body[4]), Owner: string(body[bodyHeader:end]), Data: body[end:]}
		if err := each(b, r.offset-4-int64(len(b.Data))); err != nil {
			return err
		}
	}
}

type reader struct {
	in     *bufio.Reader
	sum    uint32
	offset int64
}

// header returns the last kind of block that the file's version has.
func (r *reader) header() (schema.Kind, error) {
	b, err := r.take(len(magic) + 2)
	if !bytes.HasPrefix([]byte(magic), b[:min(len(b), len(magic))]) {
		return 0, ErrNotReplay
	} else if err != nil {
		return 0, err
	}
	r.sum = crc32.Checksum(b, castagnoli)
	switch v := order.Uint16(b[len(magic):]); v {
	case 1:
		return schema.Closing, nil
	case version:
		return Module, nil
	default:
		return 0, fmt.Errorf("%w: it has format %d, and this one reads 1 to %d", ErrVersion, v, version)
	}
}

// block returns nil for the last.
func (r *reader) block() ([]byte, error) {
	b, err := r.checked(4)
	if err != nil || order.Uint32(b) == 0 {
		return nil, err
	}
	if order.Uint32(b) > maxBlock {
		return nil, ErrDamaged
	}
	return r.checked(int(order.Uint32(b)))
}

func (r *reader) checked(n int) ([]byte, error) {
	b, err := r.take(n + 4)
	if err != nil {
		return nil, err
	}
	r.sum = crc32.Update(r.sum, castagnoli, b[:n])
	if r.sum != order.Uint32(b[n:]) {
		return nil, ErrDamaged
	}
	return b[:n], nil
}

// take allocates for the bytes that are there, and not for those that a length claims.
func (r *reader) take(n int) ([]byte, error) {
	b, err := io.ReadAll(io.LimitReader(r.in, int64(n)))
	r.offset += int64(len(b))
	if err == nil && len(b) < n {
		err = ErrTruncated
	}
	return b, err
}
