package queue

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// listingLag is the longest that a seat is expected to be missing from the directory.
	listingLag = 5 * time.Second
	// fullFor is how long a node's matches are passed over, once it has had no room for a player.
	fullFor = 5 * time.Second
)

// Directory is what the cluster believes of its matches. It only gives hints: a match decides whom it seats.
type Directory interface {
	// Describe returns a match's listing, or nil.
	Describe(match string) *pb.Description
	Alive(node string) bool
}

// A family is the matches that one kind of ticket may join: those that a pool has made, or for quick play those of a
// game whose ids have a prefix.
type family struct {
	pool         uint64
	game, prefix string
}

// Concerns reports whether the queue may send players to a match.
func Concerns(spec *pb.Spec) bool { return spec.Pool != 0 || protocol.Public(spec) }

// WholeGame reports whether a pool, which may be nil, needs to know the other matches of its game too. Quick play
// without settings returns a player to any match in which it has a seat.
func WholeGame(p *pb.Pool) (game string, whole bool) {
	return p.GetGame(), p != nil && p.Teams == 0 && p.Prefix == ""
}

// WholeGames returns the games of such pools.
func (s *State) WholeGames() (games []string) {
	for _, p := range s.pools {
		if game, whole := WholeGame(p); whole {
			games = append(games, game)
		}
	}
	slices.Sort(games)
	return slices.Compact(games)
}

// A listing is what the queue knows of a match that has not ended.
type listing struct {
	version    string
	id, node   string
	nonce      uint64
	quickPlay  family
	pool       uint64
	rating     float64
	seats      int
	players    []uint32 // by protocol.PlayerHash
	teams      map[string]int
	lastTicket uint32
	paused     bool
	awaited    bool // it lacks players in order to start, and its node has set CPU aside for them

	aheadUntil time.Duration // it is from the match's own answer, which the directory may lack until then
	restUntil  time.Duration // it has refused a backfill
}

// listings follows the directory, so that a round looks only at the matches that concern it.
type listings struct {
	directory Directory
	stale     map[string]bool
	byID      map[string]*listing
	byPlayer  map[uint32][]*listing
	open      map[family]map[string]*listing // those that take the family's tickets
	fullUntil map[string]time.Duration       // by node
}

func newListings(d Directory) listings {
	return listings{directory: d, stale: map[string]bool{}, byID: map[string]*listing{}, byPlayer: map[uint32][]*listing{}, open: map[family]map[string]*listing{},
		fullUntil: map[string]time.Duration{}}
}

// Changed takes the news that the directory may have another entry for a match.
func (q *Queue) Changed(match string) { q.listings.stale[match] = true }

func playersOf(d *pb.Description) *pb.Roster { return cmp.Or(d.GetCensus(), d.GetRoster()) }

func (ls *listings) refresh(now time.Duration) {
	for id := range ls.stale { // in any order, since each is on its own
		d, old := ls.directory.Describe(id), ls.byID[id]
		if old != nil && now < old.aheadUntil && (d == nil || d.Spec.Nonce == old.nonce && playersOf(d).GetLastTicket() < old.lastTicket) {
			continue
		}
		delete(ls.stale, id)
		ls.put(id, d)
	}
}

// learn takes a match's answer, unless the directory has shown as much.
func (ls *listings) learn(now time.Duration, d *pb.Description) {
	id := d.Spec.Match
	if old := ls.byID[id]; old != nil && old.nonce == d.Spec.Nonce && old.lastTicket >= playersOf(d).GetLastTicket() {
		return
	}
	if l := ls.put(id, d); l != nil {
		l.aheadUntil, ls.stale[id] = now+listingLag, true
	}
}

func (ls *listings) put(id string, d *pb.Description) *listing {
	ls.remove(id)
	if d == nil || d.Status.GetPhase() == pb.Phase_PHASE_ENDED {
		return nil
	}
	spec, roster := d.Spec, playersOf(d)
	l := &listing{id: id, node: d.Node, version: spec.GameVersion, nonce: spec.Nonce, quickPlay: family{game: spec.Game, prefix: protocol.QueueOf(id)}, pool: spec.Pool,
		rating: spec.Rating, seats: int(spec.MaxPlayers), players: slices.Clone(d.Unlisted), lastTicket: roster.GetLastTicket(),
		paused: d.Status.GetPhase() == pb.Phase_PHASE_PAUSED}
	for _, m := range roster.GetMembers() {
		l.players = append(l.players, protocol.PlayerHash(m.Player))
	}
	l.awaited = d.Status.GetPhase() == pb.Phase_PHASE_WAITING && len(l.players) > 0 && len(l.players) < int(spec.MinPlayers)
	ls.byID[id] = l
	for _, p := range l.players {
		ls.byPlayer[p] = append(ls.byPlayer[p], l)
	}
	switch admission := d.Admission; {
	case l.room() <= 0:
	case l.pool != 0 && admission == pb.Admission_ADMISSION_BACKFILL:
		l.teams = map[string]int{}
		for _, m := range roster.GetMembers() {
			l.teams[m.Team]++
		}
		ls.offer(family{pool: l.pool}, l)
	case protocol.Public(spec) && admission != pb.Admission_ADMISSION_CLOSED:
		ls.offer(l.quickPlay, l)
	}
	return l
}

func (ls *listings) offer(f family, l *listing) {
	if ls.open[f] == nil {
		ls.open[f] = map[string]*listing{}
	}
	ls.open[f][l.id] = l
}

func (ls *listings) remove(id string) {
	l := ls.byID[id]
	if l == nil {
		return
	}
	delete(ls.byID, id)
	for _, p := range l.players {
		ls.byPlayer[p] = slices.DeleteFunc(ls.byPlayer[p], func(other *listing) bool { return other == l })
		if len(ls.byPlayer[p]) == 0 {
			delete(ls.byPlayer, p)
		}
	}
	for _, f := range []family{l.quickPlay, {pool: l.pool}} {
		delete(ls.open[f], id)
		if len(ls.open[f]) == 0 {
			delete(ls.open, f)
		}
	}
}

// usable returns a family's open matches that are likely to answer, by id. An empty version is any.
func (ls *listings) usable(now time.Duration, f family, version string) []*listing {
	all := slices.SortedFunc(maps.Values(ls.open[f]), func(a, b *listing) int { return cmp.Compare(a.id, b.id) })
	return slices.DeleteFunc(all, func(l *listing) bool {
		full := now < ls.fullUntil[l.node] && !l.awaited
		return l.paused || full || now < l.restUntil || version != "" && version != l.version || !ls.directory.Alive(l.node)
	})
}

// noteRoom takes what a match has answered to a request for seats. Otherwise each ticket would try every open match of
// a full node in turn.
func (ls *listings) noteRoom(now time.Duration, match string, seated *pb.Description, refusal *pb.Refusal) {
	if l := ls.byID[match]; l != nil && protocol.LimitOf(refusal).OfNode() {
		maps.DeleteFunc(ls.fullUntil, func(_ string, until time.Duration) bool { return now >= until })
		ls.fullUntil[l.node] = now + fullFor
	} else if refusal == nil {
		delete(ls.fullUntil, seated.GetNode())
	}
}

func (l *listing) room() int { return l.seats - len(l.players) }

func (l *listing) has(player string) bool {
	return slices.Contains(l.players, protocol.PlayerHash(player))
}
