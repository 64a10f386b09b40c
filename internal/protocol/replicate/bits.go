package replicate

import "math/bits"

// maxCodeBits bounds the numbers in Exp-Golomb codes: 32 bits, and what the code adds.
const maxCodeBits = 33

type writer struct {
	out     []byte
	pending uint64
	n       uint // bits in pending, fewer than 8 between calls
}

// bits writes v, which must fit n bits, at most 56.
func (w *writer) bits(v uint64, n uint) {
	w.pending |= v << w.n
	for w.n += n; w.n >= 8; w.n -= 8 {
		w.out = append(w.out, byte(w.pending))
		w.pending >>= 8
	}
}

// append writes all that another writer has.
func (w *writer) append(other *writer) {
	for _, b := range other.out {
		w.pending |= uint64(b) << w.n
		w.out = append(w.out, byte(w.pending))
		w.pending >>= 8
	}
	w.bits(other.pending, other.n)
}

func (w *writer) flag(set bool) {
	var v uint64
	if set {
		v = 1
	}
	w.bits(v, 1)
}

func (w *writer) golomb(v uint64, k uint) {
	v += 1 << k
	n := uint(bits.Len64(v)) - 1
	w.bits(1<<(n-k), n-k+1)
	w.bits(v-1<<n, n)
}

// difference writes a number that is not zero.
func (w *writer) difference(d int32, k uint) { w.golomb(uint64(uint32(d<<1^d>>31))-1, k) }

func (w *writer) len() int { return 8*len(w.out) + int(w.n) }

func (w *writer) finish() []byte {
	w.bits(0, -w.n%8)
	return w.out
}

// reader returns zeros once it has failed, so a caller need only check at the end.
type reader struct {
	in      []byte
	pending uint64
	n       uint
	failed  bool
}

func (r *reader) bits(n uint) uint64 {
	for ; r.n < n && len(r.in) > 0; r.n += 8 {
		r.pending |= uint64(r.in[0]) << r.n
		r.in = r.in[1:]
	}
	if r.failed = r.failed || r.n < n; r.failed {
		return 0
	}
	v := r.pending & (1<<n - 1)
	r.pending >>= n
	r.n -= n
	return v
}

func (r *reader) flag() bool { return r.bits(1) != 0 }

func (r *reader) golomb(k uint) uint64 {
	n := k
	for !r.flag() {
		n++
		if r.failed || n >= maxCodeBits {
			r.failed = true
			return 0
		}
	}
	return 1<<n + r.bits(n) - 1<<k
}

func (r *reader) difference(k uint) int32 {
	z := uint32(r.golomb(k) + 1)
	return int32(z>>1) ^ -int32(z&1)
}

// done reports whether all was read, and nothing but padding is left.
func (r *reader) done() bool { return !r.failed && len(r.in) == 0 && r.pending == 0 }
