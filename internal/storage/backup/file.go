// Package backup saves a running cluster's streams in one file, and fills an empty store from that.
// docs/reference/backup-file.md describes the format.
package backup

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"time"
)

const (
	magic  = "tickmesh backup\n"
	format = 1
	// maxBlock holds the largest message that any NATS takes.
	maxBlock = 65 << 20
	// messageFixed is a message's sequence, time and the lengths of its subject and header.
	messageFixed = 22
)

// The kinds of block.
const (
	manifestBlock = 'J'
	messageBlock  = 'M'
	endBlock      = 'E' // of a stream
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A FileError says that a file is no backup that can be restored.
type FileError struct{ error }

func (e FileError) Unwrap() error { return e.error }

func damaged(text string, args ...any) error {
	return FileError{fmt.Errorf("the backup is damaged: "+text, args...)}
}

// A message is a stream's, with its header as NATS stores it.
type message struct {
	seq          uint64
	time         time.Time
	subject      string
	header, data []byte
}

// A writer writes blocks. Each checksum covers all the content before it, so a block cannot be
// dropped, repeated or moved either.
type writer struct {
	out *bufio.Writer
	sum uint32
}

func newWriter(out io.Writer, m *Manifest) (*writer, error) {
	data, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	w := &writer{out: bufio.NewWriterSize(out, 1<<20)}
	if err := w.checked([]byte(magic), binary.LittleEndian.AppendUint32(nil, format)); err != nil {
		return nil, err
	}
	return w, w.block(manifestBlock, data)
}

func (w *writer) checked(parts ...[]byte) error {
	for _, part := range parts {
		w.sum = crc32.Update(w.sum, castagnoli, part)
		_, _ = w.out.Write(part) // the next write repeats an error
	}
	_, err := w.out.Write(binary.LittleEndian.AppendUint32(nil, w.sum))
	return err
}

func (w *writer) block(kind byte, parts ...[]byte) error {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	if size > maxBlock {
		return fmt.Errorf("a block of %d bytes is over the limit of %d", size, maxBlock)
	}
	return w.checked(append([][]byte{binary.LittleEndian.AppendUint32([]byte{kind}, uint32(size))}, parts...)...)
}

func (w *writer) message(m message) error {
	b := binary.LittleEndian.AppendUint64(make([]byte, 0, messageFixed+len(m.subject)), m.seq)
	b = binary.LittleEndian.AppendUint64(b, uint64(m.time.UnixNano()))
	b = binary.LittleEndian.AppendUint16(b, uint16(len(m.subject)))
	b = binary.LittleEndian.AppendUint32(b, uint32(len(m.header)))
	return w.block(messageBlock, append(b, m.subject...), m.header, m.data)
}

// A reader checks all that it returns.
type reader struct {
	*Manifest
	in     *bufio.Reader
	sum    uint32
	offset int64
	buffer bytes.Buffer
}

func newReader(in io.Reader) (*reader, error) {
	r := &reader{in: bufio.NewReaderSize(in, 1<<16), Manifest: new(Manifest)}
	if start, err := r.in.Peek(len(magic)); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	} else if len(start) == 0 || string(start) != magic[:len(start)] {
		return nil, FileError{errors.New("it is not a backup of tickmesh")}
	}
	start, err := r.checked(len(magic) + 4)
	if err != nil {
		return nil, err
	}
	if version := binary.LittleEndian.Uint32(start[len(magic):]); version != format {
		return nil, FileError{fmt.Errorf("the backup has format %d, and this tickmesh reads %d; upgrade", version, format)}
	}
	kind, data, err := r.block()
	if err != nil {
		return nil, err
	} else if kind != manifestBlock {
		return nil, damaged("it does not begin with its list of streams")
	} else if err := json.Unmarshal(data, r.Manifest); err != nil {
		return nil, damaged("its list of streams: %w", err)
	}
	return r, r.check()
}

// checked lends the next bytes, once the checksum after them holds. Its buffer grows only as they arrive.
func (r *reader) checked(size int) ([]byte, error) {
	r.buffer.Reset()
	n, err := io.CopyN(&r.buffer, r.in, int64(size)+4)
	if errors.Is(err, io.EOF) {
		return nil, FileError{fmt.Errorf("the backup is cut short or damaged: it ends early, at byte %d", r.offset+n)}
	} else if err != nil {
		return nil, err
	}
	b := r.buffer.Bytes()
	if r.sum = crc32.Update(r.sum, castagnoli, b[:size]); r.sum != binary.LittleEndian.Uint32(b[size:]) {
		return nil, damaged("the checksum of the block at byte %d is wrong", r.offset)
	}
	r.offset += n
	return b[:size], nil
}

func (r *reader) block() (kind byte, payload []byte, err error) {
	var size uint32
	if head, err := r.in.Peek(5); err == nil {
		size = binary.LittleEndian.Uint32(head[1:])
	} else if !errors.Is(err, io.EOF) {
		return 0, nil, err
	}
	if size > maxBlock {
		return 0, nil, damaged("the block at byte %d claims %d bytes", r.offset, size)
	}
	b, err := r.checked(5 + int(size))
	if err != nil {
		return 0, nil, err
	}
	return b[0], b[5:], nil
}

// messages lends a function those of the next stream, which is s. After the last stream, the file must end.
func (r *reader) messages(s *Stream, each func(message) error) error {
	for next := max(s.FirstSeq, 1); ; {
		kind, b, err := r.block()
		switch {
		case err != nil:
			return err
		case kind == endBlock && string(b) == s.Config.Name:
			return r.checkEnd(s)
		case kind != messageBlock || len(b) < messageFixed:
			return damaged("the block before byte %d is not a message of %s", r.offset, s.Config.Name)
		}
		m := message{seq: binary.LittleEndian.Uint64(b), time: time.Unix(0, int64(binary.LittleEndian.Uint64(b[8:])))}
		subject, header := uint64(binary.LittleEndian.Uint16(b[16:])), uint64(binary.LittleEndian.Uint32(b[18:]))
		if b = b[messageFixed:]; subject+header > uint64(len(b)) {
			return damaged("the message before byte %d is longer than its block", r.offset)
		}
		m.subject, m.header, m.data = string(b[:subject]), b[subject:subject+header], b[subject+header:]
		if m.seq < next || m.seq > s.LastSeq || !s.takes(m.subject) {
			return damaged("message %d, on %.100q, does not belong at its place in %s", m.seq, m.subject, s.Config.Name)
		}
		if err := each(m); err != nil {
			return err
		}
		next = m.seq + 1
	}
}

func (r *reader) checkEnd(s *Stream) error {
	if s != r.Streams[len(r.Streams)-1] {
		return nil
	}
	if _, err := r.in.Peek(1); err == nil {
		return damaged("it goes on after its end, at byte %d", r.offset)
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}
