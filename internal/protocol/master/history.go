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

// history is stretches of sealed ticks without a gap, the oldest first.
type history struct {
	stretches []stretch
	bytes     int
}

// A stretch is the entries of the ticks in (after, last], packed with last as their base.
type stretch struct {
	after, last game.Tick
	entries     []byte
}

// remember adds to the history, and keeps the bytes.
func (p *State) remember(s stretch) {
	if p.Spec.Game != relay.Game.Name || s.after >= s.last {
		return
	}
	h := &p.history
	h.stretches, h.bytes = append(h.stretches, s), h.bytes+len(s.entries)
	config, _ := protocol.ConfigOf(p.Spec) // open has checked it
	// Turns take any time, so there the ticks are only counted, as if they were the shortest.
	keep := config.TickAt(keepHistory)
	if config.Turns {
		keep = game.Tick(keepHistory / (8 * time.Millisecond))
	}
	for len(h.stretches) > 0 && (h.bytes > maxHistory || s.last-h.stretches[0].last > keep) {
		h.bytes -= len(h.stretches[0].entries)
		h.stretches = slices.Delete(h.stretches, 0, 1)
	}
}

// historyFrom returns the sealed ticks from one on, or as many of the newest as are kept and fit the limit.
func (m *Master) historyFrom(from game.Tick, limit int) *pb.History {
	if m.Spec.Game != relay.Game.Name || from == 0 {
		return nil
	}
	after, size := m.sealed-game.Tick(len(m.next.Hashes)), m.entryBytes
	if size > limit {
		return nil
	}
	stretches := m.history.stretches
	first := len(stretches)
	for ; first > 0 && after >= from && size+len(stretches[first-1].entries) <= limit; first-- {
		after, size = stretches[first-1].after, size+len(stretches[first-1].entries)
	}
	var entries []zones.Entry
	for _, s := range stretches[first:] {
		entries, _ = protocol.ParseEntries(entries, s.last, s.entries) // they were parsed or packed before
	}
	from = min(max(from, after+1), m.sealed+1)
	entries = slices.DeleteFunc(append(entries, m.entries...), func(e zones.Entry) bool { return e.Tick < from })
	return &pb.History{From: uint32(from), Entries: protocol.AppendEntries(nil, m.sealed, entries)}
}

// historyToInherit returns what a checkpoint keeps.
func (m *Master) historyToInherit(now time.Duration) *pb.History {
	if m.Ending != nil {
		return nil
	}
	from := m.sealed - min(m.sealed, m.config.TickAt(checkpointHistory)) + 1
	if slices.ContainsFunc(m.seats, func(o occupant) bool {
		return o.joined && (!o.connected || now-o.heard > checkpointHistory/2)
	}) {
		from = 1
	}
	return m.historyFrom(from, maxCheckpointHistory)
}

// inherit begins the history with that of a checkpoint.
func (p *State) inherit(h *pb.History, last game.Tick) error {
	if h.GetFrom() == 0 {
		return nil
	}
	if _, err := protocol.ParseEntries(nil, last, h.Entries); err != nil {
		return err
	}
	p.remember(stretch{game.Tick(h.From) - 1, last, h.Entries})
	return nil
}
