package master

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// A zone remembers the key of every backend command that it has executed. A checkpoint has only the
// newest, so the keys are also stored in pages beside the journal, each before it leaves the checkpoints.
// A page holds only what is final, so any owner may write it, and more than once.

const (
	// MaxKeys is how many backend commands one zone executes.
	MaxKeys = 1 << 22
	// recentKeys are in a checkpoint. A page has half as many, so commands go on while one is stored.
	recentKeys = 4096
	pageKeys   = recentKeys / 2
)

// Key stands for a backend command's key.
type Key [16]byte

// KeyOf digests a command's key.
func KeyOf(key string) Key {
	sum := sha256.Sum256([]byte(key))
	return Key(sum[:len(Key{})])
}

// sumOf digests a command's data. It is never 0, which stands for data that is not known.
func sumOf(data []byte) uint64 {
	sum := sha256.Sum256(data)
	return binary.LittleEndian.Uint64(sum[:]) | 1
}

// A keyUse is what a key stands for.
type keyUse struct {
	sum  uint64
	tick game.Tick
}

// commandKeys holds the keys of the commands that are sealed.
type commandKeys struct {
	recent     []*pb.CommandKey // the newest, oldest first
	earlier    uint32           // how many came before those
	pages      uint32           // how many pages are known to be stored
	executed   map[Key]keyUse
	incomplete bool // the pages may have keys that executed does not
}

func (c *commandKeys) add(k *pb.CommandKey) {
	if c.executed == nil {
		c.executed = map[Key]keyUse{}
	}
	if len(c.recent) == recentKeys {
		c.recent, c.earlier = c.recent[1:], c.earlier+1
	}
	c.recent, c.executed[Key(k.Digest)] = append(c.recent, k), keyUse{k.DataSum, game.Tick(k.Tick)}
}

// apply takes a record's keys, or a checkpoint's.
func (c *commandKeys) apply(keys []*pb.CommandKey) error {
	if slices.ContainsFunc(keys, damagedKey) {
		return errors.New("a command's key in the journal is damaged")
	}
	for _, k := range keys {
		c.add(k)
	}
	// The counts do not say so for certain, as an owner that writes no pages drops them.
	c.incomplete = len(c.recent) == recentKeys
	return nil
}

func damagedKey(k *pb.CommandKey) bool { return len(k.Digest) != len(Key{}) }

func (c *commandKeys) count() int { return int(c.earlier) + len(c.recent) }

// unpaged counts the newest keys, which no page has.
func (c *commandKeys) unpaged() int {
	return min(max(c.count()-int(c.pages)*pageKeys, 0), len(c.recent))
}

// Outcome returns the tick of the command with a key, if there is one and it is final; or else the
// refusal for data that is not that command's. Merge the EarlierKeys first.
func (s *State) Outcome(key Key, data []byte) (tick game.Tick, refusal *pb.Refusal, final bool) {
	e, ok := s.keys.executed[key]
	switch {
	case !ok || e.tick > s.Final:
		return 0, nil, false
	case e.sum != 0 && e.sum != sumOf(data):
		return 0, protocol.Refuse(protocol.Conflict, fmt.Sprintf("key: a command with this key and other data was executed in tick %d", e.tick)), true
	}
	return e.tick, nil, true
}

// KeyPage returns the next page to store, or nil if none is due. Call KeyPageStored before the next.
func (m *Master) KeyPage() []byte {
	c := &m.State.keys
	end := (int(c.pages)+1)*pageKeys - int(c.earlier)
	if end > len(c.recent) {
		return nil
	}
	keys := c.recent[max(end-pageKeys, 0):max(end, 0)]
	if len(keys) > 0 && game.Tick(keys[len(keys)-1].Tick) > m.State.Final {
		return nil
	}
	return protocol.Marshal(nil, &pb.KeyPage{Nonce: m.State.Spec.Nonce, Number: c.pages + 1, Keys: keys})
}

// KeyPageStored says that the store has the last KeyPage.
func (m *Master) KeyPageStored() { m.State.keys.pages++ }

// EarlierKeys collects a zone's keys from its pages. It shares nothing with the State that it is for.
type EarlierKeys struct {
	nonce  uint64
	needed uint32
	read   map[uint32]bool
	only   *Key
	found  map[Key]keyUse
}

// EarlierKeys returns what collects all the keys that the State lacks, or nil if it lacks none.
func (s *State) EarlierKeys() *EarlierKeys {
	if !s.keys.incomplete {
		return nil
	}
	return &EarlierKeys{nonce: s.Spec.Nonce, needed: s.keys.pages, read: map[uint32]bool{}, found: map[Key]keyUse{}}
}

// EarlierKey is EarlierKeys for a reader who will ask about one key only.
func (s *State) EarlierKey(key Key) *EarlierKeys {
	e := s.EarlierKeys()
	if _, known := s.keys.executed[key]; known || e == nil {
		return nil
	}
	e.only = &key
	return e
}

// Add takes a page, and reports whether more are of use. It passes over the page of another match with
// the same id, and one that is damaged, which is then Missing unless it was stored twice.
func (e *EarlierKeys) Add(data []byte) (more bool) {
	var page pb.KeyPage
	if page.UnmarshalVTUnsafe(data) != nil || page.Nonce != e.nonce || slices.ContainsFunc(page.Keys, damagedKey) {
		return true
	}
	e.read[page.Number] = true
	for _, k := range page.Keys {
		if e.only == nil || *e.only == Key(k.Digest) {
			e.found[Key(k.Digest)] = keyUse{k.DataSum, game.Tick(k.Tick)}
		}
	}
	return !e.answered()
}

func (e *EarlierKeys) answered() bool { return e.only != nil && len(e.found) > 0 }

// Missing names a page that is needed and has not been added.
func (e *EarlierKeys) Missing() error {
	for n := uint32(1); n <= e.needed && !e.answered(); n++ {
		if !e.read[n] {
			return fmt.Errorf("page %d of the %d that hold its commands' keys is missing", n, e.needed)
		}
	}
	return nil
}

// MergeKeys takes over what has been collected.
func (s *State) MergeKeys(e *EarlierKeys) {
	maps.Copy(e.found, s.keys.executed)
	s.keys.executed, s.keys.incomplete = e.found, e.only != nil
}
