package sim

import (
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// journal is the store, and the audit's own reading of it.
type journal struct {
	records    [][]byte
	checkpoint int           // the latest record that has one
	backAt     time.Duration // the end of an outage
	published  []*pb.Event
	pages      [][]byte // of commands' keys

	ticks   []finalTick // from tick 0
	entries []zones.Entry
	events  []*pb.Event
}

type finalTick struct{ epoch, hash uint32 }

func (m *Match) store(epoch uint32, record []byte, checkpoint bool) {
	j := &m.journal
	if checkpoint {
		j.checkpoint = len(j.records)
	}
	j.records = append(j.records, record)
	r := new(pb.Record)
	err := r.UnmarshalVT(record)
	if err == nil {
		j.entries, err = protocol.ParseEntries(j.entries, game.Tick(r.Last), r.Entries)
	}
	if len(j.ticks) == 0 {
		j.ticks = append(j.ticks, finalTick{epoch, r.Checkpoint.GetHash()})
	}
	for _, hash := range r.Hashes {
		j.ticks = append(j.ticks, finalTick{epoch, hash})
	}
	if j.events = append(j.events, r.Events...); err != nil || int(r.Last) != len(j.ticks)-1 {
		m.fault("a record up to tick %d brings the journal to tick %d: %v", r.Last, len(j.ticks)-1, err)
	}
}

// keepKeys reads and stores an owner's pages of keys, which only a backend's command needs.
func (m *Match) keepKeys(owner *master.Master) {
	j := &m.journal
	if keys := owner.State.EarlierKeys(); keys != nil {
		for _, page := range j.pages {
			keys.Add(page)
		}
		if err := keys.Missing(); err != nil {
			m.fault("the journal does not load: %w", err)
		}
		owner.State.MergeKeys(keys)
	}
	if page := owner.KeyPage(); page != nil {
		j.pages = append(j.pages, page)
		owner.KeyPageStored()
	}
}

// Records returns the journal.
func (m *Match) Records() [][]byte { return m.journal.records }

// History returns the final entries, by tick.
func (m *Match) History() []zones.Entry { return m.journal.entries }

// Actions returns a client's actions in the final history.
func (m *Match) Actions(c *Client) (actions []zones.Entry) {
	seated := false
	for _, e := range m.journal.entries {
		switch {
		case e.Seat != c.pass.Seat:
		case e.Kind == zones.Join:
			seated = protocol.Ticket(e.Ticket) == c.pass.Ticket
		case seated && e.Kind.IsAction():
			actions = append(actions, e)
		}
	}
	return actions
}

// Replay executes the final history on one machine, one tick after another, with no scheme and no
// rollback. It lends each tick, and the state after it.
func (m *Match) Replay(each func(zones.Sealed, game.State)) error {
	setup := game.Setup{Seed: m.spec.Seed, Tick: m.config.Zone.Tick, Options: m.spec.Options}
	s, err := zones.NewSimulation(m.config.Game, setup, zones.Config{})
	entries := m.journal.entries
	for tick := game.Tick(1); err == nil && int(tick) < len(m.journal.ticks); tick++ {
		n := slices.IndexFunc(entries, func(e zones.Entry) bool { return e.Tick != tick })
		if n < 0 {
			n = len(entries)
		}
		for _, e := range entries[:n] {
			s.Add(e)
		}
		entries = entries[n:]
		err = s.Seal(tick, func(t zones.Sealed) { each(t, s.State()) })
	}
	return err
}
