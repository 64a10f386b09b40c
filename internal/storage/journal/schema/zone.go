// Package schema is the stored format of the journal: which stream and subject holds what, and how a record is
// encoded. It is pure, so that state machines can use it.
package schema

import (
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// Format is the version of all that is stored.
const Format = 1

// Every store has the first Shards journal streams, one of which is a zone's home. More can be added, up to MaxShards.
const (
	Shards    = 3
	MaxShards = 256
)

// Errors that callers act on.
var (
	ErrExists   = errors.New("the zone already has a journal")
	ErrNotFound = errors.New("the zone has no journal")
	ErrFenced   = errors.New("another owner has written")
	ErrClosed   = errors.New("the zone's journal is closed")
	ErrDamaged  = errors.New("the journal is damaged")
	ErrFormat   = errors.New("written by a newer tickmesh; upgrade this node")
	ErrGap      = errors.New("an earlier key event has not been published")
)

// ZoneID names a zone. Both parts are 1 to 64 of A-Z a-z 0-9 _ -.
type ZoneID struct {
	Match, Zone string
	// Added is the shard of its journal, if that is known to be in an added stream. With 0, the id leads to its home.
	Added int
}

// Home returns the id in its home stream.
func (id ZoneID) Home() ZoneID { return id.In(0) }

// In returns the id in a shard, or at home for any of the first.
func (id ZoneID) In(shard int) ZoneID {
	if id.Added = shard; shard < Shards {
		id.Added = 0
	}
	return id
}

func (id ZoneID) shard() int {
	if id.Added != 0 {
		return id.Added
	}
	return Shard(protocol.ZoneKey(id.Match, id.Zone))
}

// Queue names the journal of the queue of tickets. It has no checkpoints but its first record: the Base of its records
// moves on when all that came before has been written again.
var Queue = ZoneID{Match: protocol.QueueID, Zone: protocol.QueueZone}

func (id ZoneID) String() string { return id.Match + "/" + id.Zone }

// Check refuses an id that cannot be part of a subject.
func (id ZoneID) Check() error {
	if id != Queue && (!protocol.ValidID(id.Match) || !protocol.ValidID(id.Zone)) {
		return fmt.Errorf("zone %q: ids are %s", id, protocol.IDRule)
	}
	return nil
}

// Stream is the stream that holds the zone.
func (id ZoneID) Stream() string { return StreamName(id.shard()) }

// The topics of a zone, each of which has a subject.
const (
	Records = "zone"
	Markers = "live"    // empty messages, while the zone is not closed
	Pages   = "keys"    // the keys of its older commands
	Reuses  = "earlier" // a note of each match that had its id before
)

// Subject is the subject of one of the zone's topics, or with "*" of all.
func (id ZoneID) Subject(topic string) string {
	return Prefix(id.shard()) + topic + "." + id.Match + "." + id.Zone
}

// Prefix begins every subject of a shard.
func Prefix(shard int) string { return "tickmesh.journal." + strconv.Itoa(shard) + "." }

// Shard says which stream is a zone's home, given its protocol.ZoneKey.
func Shard(key string) int { return int(crc32.ChecksumIEEE([]byte(key)) % Shards) }

// StreamName is the stream of a shard.
func StreamName(shard int) string { return "TICKMESH_JOURNAL_" + strconv.Itoa(shard) }

// Write returns an unconditional write to one of the zone's topics.
func (id ZoneID) Write(topic string, data []byte) streams.Write {
	return streams.Write{Stream: id.Stream(), Subject: id.Subject(topic), Data: data}
}

// Last returns the query for the last message of a topic.
func (id ZoneID) Last(topic string, fromLeader bool) streams.Query {
	return streams.Query{Stream: id.Stream(), LastFor: id.Subject(topic), Leader: fromLeader}
}

// Next returns the query for the zone's first record from a sequence number on.
func (id ZoneID) Next(from uint64, fromLeader bool) streams.Query {
	return streams.Query{Stream: id.Stream(), NextFor: id.Subject(Records), Seq: from, Leader: fromLeader}
}

// Unmark returns the purge of the zone's markers before a sequence number.
func (id ZoneID) Unmark(before uint64) streams.Purge {
	return streams.Purge{Stream: id.Stream(), Filter: id.Subject(Markers), Before: before}
}

// Mark returns the write of a marker that nobody waits for.
func (id ZoneID) Mark() streams.Write {
	return streams.Write{Stream: id.Stream(), Subject: id.Subject(Markers), NoAck: true}
}
