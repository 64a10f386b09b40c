package master

import (
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// A snapshot of relay lacks the state that its clients compute, so a client that has missed some ticks
// needs their entries. A zone of relay keeps the recent ones, and a zone of any other game none.
const (
	keepHistory = protocol.SeatHold + 10*time.Second
	maxHistory  = 256 << 10
	// A checkpoint passes history on to a successor: the last moments, which any player may be about to
	// miss, or all that fits if a player is silent already.
	checkpointHistory    = 2 * time.Second
	maxCheckpointHistory = 64 << 10
)

// history is segments of sealed ticks without a gap, the oldest first.
type history struct {
	keep     game.Tick // how many ticks; 0 for a game that needs none
	segments []segment
	bytes    int
}

func newHistory(spec *pb.Spec, config zones.Config) history {
	switch {
	case spec.Game != relay.Game.Name:
		return history{}
	case config.Turns: // turns take any time, so they are only counted, as if they were the shortest ticks
		return history{keep: game.Tick(keepHistory / (8 * time.Millisecond))}
	}
	return history{keep: config.TickAt(keepHistory)}
}

// A segment is the entries of the ticks in (after, last], packed with last as their base.
type segment struct {
	after, last game.Tick
	entries     []byte
}

// add keeps the segment's bytes.
func (h *history) add(s segment) {
	if h.keep == 0 || s.after >= s.last {
		return
	}
	h.segments, h.bytes = append(h.segments, s), h.bytes+len(s.entries)
	for len(h.segments) > 0 && (h.bytes > maxHistory || s.last-h.segments[0].last > h.keep) {
		h.bytes -= len(h.segments[0].entries)
		h.segments = slices.Delete(h.segments, 0, 1)
	}
}

// since returns the sealed ticks from one on, or as many of the newest as are kept and fit the limit.
// The very newest are still in the record that is being built.
func (h *history) since(from, sealed game.Tick, newest *recordBuilder, limit int) *pb.History {
	if h.keep == 0 || from == 0 {
		return nil
	}
	after, size := sealed-game.Tick(len(newest.next.Hashes)), newest.entryBytes
	if size > limit {
		return nil
	}
	segments := h.segments
	first := len(segments)
	for ; first > 0 && after >= from && size+len(segments[first-1].entries) <= limit; first-- {
		after, size = segments[first-1].after, size+len(segments[first-1].entries)
	}
	var entries []zones.Entry
	for _, s := range segments[first:] {
		entries, _ = protocol.ParseEntries(entries, s.last, s.entries) // they were parsed or packed before
	}
	from = min(max(from, after+1), sealed+1)
	entries = slices.DeleteFunc(append(entries, newest.entries...), func(e zones.Entry) bool { return e.Tick < from })
	return &pb.History{From: uint32(from), Entries: protocol.AppendEntries(nil, sealed, entries)}
}

// historyForCheckpoint returns what a checkpoint keeps.
func (m *Master) historyForCheckpoint(now time.Duration) *pb.History {
	if m.State.Ending != nil {
		return nil
	}
	sealed := m.ticks.sealed
	from := sealed - min(sealed, m.ticks.config.TickAt(checkpointHistory)) + 1
	if slices.ContainsFunc(m.seats.occupants, func(o occupant) bool {
		return o.joined && (!o.connected || now-o.heard > checkpointHistory/2)
	}) {
		from = 1
	}
	return m.State.history.since(from, sealed, &m.record, maxCheckpointHistory)
}

// restore begins the history with that of a checkpoint.
func (h *history) restore(stored *pb.History, last game.Tick) error {
	if stored.GetFrom() == 0 {
		return nil
	}
	if _, err := protocol.ParseEntries(nil, last, stored.Entries); err != nil {
		return err
	}
	h.add(segment{game.Tick(stored.From) - 1, last, stored.Entries})
	return nil
}
