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

// commandKeys is the ledger's part of that.
type commandKeys struct {
	keys        []*pb.CommandKey // the newest, oldest first
	earlierKeys uint32           // how many came before those
	keyPages    uint32           // how many pages are known to be stored
	executed    map[Key]keyUse
	lacksKeys   bool // the pages may have keys that executed does not
}

func (c *commandKeys) addKey(k *pb.CommandKey) {
	if c.executed == nil {
		c.executed = map[Key]keyUse{}
	}
	if len(c.keys) == recentKeys {
		c.keys, c.earlierKeys = c.keys[1:], c.earlierKeys+1
	}
	c.keys, c.executed[Key(k.Digest)] = append(c.keys, k), keyUse{k.DataSum, game.Tick(k.Tick)}
}

// followKeys applies a record's, or a checkpoint's.
func (c *commandKeys) followKeys(keys []*pb.CommandKey) error {
	if slices.ContainsFunc(keys, damagedKey) {
		return errors.New("a command's key in the journal is damaged")
	}
	for _, k := range keys {
		c.addKey(k)
	}
	// The counts do not say so for certain, as an owner that writes no pages drops them.
	c.lacksKeys = len(c.keys) == recentKeys
	return nil
}

func damagedKey(k *pb.CommandKey) bool { return len(k.Digest) != len(Key{}) }

func (c *commandKeys) keyCount() int { return int(c.earlierKeys) + len(c.keys) }

// unpagedKeys counts the newest keys, which no page has.
func (c *commandKeys) unpagedKeys() int {
	return min(max(c.keyCount()-int(c.keyPages)*pageKeys, 0), len(c.keys))
}

// Outcome returns the tick of the command with a key, if there is one and it is final; or else the
// refusal for data that is not that command's. MergeKeys the EarlierKeys first.
func (p *State) Outcome(key Key, data []byte) (tick game.Tick, refusal *pb.Refusal, final bool) {
	e, ok := p.executed[key]
	switch {
	case !ok || e.tick > p.Final:
		return 0, nil, false
	case e.sum != 0 && e.sum != sumOf(data):
		return 0, protocol.Refuse(protocol.Conflict, fmt.Sprintf("key: a command with this key and other data was executed in tick %d", e.tick)), true
	}
	return e.tick, nil, true
}

// KeyPage returns the next page to store, or nil if none is due. Call KeyPageStored before the next.
func (m *Master) KeyPage() []byte {
	end := (int(m.keyPages)+1)*pageKeys - int(m.earlierKeys)
	if end > len(m.keys) {
		return nil
	}
	keys := m.keys[max(end-pageKeys, 0):max(end, 0)]
	if len(keys) > 0 && game.Tick(keys[len(keys)-1].Tick) > m.Final {
		return nil
	}
	return protocol.Marshal(nil, &pb.KeyPage{Nonce: m.Spec.Nonce, Number: m.keyPages + 1, Keys: keys})
}

// KeyPageStored says that the store has the last KeyPage.
func (m *Master) KeyPageStored() { m.keyPages++ }

// EarlierKeys collects a zone's keys from its pages. It shares nothing with the State that it is for.
type EarlierKeys struct {
	nonce  uint64
	needed uint32
	read   map[uint32]bool
	only   *Key
	found  map[Key]keyUse
}

// EarlierKeys returns what collects all the keys that the State lacks, or nil if it lacks none.
func (p *State) EarlierKeys() *EarlierKeys {
	if !p.lacksKeys {
		return nil
	}
	return &EarlierKeys{nonce: p.Spec.Nonce, needed: p.keyPages, read: map[uint32]bool{}, found: map[Key]keyUse{}}
}

// EarlierKey is EarlierKeys for a reader who will ask about one key only.
func (p *State) EarlierKey(key Key) *EarlierKeys {
	e := p.EarlierKeys()
	if _, known := p.executed[key]; known || e == nil {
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
func (p *State) MergeKeys(e *EarlierKeys) {
	maps.Copy(e.found, p.executed)
	p.executed, p.lacksKeys = e.found, e.only != nil
}
