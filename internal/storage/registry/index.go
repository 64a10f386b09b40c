// Package registry keeps games' modules in the replicated store.
//
// A module is stored in parts, each once, under its SHA-256. One subject holds a log of entries that say which name and
// version means which parts. Every entry is appended on the condition that it follows the last one that its writer has
// read, so all nodes agree, and of two pushes that race, the second sees the first. No entry is ever deleted.
package registry

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// Hash is a SHA-256 in lower-case hex.
type Hash string

// HashOf returns the hash of a module, or of a part.
func HashOf(data []byte) Hash {
	sum := sha256.Sum256(data)
	return Hash(hex.EncodeToString(sum[:]))
}

// Valid reports whether h has the form of a hash, and so is safe in a subject.
func (h Hash) Valid() bool {
	return len(h) == 2*sha256.Size && strings.Trim(string(h), "0123456789abcdef") == ""
}

// Bytes returns nil for no hash.
func (h Hash) Bytes() []byte {
	if b, err := hex.DecodeString(string(h)); err == nil && len(b) > 0 {
		return b
	}
	return nil
}

// File is a stored module.
type File struct {
	Hash  Hash   `json:"hash"`
	Size  int    `json:"size"`
	Parts []Hash `json:"parts"`
}

func (f File) valid() bool {
	return f.Hash.Valid() && f.Size > 0 && len(f.Parts) > 0 && !slices.ContainsFunc(f.Parts, func(h Hash) bool { return !h.Valid() })
}

// Name names one version of a game.
type Name struct {
	Game    string `json:"game"`
	Version string `json:"version"`
}

func (n Name) String() string { return fmt.Sprintf("%s version %q", n.Game, n.Version) }

// Release is what a push stores.
type Release struct {
	Name
	Module File `json:"module"`
	// Client is what players may fetch, if anything. ClientSource is the file that it was made from.
	Client       File     `json:"client,omitzero"`
	ClientSource Hash     `json:"client_source,omitempty"`
	UpgradesFrom []string `json:"upgrades_from,omitempty"`
}

// Size is that of both modules.
func (r Release) Size() int { return r.Module.Size + r.Client.Size }

// Public reports whether players may fetch the whole module.
func (r Release) Public() bool { return r.ClientSource != "" && r.ClientSource == r.Module.Hash }

// Version is a name and version that has been used. It stays in the Index for good.
type Version struct {
	Release    // only its Name, if it is CompiledIn
	CompiledIn bool
	Pushed     time.Time
	Activated  uint64 // the entry that last made it its game's default; 0 if none has since it was pushed
	Removed    bool   // new matches cannot have it
	Deleted    bool   // nor does the store have its parts
}

// Available reports whether new matches can have the version from a module.
func (v Version) Available() bool { return !v.CompiledIn && !v.Removed }

// An entry is one message of the log. It has one of these fields.
type entry struct {
	Push       *Release `json:"push,omitempty"`
	Activate   *Name    `json:"activate,omitempty"`
	Remove     *Name    `json:"remove,omitempty"`
	CompiledIn []Name   `json:"compiled_in,omitempty"`
	// Sweep lets every part from before this entry be purged, unless a version that is not deleted has it.
	Sweep *sweep `json:"sweep,omitempty"`
}

type sweep struct {
	Delete []Name `json:"delete,omitempty"`
}

// Index is the log as of one entry. Nobody changes one that the Store has returned.
type Index struct {
	Seq      uint64    // of that entry in the stream
	Versions []Version // in the order of their first entries

	swept uint64 // the last sweep's entry
}

func (x *Index) find(n Name) *Version {
	if i := slices.IndexFunc(x.Versions, func(v Version) bool { return v.Name == n }); i >= 0 {
		return &x.Versions[i]
	}
	return nil
}

// Find returns a version, whatever has become of it.
func (x *Index) Find(n Name) (Version, bool) {
	if v := x.find(n); v != nil {
		return *v, true
	}
	return Version{}, false
}

// Default returns the version of a game that was pushed last, of those that are not removed.
func (x *Index) Default(game string) (last Version, ok bool) {
	for _, v := range x.Versions {
		if v.Game == game && v.Activated > last.Activated {
			last, ok = v, true
		}
	}
	return last, ok
}

// parts returns those that the store must keep.
func (x *Index) parts() map[Hash]bool {
	kept := map[Hash]bool{}
	for _, v := range x.Versions {
		if !v.Deleted {
			for _, h := range slices.Concat(v.Module.Parts, v.Client.Parts) {
				kept[h] = true
			}
		}
	}
	return kept
}

// with returns the index after more entries, or after those that come before one that it cannot read.
func (x *Index) with(messages []streams.Message) (*Index, error) {
	next := &Index{Seq: x.Seq, Versions: slices.Clone(x.Versions), swept: x.swept}
	for _, m := range messages {
		var e entry
		if m.Seq <= next.Seq {
			continue
		}
		if json.Unmarshal(m.Data, &e) != nil || !next.apply(e, m) {
			return next, streams.Permanent{Err: fmt.Errorf("entry %d of the registry is damaged, or was %w", m.Seq, schema.ErrFormat)}
		}
		next.Seq = m.Seq
	}
	return next, nil
}

func (x *Index) apply(e entry, m streams.Message) (known bool) {
	change := func(n Name, do func(*Version)) {
		if v := x.find(n); v != nil && !v.CompiledIn {
			do(v)
		}
	}
	switch r := e.Push; {
	case r != nil:
		if !r.Module.valid() || r.ClientSource != "" && !r.Client.valid() || r.ClientSource == "" && len(r.Client.Parts) > 0 {
			return false
		}
		if v := x.find(r.Name); v == nil {
			x.Versions = append(x.Versions, Version{Release: *r, Pushed: m.Time})
		} else if v.Module.Hash == r.Module.Hash {
			*v = Version{Release: *r, Pushed: m.Time}
		}
	case e.Activate != nil:
		change(*e.Activate, func(v *Version) {
			if !v.Removed {
				v.Activated = m.Seq
			}
		})
	case e.Remove != nil:
		change(*e.Remove, func(v *Version) { v.Removed, v.Activated = true, 0 })
	case e.Sweep != nil:
		x.swept = m.Seq
		for _, n := range e.Sweep.Delete {
			change(n, func(v *Version) { v.Deleted = v.Removed })
		}
	default:
		for _, n := range e.CompiledIn {
			if x.find(n) == nil {
				x.Versions = append(x.Versions, Version{Release: Release{Name: n}, CompiledIn: true})
			}
		}
		return len(e.CompiledIn) > 0
	}
	return true
}
