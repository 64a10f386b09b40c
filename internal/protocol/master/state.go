package master

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// MaxCrashes is how many takeovers without progress a match is given.
const MaxCrashes = 2

// State is a zone as its journal records it, one record after another. A successor goes on from it, and
// a replay checks it.
type State struct {
	Spec      *pb.Spec
	Roster    *pb.Roster
	Ending    *pb.Status // nil until the match is over
	Final     game.Tick
	Hash      uint32
	Crashes   uint32 // takeovers in a row, with no progress between them
	Started   bool
	waited    time.Duration // for its players, before this epoch
	abandoned bool          // a seat that it needs in order to start has lapsed, and nobody has taken it

	// These two are what the last record that was applied says. A Master goes by its stage instead.
	HandedOver bool // the owner gave the zone up in good order
	windingUp  bool // the match is over, and this main zone waits for the others

	// Executed, if set, is lent each tick that Apply executes.
	Executed func(zones.Sealed)

	games    protocol.Catalog
	game     game.Game
	sim      *zones.Simulation // nil without the game
	level    level
	salvaged bool
	upgrade  *pb.Upgrade // replaced, and never changed

	accounts  accounts
	events    eventLog
	keys      commandKeys
	attempts  attemptLog
	transfers transferLog
	players   playerList
	history   history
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

// FirstRecord returns the record that begins a new match's journal.
func FirstRecord(g game.Game, spec *pb.Spec, roster *pb.Roster) ([]byte, error) {
	sim, err := protocol.Simulate(g, spec)
	if err != nil {
		return nil, err
	}
	defer sim.Release()
	if err := protocol.CheckReplication(spec, sim.State()); err != nil {
		return nil, err
	}
	_, hash := sim.Sealed()
	checkpoint := &pb.Checkpoint{Spec: spec, Snapshot: sim.Snapshot(), LevelHash: protocol.LevelHash(sim.Prepared().Setup.Level), Hash: hash, Roster: roster}
	return protocol.Marshal(nil, &pb.Record{Version: (&State{Spec: spec}).format(), Checkpoint: checkpoint}), nil
}

// NewState makes an empty State. It executes the ticks if the match's game is among those given, and
// otherwise follows all but the game's state.
func NewState(games protocol.Catalog) *State { return &State{games: games} }

// ReadState applies records, of which the first has a checkpoint.
func ReadState(games protocol.Catalog, records [][]byte) (*State, error) {
	s := NewState(games)
	for _, r := range records {
		if _, err := s.Apply(r); err != nil {
			s.Release()
			return s, err
		}
	}
	if s.Spec == nil {
		return s, errors.New("the journal is empty")
	}
	return s, nil
}

// Playable reports whether the game's state is known.
func (s *State) Playable() bool { return s.sim != nil }

// Apply takes the next record, and returns it decoded.
func (s *State) Apply(data []byte) (*pb.Record, error) {
	r := new(pb.Record)
	if err := r.UnmarshalVT(data); err != nil {
		return nil, fmt.Errorf("the record after tick %d is damaged: %w", s.Final, err)
	}
	if r.Version < protocol.Version || r.Version > newestFormat {
		return nil, fmt.Errorf("the journal has format %d, and this version of tickmesh reads %d: %w", r.Version, newestFormat, ErrFormat)
	}
	apply := s.applyTicks
	if s.Spec == nil {
		apply = s.applyCheckpoint
	}
	if err := apply(r); err != nil {
		return r, err
	}
	if r.Checkpoint != nil {
		s.events.published = min(max(s.events.published, r.Checkpoint.Published), s.events.last)
		s.events.trim(0)
		s.transfers.unacked = r.Checkpoint.Mail
	}
	s.keys.pages = max(s.keys.pages, r.KeyPages)
	if len(r.Hashes) > 0 {
		s.Hash = r.Hashes[len(r.Hashes)-1]
	}
	s.Final, s.Ending, s.Crashes, s.Started, s.HandedOver = game.Tick(r.Last), r.Ending, r.Strikes, r.Started, r.HandedOver
	s.windingUp, s.waited, s.abandoned = r.WindingUp && r.Ending != nil, protocol.Micros(r.Waited), r.Abandoned
	return r, s.applyUpgrade(r)
}

// checkpoint is the reverse of applyCheckpoint, but for the history. It shares the state's slices, so encode it at once.
func (s *State) checkpoint() *pb.Checkpoint {
	c := &pb.Checkpoint{Spec: s.Spec, Hash: s.Hash, LevelHash: s.level.hash, Roster: s.Roster, Accounts: s.accounts, Attempts: s.attempts.attempts,
		Events: s.events.kept, LastEvent: s.events.last, Published: s.events.published,
		Mail: s.transfers.unacked, Correspondents: s.transfers.counts, Keys: s.keys.recent, EarlierKeys: s.keys.earlier}
	if s.players.lastVisitor > 0 {
		c.Census = &pb.Roster{Members: s.players.members, LastTicket: s.players.lastVisitor}
	}
	if s.Ending == nil {
		c.Snapshot = s.sim.Snapshot()
	}
	return c
}

func (s *State) applyCheckpoint(r *pb.Record) error {
	c := r.Checkpoint
	if c.GetSpec() == nil || c.Roster == nil || c.LastEvent < uint64(len(c.Events)) {
		return errors.New("the journal does not begin with a checkpoint")
	}
	config, err := protocol.ConfigOf(c.Spec)
	if err != nil {
		return fmt.Errorf("the checkpoint is damaged: %w", err)
	}
	if slices.ContainsFunc(c.Accounts, func(a *pb.Account) bool { return a.Seat >= protocol.MaxPlayers }) {
		return errors.New("the accounts in the journal are damaged")
	}
	s.Spec, s.Roster, s.Hash = c.Spec, c.Roster, c.Hash
	s.accounts, s.events.last, s.keys.earlier, s.history = c.Accounts, c.LastEvent-uint64(len(c.Events)), c.EarlierKeys, newHistory(c.Spec, config)
	if err := cmp.Or(s.events.apply(c.Events), checkRoster(c.Roster), s.keys.apply(c.Keys), s.attempts.apply(c.Attempts)); err != nil {
		return err
	}
	if c.Spec.Seats > protocol.MaxPlayers {
		return errors.New("the checkpoint is damaged: it has too many seats")
	}
	if err := s.transfers.apply(s.Spec, c.Mail, c.Correspondents); err != nil {
		return err
	}
	if err := s.history.restore(c.History, game.Tick(r.Last)); err != nil {
		return fmt.Errorf("the checkpoint is damaged: %w", err)
	}
	for _, v := range c.Census.GetMembers() {
		s.players.set(v)
	}
	s.players.lastVisitor = max(s.players.lastVisitor, c.Census.GetLastTicket())
	g, ok := protocol.GameOf(s.games, c.Spec)
	if !ok || r.Ending != nil {
		return nil
	}
	sim, err := protocol.Simulate(g, c.Spec)
	defer s.releaseUnlessOwn(&sim)
	if err == nil {
		err = checkLevel(sim, c)
	}
	if err == nil {
		err = sim.Load(game.Tick(r.Last), c.Snapshot)
	}
	if err != nil {
		return fmt.Errorf("the checkpoint of tick %d does not load: %w", r.Last, err)
	}
	if _, hash := sim.Sealed(); hash != c.Hash {
		return &Mismatch{Tick: game.Tick(r.Last), Journal: c.Hash, Replay: hash}
	}
	s.setGame(g, sim)
	return nil
}

func (s *State) applyTicks(r *pb.Record) error {
	last := game.Tick(r.Last)
	if last != s.Final+game.Tick(len(r.Hashes)) {
		return fmt.Errorf("a record with %d ticks up to %d follows tick %d", len(r.Hashes), last, s.Final)
	}
	entries, err := protocol.ParseEntries(nil, last, r.Entries)
	if err != nil {
		return fmt.Errorf("the record after tick %d is damaged: %w", s.Final, err)
	}
	for i := range entries {
		if entries[i].Tick <= s.Final {
			return fmt.Errorf("the record after tick %d changes tick %d", s.Final, entries[i].Tick)
		}
		s.accounts.enter(&entries[i])
	}
	s.history.add(segment{s.Final, last, r.Entries})
	s.Roster = cmp.Or(r.Roster, s.Roster)
	for _, a := range r.Accounts {
		s.accounts.amend(a)
	}
	for _, v := range r.Census {
		s.players.set(v)
	}
	if err := cmp.Or(s.events.apply(r.Events), checkRoster(s.Roster), s.keys.apply(r.Keys), s.attempts.apply(r.Attempts),
		s.transfers.apply(s.Spec, r.Mail, r.Correspondents)); err != nil || s.sim == nil {
		return err
	}
	for i, want := range r.Hashes {
		tick := s.Final + 1 + game.Tick(i)
		for ; len(entries) > 0 && entries[0].Tick == tick; entries = entries[1:] {
			s.sim.Add(entries[0])
		}
		if err := s.sim.Seal(tick, s.Executed); err != nil {
			return err
		}
		if at, got := s.sim.Sealed(); got != want || at != tick {
			return &Mismatch{Tick: tick, Journal: want, Replay: got}
		}
	}
	return nil
}

func checkRoster(r *pb.Roster) error {
	if slices.ContainsFunc(r.Members, func(m *pb.Member) bool { return m.Seat >= protocol.MaxPlayers }) {
		return errors.New("the roster in the journal is damaged")
	}
	return nil
}

// Claim returns the record with which a successor takes the zone over, and applies it.
func (s *State) Claim() []byte {
	if !s.HandedOver {
		s.Crashes++
	}
	attempts := s.attempts.interrupt(!s.HandedOver, s.Crashes > 1)
	s.HandedOver = false
	return protocol.Marshal(nil, &pb.Record{Version: s.format(), Upgrade: s.upgrade, Last: uint32(s.Final), Attempts: attempts,
		Ending: s.Ending, Strikes: s.Crashes, Started: s.Started, WindingUp: s.windingUp, Waited: s.waited.Microseconds(),
		Abandoned: s.abandoned})
}

// Salvage takes the number of the last key event from the event stream, for a journal that is damaged. The
// match's end is then numbered after all that backends have seen, unless they have seen an ending already.
func (s *State) Salvage(nonce, last uint64, ending *pb.Status) {
	s.salvaged = true
	if protocol.SecondaryZone(s.Spec) {
		return // its events have numbers of their own
	}
	if s.Spec.Nonce == 0 {
		s.Spec.Nonce = nonce
	}
	if s.Behind(nonce, last) {
		s.events = eventLog{last: last, published: last}
		s.Ending, s.windingUp = ending, false
	}
}

// Behind reports whether the event stream's last key event is of this match, and later than all in its journal.
func (s *State) Behind(nonce, last uint64) bool { return s.Spec.Nonce == nonce && last > s.events.last }

// PublishedEvents returns the number of the last key event that the journal calls published.
func (s *State) PublishedEvents() uint64 { return s.events.published }

// Describe returns the match as of the last record.
func (s *State) Describe() *pb.Description {
	final := uint32(s.Final)
	d := &pb.Description{Spec: s.Spec, Status: s.Ending, Shown: final, Sealed: final, Final: final, Hash: s.Hash, Roster: s.Roster,
		Admission: s.Admission()}
	if players := s.Players(); players != s.Roster {
		d.Census = players
	}
	return d
}
