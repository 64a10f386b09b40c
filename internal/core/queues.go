package core

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// listingLag is the longest that a seat is expected to be missing from the directory.
const listingLag = 5 * time.Second

// A queueKey names the matches that one kind of quick-play request may fill.
type queueKey struct {
	game   string
	prefix string // of their ids; empty for requests without settings
}

// queueFor returns the queue that a join by game asks for, and the settings of a new match in it.
func queueFor(r api.Join) (queueKey, api.Settings) {
	key, settings := queueKey{game: r.Game}, api.Settings{Game: r.Game}
	if r.Settings != nil {
		settings = *r.Settings
		settings.Game, settings.Public = r.Game, nil
		_, digest := settings.Canonical()
		key.prefix = fmt.Sprintf("queue-%x-", digest[:8])
	}
	settings.Public = new(true)
	return key, settings
}

// A queue gives its players their matches one at a time. It remembers where it has sent them until
// the directory shows it, so the seats themselves can be reserved side by side.
type queue struct {
	turn scheduler.Mutex // for the field below
	sent map[string]*assignment

	users     int // these two are under the lock of queues
	idleSince time.Duration
}

type assignment struct {
	match  string
	ticket protocol.Ticket // once the seat is reserved
	until  time.Duration
}

// queues is those that this node has served lately.
type queues struct {
	clock   scheduler.Clock
	cluster *cluster.Cluster
	calls   *caller
	matches *Matches

	mu    sync.Mutex
	byKey map[queueKey]*queue
}

func (qs *queues) use(key queueKey) (q *queue, done func()) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	maps.DeleteFunc(qs.byKey, func(_ queueKey, q *queue) bool { return q.users == 0 && qs.clock.Now()-q.idleSince > listingLag })
	if qs.byKey[key] == nil {
		qs.byKey[key] = &queue{sent: map[string]*assignment{}}
	}
	q = qs.byKey[key]
	q.users++
	return q, func() {
		qs.mu.Lock()
		defer qs.mu.Unlock()
		q.users, q.idleSince = q.users-1, qs.clock.Now()
	}
}

// fill seats a quick-play player, on the node that serves its queue.
func (qs *queues) fill(ctx context.Context, r api.Join) (*pb.Answer, error) {
	key, settings := queueFor(r)
	q, done := qs.use(key)
	defer done()
	for refused := map[string]bool{}; ; {
		if !q.turn.Lock(ctx, qs.clock) {
			return nil, api.Errorf(protocol.Unavailable, "the queue of %s is waiting for a new match", r.Game)
		}
		match, err := qs.pickMatch(q, key, r.Player, refused), error(nil)
		if match == "" {
			match, err = qs.openMatch(ctx, api.Create{ID: key.prefix + qs.matches.newID(), Settings: settings})
		}
		if err != nil {
			q.turn.Unlock()
			return nil, err
		}
		sent := &assignment{match: match, until: qs.clock.Now() + protocol.RequestTimeout}
		q.sent[r.Player] = sent
		q.turn.Unlock()
		answer, err := qs.calls.reserve(ctx, match, r)
		q.settle(ctx, qs.clock, r.Player, sent, answer.GetMember())
		if c := api.Code(err); c != protocol.Full && c != protocol.Ended && (c != protocol.NotFound || qs.isListed(match)) {
			return answer, err
		}
		refused[match] = true
	}
}

// settle notes the seat that an assignment has led to, if any.
func (q *queue) settle(ctx context.Context, clock scheduler.Clock, player string, a *assignment, seat *pb.Member) {
	if !q.turn.Lock(ctx, clock) {
		return
	}
	defer q.turn.Unlock()
	if seat != nil {
		a.ticket, a.until = protocol.Ticket(cmp.Or(seat.Visitor, seat.Ticket)), clock.Now()+listingLag
	} else if q.sent[player] == a {
		delete(q.sent, player)
	}
}

// pickMatch returns the queue's match in which a player has a seat already, or else the fullest
// public one that has a free seat, or else nothing.
func (qs *queues) pickMatch(q *queue, key queueKey, player string, refused map[string]bool) (best string) {
	expected := map[string][]string{} // players, by match
	for p, a := range q.sent {
		if qs.clock.Now() > a.until {
			delete(q.sent, p)
		} else {
			expected[a.match] = append(expected[a.match], p)
		}
	}
	most := -1
	for _, l := range mainZones(qs.cluster) {
		if l.Game != key.game || protocol.QueueOf(l.Match) != key.prefix || refused[l.Match] {
			continue
		}
		d := listed(l)
		players, phase := q.playersOf(d, expected[l.Match]), d.Status.GetPhase()
		if phase != pb.Phase_PHASE_ENDED && players[player] {
			return l.Match
		}
		open := l.Open && len(players) < int(d.Spec.MaxPlayers) && protocol.Public(d.Spec)
		if open && len(players) > most && qs.cluster.Alive(l.Owner) && phase != pb.Phase_PHASE_PAUSED {
			best, most = l.Match, len(players)
		}
	}
	return best
}

// playersOf returns those whom a match's listing has, and those expected there that it is too old to have.
func (q *queue) playersOf(d *pb.Description, expected []string) map[string]bool {
	players := map[string]bool{}
	for _, m := range d.Roster.GetMembers() {
		players[m.Player] = true
	}
	for _, p := range expected {
		if ticket := q.sent[p].ticket; ticket == 0 || ticket > protocol.Ticket(d.Roster.GetLastTicket()) {
			players[p] = true
		}
	}
	return players
}

// openMatch makes a match, and waits until the next player in line will find it listed.
func (qs *queues) openMatch(ctx context.Context, create api.Create) (string, error) {
	m, err := qs.matches.Create(ctx, "", create)
	for err == nil && !qs.isListed(m.ID) && ctx.Err() == nil {
		qs.clock.Sleep(ctx, time.Millisecond)
	}
	return m.ID, err
}

func (qs *queues) isListed(match string) bool {
	_, ok := qs.cluster.Find(match)
	return ok
}
