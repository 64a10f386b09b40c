package disk

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"hash"

	"github.com/minio/highwayhash"
)

// A block file is a run of records. The numbers are little-endian, and the checksum leaves the lengths out.
//
//	length (4) | sequence (8) | time (8) | subject length (2) | subject | [header length (4) | headers] | data | checksum (8)
const (
	headSize    = 22
	sumSize     = 8
	maxRecord   = 32 << 20
	hasHeaders  = 1 << 31 // in the length
	erasedFlag  = 1 << 63 // in the sequence
	deletedFlag = 1 << 62
	sectorSize  = 512
)

// Gap is a run of bytes in a block file that are no intact records.
type Gap struct {
	From, To int
	// After is the sequence of the last intact record before the gap.
	After uint64
	// Subject and Data are set if the gap has the shape of one record. Either may hold the bad bytes.
	Subject string
	Data    []byte
}

// newSum returns the checksum that NATS uses for the files of that name.
func newSum(name string) hash.Hash {
	key := sha256.Sum256([]byte(name))
	sum, _ := highwayhash.New64(key[:]) // the key has the right size
	return sum
}

// A checker tells the intact records of one block.
type checker struct {
	hash.Hash
	// raft says that the records have no subjects. The checksum does not show where a subject ends, if no headers follow.
	raft bool
}

type record struct {
	size                   int
	subject, headers, data []byte
}

// split finds the parts of the record at the start of b, by its lengths alone.
func split(b []byte) (r record, ok bool) {
	if len(b) < headSize+sumSize {
		return r, false
	}
	length, subjectEnd := binary.LittleEndian.Uint32(b), headSize+int(binary.LittleEndian.Uint16(b[20:]))
	r.size = int(length &^ hasHeaders)
	if r.size > min(len(b), maxRecord) || r.size < subjectEnd+sumSize {
		return r, false
	}
	r.subject, r.data = b[headSize:subjectEnd], b[subjectEnd:r.size-sumSize]
	if length&hasHeaders == 0 {
		return r, true
	}
	if len(r.data) < 4 || uint64(binary.LittleEndian.Uint32(r.data)) > uint64(len(r.data)-4) {
		return r, false
	}
	end := 4 + int(binary.LittleEndian.Uint32(r.data))
	r.headers, r.data = r.data[4:end], r.data[end:]
	return r, bytes.HasSuffix(r.headers, []byte("\r\n\r\n"))
}

// intact returns the size of the record at the start of b, or 0 if none is there with the right checksum.
func intact(b []byte, sum checker) int {
	r, ok := split(b)
	if !ok || sum.raft && len(r.subject) > 0 {
		return 0
	}
	sum.Reset()
	for _, part := range [][]byte{b[4:20], r.subject, r.headers, r.data} {
		sum.Write(part)
	}
	if !bytes.Equal(sum.Sum(nil), b[r.size-sumSize:r.size]) {
		return 0
	}
	return r.size
}

// scanBlock returns the gaps in a block, and the highest sequence in it or before it. The newest block may end in a
// write that was never finished, and so never acknowledged, which is no gap.
func scanBlock(block []byte, sum checker, last uint64, newest bool) ([]Gap, uint64) {
	var gaps []Gap
	for at := 0; at < len(block); {
		if size := intact(block[at:], sum); size > 0 {
			last = max(last, binary.LittleEndian.Uint64(block[at+4:])&^(erasedFlag|deletedFlag))
			at += size
			continue
		}
		gap := gapAt(block, at, sum)
		if newest && gap.To == len(block) && unfinished(block, at, sum) {
			break
		}
		gap.After = last
		gaps, at = append(gaps, gap), gap.To
	}
	return gaps, last
}

// gapAt finds the end of the bad bytes that begin at an offset.
func gapAt(block []byte, at int, sum checker) Gap {
	resumes := func(to int) bool { return to == len(block) || intact(block[to:], sum) > 0 }
	// The record's own length goes first, since a player's data may look like a record.
	if r, ok := split(block[at:]); ok && resumes(at+r.size) && !misMeasured(block, at, at+r.size, sum) {
		return Gap{From: at, To: at + r.size, Subject: string(r.subject), Data: bytes.Clone(r.data)}
	}
	to := at + 1
	for !plausible(block[to:]) || !resumes(to) {
		to++
	}
	return Gap{From: at, To: to}
}

// misMeasured reports whether a bad length has taken in the records that follow, which then end where it does.
func misMeasured(block []byte, from, to int, sum checker) bool {
	for end := from + headSize + sumSize; end < to; end++ {
		if plausible(block[end:to]) && intact(block[end:to], sum) > 0 {
			return wholeButForLength(block[from:end], sum)
		}
	}
	return false
}

// plausible saves the search most checksums, which would make it quadratic: no stream gets to the sequence 2^48.
func plausible(b []byte) bool {
	return len(b) == 0 || len(b) >= headSize+sumSize && binary.LittleEndian.Uint64(b[4:])&^(erasedFlag|deletedFlag) < 1<<48
}

// wholeButForLength reports whether b would be one intact record if it had the right length.
func wholeButForLength(b []byte, sum checker) bool {
	if len(b) < headSize+sumSize {
		return false
	}
	b = bytes.Clone(b)
	for _, flag := range []uint32{0, hasHeaders} {
		binary.LittleEndian.PutUint32(b, uint32(len(b))|flag)
		if intact(b, sum) > 0 {
			return true
		}
	}
	return false
}

// unfinished reports whether a block's bytes from an offset on are what a power cut leaves of a write: the file ends
// inside the record, or it has grown and its end was never written.
func unfinished(block []byte, at int, sum checker) bool {
	rest := block[at:]
	lastSector := max(at, (len(block)-1)/sectorSize*sectorSize)
	if len(rest) < headSize+sumSize || len(block)-lastSector >= sumSize && len(bytes.TrimLeft(block[lastSector:], "\x00")) == 0 {
		return true
	}
	return int(binary.LittleEndian.Uint32(rest)&^hasHeaders) > len(rest) && !wholeButForLength(rest, sum)
}
