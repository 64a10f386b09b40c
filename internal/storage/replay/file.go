package replay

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
	version = 1
	// maxBlock is the largest message that NATS can be set to carry.
	maxBlock = 64 << 20
	// A body begins with the epoch, the kind and the length of the owner's name.
	bodyHeader = 6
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

// Save writes a journal to a file, whole or not at all. Only its owner can read the file, since it
// has what the players sent.
func Save(path string, records Journal) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("saving %s: it exists, and is not a plain file", path)
	}
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return fmt.Errorf("saving %s: %w", path, err)
	}
	defer os.Remove(f.Name())
	if err := errors.Join(write(f, records), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

func write(to io.Writer, records Journal) error {
	// A bufio.Writer keeps its first error for Flush.
	w, sum := bufio.NewWriter(to), crc32.New(castagnoli)
	checked := func(b []byte) {
		_, _ = io.MultiWriter(sum, w).Write(b)
		_, _ = w.Write(order.AppendUint32(nil, sum.Sum32()))
	}
	_, _ = io.MultiWriter(sum, w).Write(order.AppendUint16([]byte(magic), version))
	for e, err := range records {
		if err != nil {
			return err
		}
		body := append(order.AppendUint32(nil, uint32(e.Epoch)), byte(e.Kind), byte(len(e.Owner)))
		body = append(append(body, e.Owner...), e.Data...)
		if len(body) > maxBlock || len(e.Owner) > math.MaxUint8 {
			return fmt.Errorf("a record of %d bytes is too large for a file", len(body))
		}
		checked(order.AppendUint32(nil, uint32(len(body))))
		checked(body)
	}
	checked(order.AppendUint32(nil, 0))
	return w.Flush()
}

// File reads what Save wrote.
func File(path string) Journal {
	return func(yield func(schema.Entry, error) bool) {
		f, err := os.Open(path)
		if err != nil {
			yield(schema.Entry{}, err)
			return
		}
		defer f.Close()
		if err := read(f, func(e schema.Entry) bool { return yield(e, nil) }); err != nil {
			yield(schema.Entry{}, fmt.Errorf("%s: %w", path, err))
		}
	}
}

func read(from io.Reader, each func(schema.Entry) bool) error {
	r := reader{in: bufio.NewReader(from)}
	if err := r.header(); err != nil {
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
		case len(body) < bodyHeader || len(body) < bodyHeader+int(body[5]) || schema.Kind(body[4]) > schema.Closing:
			return fmt.Errorf("%w, after %d good records", ErrDamaged, count)
		}
		end := bodyHeader + int(body[5])
		if !each(schema.Entry{Epoch: protocol.Epoch(order.Uint32(body)), Kind: schema.Kind(body[4]), Owner: string(body[bodyHeader:end]), Data: body[end:]}) {
			return nil
		}
	}
}

type reader struct {
	in  *bufio.Reader
	sum uint32
}

func (r *reader) header() error {
	b, err := r.take(len(magic) + 2)
	switch {
	case !bytes.HasPrefix([]byte(magic), b[:min(len(b), len(magic))]):
		return ErrNotReplay
	case err != nil:
		return err
	case order.Uint16(b[len(magic):]) != version:
		return fmt.Errorf("%w: it has format %d, and this one reads %d", ErrVersion, order.Uint16(b[len(magic):]), version)
	}
	r.sum = crc32.Checksum(b, castagnoli)
	return nil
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
	if err == nil && len(b) < n {
		err = ErrTruncated
	}
	return b, err
}
