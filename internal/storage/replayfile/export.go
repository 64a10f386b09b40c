package replayfile

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// MaxChunk is the most bytes of a file in one reply. In base64 that is under the 1 MiB that NATS takes by default.
const MaxChunk = 512 << 10

// An Exporter reads a match's replay file from a cluster, in chunks. It keeps nothing between them, so any node can
// go on where another has stopped.
type Exporter struct {
	Store  *journal.Store
	Module func(ctx context.Context, hash []byte) ([]byte, error)
}

// A stage is what comes next in a file.
type stage uint8

const (
	atHeader stage = iota
	atZone
	atRecord
	atModule
	atEnd
	done
)

// A Cursor is a place in the file of a match: some bytes into the header, a block or the end.
type Cursor struct {
	Match    string
	Nonce    uint64
	Stage    stage
	Zones    []string // this one, and those to come
	From, To uint64   // the stream sequences of this zone's next and last records
	Modules  [][]byte // the hashes of those that the records so far name, less those that are written
	Sum      Encoder
	Skip     int
}

func (c *Cursor) String() string {
	text, _ := json.Marshal(c) // it is plain data
	return base64.RawURLEncoding.EncodeToString(text)
}

// ErrCursor is the failure of a cursor that no Exporter has made.
var ErrCursor = errors.New("it is not the `next` of an earlier reply for this match")

// ParseCursor is the reverse of String. A forged cursor can spoil only its sender's file.
func ParseCursor(match, text string) (*Cursor, error) {
	c := new(Cursor)
	data, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || json.Unmarshal(data, c) != nil || c.Match != match || c.Stage >= done || c.Skip < 0 || c.From > c.To ||
		slices.ContainsFunc(c.Zones, func(z string) bool { return !protocol.ValidID(z) }) ||
		slices.ContainsFunc(c.Modules, func(hash []byte) bool { return len(hash) != hashSize }) ||
		c.Stage == atRecord && len(c.Zones) == 0 {
		return nil, ErrCursor
	}
	return c, nil
}

const hashSize = 32

// A Missing error says that the cluster has no such journal.
type Missing string

func (m Missing) Error() string { return string(m) }

// Begin returns the place at the start of a match's file. A nonce of 0 means the latest match with the id, and no zone
// means all.
func (x Exporter) Begin(ctx context.Context, match string, nonce uint64, zone string) (*Cursor, error) {
	c := &Cursor{Match: match, Nonce: nonce, Zones: []string{cmp.Or(zone, protocol.MainZone)}}
	main, err := x.Store.Span(ctx, schema.ZoneID{Match: match, Zone: protocol.MainZone}, nonce)
	if err == nil {
		c.Nonce = cmp.Or(main.Spec.GetNonce(), nonce)
	}
	if c.Zones[0] != protocol.MainZone { // it can be had though the main zone is lost
		if err == nil && main.Spec != nil && protocol.FindZone(main.Spec, zone) == nil {
			return nil, Missing(fmt.Sprintf("zone: match %s has no %s", match, zone))
		}
		main, err = x.Store.Span(ctx, schema.ZoneID{Match: match, Zone: zone}, c.Nonce)
	}
	if errors.Is(err, schema.ErrNotFound) {
		return nil, Missing(fmt.Sprintf("the cluster has no journal of a match %s: there was none, or its retention has passed", protocol.ZoneKey(match, zone)))
	}
	for _, z := range main.Spec.GetZones() {
		if zone == "" && z.Name != protocol.MainZone {
			c.Zones = append(c.Zones, z.Name)
		}
	}
	c.From, c.To = main.From, main.To
	return c, err
}

// A chunk collects bytes up to a limit, and moves its cursor past them.
type chunk struct {
	*Cursor
	data []byte
	room int
	full bool
}

// add takes what is left of a part of the file, and reports whether all of it has fitted. Sum is the checksum after it.
func (c *chunk) add(part []byte, sum Encoder) bool {
	part = part[min(c.Skip, len(part)):]
	n := min(len(part), c.room-len(c.data))
	c.data, c.full = append(c.data, part[:n]...), n < len(part)
	if c.Skip += n; !c.full {
		c.Sum, c.Skip = sum, 0
	}
	return !c.full
}

func (c *chunk) addBlock(b Block) (bool, error) {
	sum := c.Sum
	part, err := sum.Block(b)
	return err == nil && c.add(part, sum), err
}

// Chunk returns up to limit bytes, and moves the cursor past them. It reports whether more follow.
func (x Exporter) Chunk(ctx context.Context, at *Cursor, limit int) (data []byte, more bool, err error) {
	c := &chunk{Cursor: at, room: limit}
	for err == nil && !c.full && c.Stage != done {
		switch sum := c.Sum; c.Stage {
		case atHeader:
			if part := sum.Header(); c.add(part, sum) {
				c.Stage = atZone
			}
		case atZone:
			err = x.beginZone(ctx, c)
		case atRecord:
			err = x.addRecords(ctx, c)
		case atModule:
			err = x.addModule(ctx, c)
		default:
			if part := sum.End(); c.add(part, sum) {
				c.Stage = done
			}
		}
	}
	return c.data, c.Stage != done, err
}

func (c *chunk) zone() schema.ZoneID { return schema.ZoneID{Match: c.Match, Zone: c.Zones[0]} }

func (c *chunk) nextZone() { c.Stage, c.Zones, c.From, c.To = atZone, c.Zones[1:], 0, 0 }

// beginZone leaves out a zone that has yet to be made, or is no longer kept.
func (x Exporter) beginZone(ctx context.Context, c *chunk) error {
	if len(c.Zones) == 0 {
		c.Stage = atModule
		return nil
	}
	if c.To == 0 {
		span, err := x.Store.Span(ctx, c.zone(), c.Nonce)
		if errors.Is(err, schema.ErrNotFound) {
			c.nextZone()
			return nil
		} else if err != nil {
			return err
		}
		c.From, c.To = span.From, span.To
	}
	added, err := c.addBlock(Block{Kind: Zone, Owner: c.Zones[0]})
	if added {
		c.Stage = atRecord
	}
	return err
}

func (x Exporter) addRecords(ctx context.Context, c *chunk) (failure error) {
	err := x.Store.Scan(ctx, c.zone(), c.From, c.To, func(r schema.Record) (added bool) {
		c.From = r.Seq
		c.noteModule(r.Entry)
		added, failure = c.addBlock(r.Entry)
		return added
	})
	if err = cmp.Or(err, failure); err == nil && !c.full {
		c.nextZone()
	}
	return err
}

func (c *chunk) noteModule(e schema.Entry) {
	var r pb.Record
	if e.Kind == schema.Ticks || r.UnmarshalVTUnsafe(e.Data) != nil {
		return
	}
	hash := r.Checkpoint.GetSpec().GetGameHash()
	if len(hash) == hashSize && !slices.ContainsFunc(c.Modules, func(h []byte) bool { return bytes.Equal(h, hash) }) {
		c.Modules = append(c.Modules, bytes.Clone(hash))
	}
}

func (x Exporter) addModule(ctx context.Context, c *chunk) error {
	if len(c.Modules) == 0 {
		c.Stage = atEnd
		return nil
	}
	module, err := x.Module(ctx, c.Modules[0])
	if err != nil {
		return fmt.Errorf("the game's module %x: %w", c.Modules[0], err)
	}
	added, err := c.addBlock(Block{Kind: Module, Data: module})
	if added {
		c.Modules = c.Modules[1:]
	}
	return err
}

// Copy writes the file from a place to its end. Each chunk has protocol.RequestTimeout, as on a node.
func (x Exporter) Copy(ctx context.Context, w io.Writer, at *Cursor) error {
	for {
		reading, cancel := x.Store.Clock().WithTimeout(ctx, protocol.RequestTimeout)
		data, more, err := x.Chunk(reading, at, MaxChunk)
		cancel()
		if err == nil {
			_, err = w.Write(data)
		}
		if err != nil || !more {
			return err
		}
	}
}
