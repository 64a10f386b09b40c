package game

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
)

// MaxNumbers is the most numbers that a Numbers in a view may hold.
const MaxNumbers = 32

// Numbers is a list of integers that goes on with zeros forever. It is a value, as a string is: a copy
// never changes, and == compares the contents. The zero value is all zeros.
type Numbers struct {
	packed string // four bytes each, little-endian, without trailing zero bytes
}

// NumbersOf returns a list that begins with these values.
func NumbersOf(values ...int32) Numbers {
	b := make([]byte, 0, 4*MaxNumbers)
	for _, v := range values {
		b = binary.LittleEndian.AppendUint32(b, uint32(v))
	}
	return Numbers{string(bytes.TrimRight(b, "\x00"))}
}

// Len returns how many numbers there are up to the last that is not zero.
func (n Numbers) Len() int { return (len(n.packed) + 3) / 4 }

// At returns the number at an index, counted from 0.
func (n Numbers) At(i int) int32 {
	var b [4]byte
	copy(b[:], n.packed[min(4*i, len(n.packed)):])
	return int32(binary.LittleEndian.Uint32(b[:]))
}

// With returns a copy with one number changed.
func (n Numbers) With(i int, v int32) Numbers {
	if n.At(i) == v {
		return n
	}
	values := make([]int32, 0, MaxNumbers)
	for k := range max(n.Len(), i+1) {
		values = append(values, n.At(k))
	}
	values[i] = v
	return NumbersOf(values...)
}

// Append appends the first Len numbers to dst.
func (n Numbers) Append(dst []int32) []int32 {
	for i := range n.Len() {
		dst = append(dst, n.At(i))
	}
	return dst
}

func (n Numbers) String() string { return fmt.Sprint(n.Append(nil)) }

// MarshalJSON writes an array of the first Len numbers.
func (n Numbers) MarshalJSON() ([]byte, error) { return json.Marshal(n.Append([]int32{})) }

// UnmarshalJSON reads an array of numbers.
func (n *Numbers) UnmarshalJSON(text []byte) error {
	var values []int32
	if err := json.Unmarshal(text, &values); err != nil {
		return err
	}
	*n = NumbersOf(values...)
	return nil
}
