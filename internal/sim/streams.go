package sim

import (
	"context"
	"strconv"
	"strings"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// journalStreams is the audit's own reading of which stream holds each zone.
type journalStreams struct {
	added    int
	shardOf  map[string]int             // by match and zone
	unlinked map[string]streams.Message // first records in added streams that no pointer leads to yet, by subject
}

// Streams returns the number of journal streams.
func (c *Cluster) Streams() int { return schema.Shards + c.journals.added }

// AddStreams raises the number of journal streams. The nodes that are named learn of it at once, and the others by themselves.
func (c *Cluster) AddStreams(n int, told ...*Node) {
	for range n {
		c.Store.Add(schema.StreamName(c.Streams()))
		c.journals.added++
	}
	c.Note("store", "has %d journal streams", c.Streams())
	for _, node := range told {
		if r := node.run; node.Serving() {
			r.Go(func() { _, _ = r.core.Env.Journal.Count(context.Background()) }) // it fails only with its context
		}
	}
}

// ofJournal returns the record that a message on a zone's subject adds to its journal, if any. A first record in an added
// stream counts from when it has a pointer.
func (c *Cluster) ofJournal(m streams.Message) (record streams.Message, adds bool) {
	j, tokens := &c.journals, strings.Split(m.Subject, ".")
	zone, target := tokens[4]+"."+tokens[5], schema.PointsTo(m)
	shard, _ := strconv.Atoi(tokens[2]) // its stream has taken it
	have, placed := j.shardOf[zone]
	switch {
	case target != 0:
		shard = target
	case shard >= schema.Shards && (!placed || have != shard):
		if r, _ := schema.Decode(m); r.Index > 0 {
			c.Fault("%s goes on in stream %d, to which its home has no pointer", zone, shard)
		}
		j.unlinked[m.Subject] = m
		return m, false
	}
	if placed && have != shard {
		c.Fault("%s has two journals, in the streams %d and %d", zone, have, shard)
	}
	j.shardOf[zone] = shard
	if target == 0 {
		return m, true
	}
	subject := schema.Prefix(target) + schema.Records + "." + zone
	record, adds = j.unlinked[subject]
	delete(j.unlinked, subject)
	return record, adds
}
