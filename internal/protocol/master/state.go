package master

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// State is a zone as its journal tells it, one record after another. A successor goes on from it, and
// a replay checks it.
type State struct {
	Spec       *pb.Spec
	Roster     *pb.Roster
	Ending     *pb.Status // nil until the match is over
	Final      game.Tick
	Hash       uint32
	Crashes    uint32
	Started    bool
	HandedOver bool // the last record gave the zone up in good order
	WindingUp  bool // the match is over, and this main zone waits for the others

	// Executed, if set, is lent each tick that Apply executes.
	Executed func(zones.Sealed)

	salvaged bool
	history  history
	games    protocol.Games
	sim      *zones.Simulation // nil without the game
	ledger
}

// ErrFormat marks a record that is not damaged, but is for another version to read.
var ErrFormat = errors.New("upgrade tickmesh")

// Mismatch is a tick that does not execute to the hash that the journal has for it.
type Mismatch struct {
	Tick            game.Tick
	Journal, Replay uint32
}

func (m *Mismatch) Error() string {
	return fmt.Sprintf("tick %d has the hash %08x in the journal, and %08x when executed again", m.Tick, m.Journal, m.Replay)
}

// NewState makes an empty State. It executes the ticks if the match's game is among those given, and
// otherwise follows all but the game's state.
func NewState(games protocol.Games) *State { return &State{games: games} }

// ReadState applies records, of which the first has a checkpoint.
func ReadState(games protocol.Games, records [][]byte) (*State, error) {
	p := NewState(games)
	for _, r := range records {
		if _, err := p.Apply(r); err != nil {
			return p, err
		}
	}
	if p.Spec == nil {
		return p, errors.New("the journal is empty")
	}
	return p, nil
}

// Playable reports whether the game's state is known.
func (p *State) Playable() bool { return p.sim != nil }

// Apply takes the next record, and returns it decoded.
func (p *State) Apply(data []byte) (*pb.Record, error) {
	r := new(pb.Record)
	if err := r.UnmarshalVT(data); err != nil {
		return nil, fmt.Errorf("the record after tick %d is damaged: %w", p.Final, err)
	}
	if r.Version != protocol.Version {
		return nil, fmt.Errorf("the journal has format %d, and this version of tickmesh reads %d: %w", r.Version, protocol.Version, ErrFormat)
	}
	apply := p.follow
	if p.Spec == nil {
		apply = p.open
	}
	if err := apply(r); err != nil {
		return r, err
	}
	if r.Checkpoint != nil {
		p.published = min(max(p.published, r.Checkpoint.Published), p.lastEvent)
		p.trimEvents(0)
		p.mail = r.Checkpoint.Mail
	}
	p.keyPages = max(p.keyPages, r.KeyPages)
	if len(r.Hashes) > 0 {
		p.Hash = r.Hashes[len(r.Hashes)-1]
	}
	p.Final, p.Ending, p.Crashes, p.Started, p.HandedOver = game.Tick(r.Last), r.Ending, r.Strikes, r.Started, r.HandedOver
	p.WindingUp = r.WindingUp && r.Ending != nil
	return r, nil
}

func (p *State) open(r *pb.Record) error {
	c := r.Checkpoint
	if c.GetSpec() == nil || c.Roster == nil || c.LastEvent < uint64(len(c.Events)) {
		return errors.New("the journal does not begin with a checkpoint")
	}
	if _, err := protocol.ConfigOf(c.Spec); err != nil {
		return fmt.Errorf("the checkpoint is damaged: %w", err)
	}
	if slices.ContainsFunc(c.Accounts, func(a *pb.Account) bool { return a.Seat >= protocol.MaxPlayers }) {
		return errors.New("the accounts in the journal are damaged")
	}
	p.Spec, p.Roster, p.Hash = c.Spec, c.Roster, c.Hash
	p.ledger = ledger{accounts: c.Accounts, lastEvent: c.LastEvent - uint64(len(c.Events))}
	p.earlierKeys = c.EarlierKeys
	if err := cmp.Or(p.note(c.Events, c.Roster), p.followKeys(c.Keys), p.followAttempts(c.Attempts)); err != nil {
		return err
	}
	if c.Spec.Seats > protocol.MaxPlayers {
		return errors.New("the checkpoint is damaged: it has too many seats")
	}
	if err := p.followMail(c.Mail, c.Correspondents); err != nil {
		return err
	}
	if err := p.inherit(c.History, game.Tick(r.Last)); err != nil {
		return fmt.Errorf("the checkpoint is damaged: %w", err)
	}
	for _, v := range c.Census.GetMembers() {
		p.count(v)
	}
	p.lastVisitor = max(p.lastVisitor, c.Census.GetLastTicket())
	g, ok := p.games.Find(c.Spec.Game, c.Spec.GameVersion)
	if !ok || r.Ending != nil {
		return nil
	}
	sim, err := protocol.Simulate(g, c.Spec)
	if err == nil {
		err = sim.Load(game.Tick(r.Last), c.Snapshot)
	}
	if err != nil {
		return fmt.Errorf("the checkpoint of tick %d does not load: %w", r.Last, err)
	}
	if _, hash := sim.Sealed(); hash != c.Hash {
		return &Mismatch{Tick: game.Tick(r.Last), Journal: c.Hash, Replay: hash}
	}
	p.sim = sim
	return nil
}

func (p *State) follow(r *pb.Record) error {
	last := game.Tick(r.Last)
	if last != p.Final+game.Tick(len(r.Hashes)) {
		return fmt.Errorf("a record with %d ticks up to %d follows tick %d", len(r.Hashes), last, p.Final)
	}
	entries, err := protocol.ParseEntries(nil, last, r.Entries)
	if err != nil {
		return fmt.Errorf("the record after tick %d is damaged: %w", p.Final, err)
	}
	for i := range entries {
		if entries[i].Tick <= p.Final {
			return fmt.Errorf("the record after tick %d changes tick %d", p.Final, entries[i].Tick)
		}
		p.enter(&entries[i])
	}
	p.remember(stretch{p.Final, last, r.Entries})
	for _, a := range r.Accounts {
		p.amend(a)
	}
	for _, v := range r.Census {
		p.count(v)
	}
	if err := cmp.Or(p.note(r.Events, r.Roster), p.followKeys(r.Keys), p.followAttempts(r.Attempts),
		p.followMail(r.Mail, r.Correspondents)); err != nil || p.sim == nil {
		return err
	}
	for i, want := range r.Hashes {
		tick := p.Final + 1 + game.Tick(i)
		for ; len(entries) > 0 && entries[0].Tick == tick; entries = entries[1:] {
			p.sim.Add(entries[0])
		}
		if err := p.sim.Seal(tick, p.Executed); err != nil {
			return err
		}
		if at, got := p.sim.Sealed(); got != want || at != tick {
			return &Mismatch{Tick: tick, Journal: want, Replay: got}
		}
	}
	return nil
}

func (p *State) note(events []*pb.Event, roster *pb.Roster) error {
	for _, e := range events {
		if e.Seq != p.lastEvent+1 || !protocol.ValidID(e.Kind) {
			return fmt.Errorf("key event %d (%q) follows %d in the journal", e.Seq, e.Kind, p.lastEvent)
		}
		p.addEvent(e)
	}
	if roster != nil {
		p.Roster = roster
	}
	for _, m := range p.Roster.Members {
		if m.Seat >= protocol.MaxPlayers {
			return errors.New("the roster in the journal is damaged")
		}
	}
	return nil
}

// Salvage takes the event stream's word on the last key event, for a journal that is damaged. The
// match's end is then numbered after all that backends have seen, unless they have seen an ending already.
func (p *State) Salvage(nonce, last uint64, ending *pb.Status) {
	if p.salvaged = true; protocol.SecondaryZone(p.Spec) {
		return // its events have numbers of their own
	}
	if p.Spec.Nonce == 0 {
		p.Spec.Nonce = nonce
	}
	if p.Behind(nonce, last) {
		p.events, p.eventBytes, p.lastEvent, p.published = nil, 0, last, last
		p.Ending, p.WindingUp = ending, false
	}
}

// Behind reports whether the event stream's last key event is of this match, and later than all in its journal.
func (p *State) Behind(nonce, last uint64) bool { return p.Spec.Nonce == nonce && last > p.lastEvent }

// PublishedEvents returns the number of the last key event that the journal calls published.
func (p *State) PublishedEvents() uint64 { return p.published }

// Describe returns the match as of the last record.
func (p *State) Describe() *pb.Description {
	final := uint32(p.Final)
	return &pb.Description{Spec: p.Spec, Status: p.Ending, Shown: final, Sealed: final, Final: final, Hash: p.Hash, Roster: p.Roster, Census: p.Census()}
}
