package sim

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/bus"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// buffered is how long a published outcome can still die with its node.
const buffered = 50 * time.Millisecond

// A ticketHistory is the audit's own reading of the queue's journal, and of what backends are told.
type ticketHistory struct {
	journal    zoneHistory // for its owners
	tickets    map[string]*pb.QueueTicket
	waiting    map[string]string // tickets, by player
	published  map[string]bool
	unanswered int
	finished   bool
	matches    []*Match // that the queue has made
}

func newTicketHistory(c *Cluster) ticketHistory {
	return ticketHistory{journal: zoneHistory{Cluster: c, name: "the queue"}, tickets: map[string]*pb.QueueTicket{},
		waiting: map[string]string{}, published: map[string]bool{}}
}

// Enter has a backend enter a ticket. Told may be nil.
func (c *Cluster) Enter(r api.Enter, told func(api.Ticket, error)) {
	c.askQueue(r.Ticket, "enters", told, func(ctx context.Context, node *core.Core) (api.Ticket, error) { return node.Tickets.Enter(ctx, "", r) })
}

// GetTicket has a backend ask for a ticket.
func (c *Cluster) GetTicket(id string, told func(api.Ticket, error)) {
	c.askQueue(id, "asks for", told, func(ctx context.Context, node *core.Core) (api.Ticket, error) {
		return node.Tickets.Get(ctx, "", api.TicketRef{Ticket: id})
	})
}

// Cancel has a backend cancel a ticket.
func (c *Cluster) Cancel(id string) {
	c.askQueue(id, "cancels", func(t api.Ticket, _ error) {
		if t.Status == "waiting" {
			c.Fault("ticket %s is waiting after it was cancelled", id)
		}
	}, func(ctx context.Context, node *core.Core) (api.Ticket, error) {
		return node.Tickets.Cancel(ctx, "", api.TicketRef{Ticket: id})
	})
}

// askQueue demands an answer that the journal has, and that is no older than the request.
func (c *Cluster) askQueue(id, verb string, told func(api.Ticket, error), request Request[api.Ticket]) {
	before, first := c.queue.tickets[id], true
	c.queue.unanswered++
	Call(c, request, func(t api.Ticket, err error) {
		c.Note("backend", "%s ticket %s: %s %s, %s", verb, id, t.Status, t.Match, outcome(err))
		switch now := c.queue.tickets[id]; {
		case api.Code(err) == protocol.NotFound && before != nil && c.kept(before):
			c.Fault("ticket %s is lost", id)
		case err != nil:
		case now == nil || t.Status != "waiting" && !reflect.DeepEqual(t, api.TicketOf(now)):
			c.Fault("a backend is told %+v, and the journal has %v", t, now)
		case t.Status == "waiting" && before.GetOutcome() != 0:
			c.Fault("a backend is told that ticket %s is waiting, after its outcome", id)
		}
		if first {
			first, c.queue.unanswered = false, c.queue.unanswered-1
			if told != nil {
				told(t, err)
			}
		}
	})
}

// kept reports whether a ticket has to be, by the queue's clock as its journal last showed it.
func (c *Cluster) kept(t *pb.QueueTicket) bool {
	last := new(pb.QueueRecord)
	_ = last.UnmarshalVT(c.queue.journal.tail.Data) // queueSynced has read it
	now := c.queue.tickets[t.Id]
	return now.Outcome == 0 || protocol.Micros(last.Now-now.Finished) < 5*time.Minute
}

// QuickPlay has a backend ask for a seat in any match of a game.
func (c *Cluster) QuickPlay(r api.Join, told func(api.Seat, error)) {
	first := true
	c.queue.unanswered++
	Call(c, func(ctx context.Context, node *core.Core) (api.Seat, error) { return node.Seats.Join(ctx, "", r) }, func(seat api.Seat, err error) {
		c.Note("backend", "asks quick play for %s: %s, %s", r.Player, seat.Match, outcome(err))
		if _, seated := c.QueueMatch(seat.Match).seats()[r.Player]; err == nil && !seated {
			c.Fault("%s is given a seat that the journal of %s does not have", r.Player, seat.Match)
		}
		if first {
			first, c.queue.unanswered = false, c.queue.unanswered-1
			told(seat, err)
		}
	})
}

// QueueMatch returns a match that the queue has made, or nil.
func (c *Cluster) QueueMatch(id string) *Match {
	if i := slices.IndexFunc(c.queue.matches, func(m *Match) bool { return m.id == id }); i >= 0 {
		return c.queue.matches[i]
	}
	return nil
}

// QueueOwner returns the node that last wrote the queue's journal, or the first.
func (c *Cluster) QueueOwner() *Node {
	owner := membership.NameOf(c.queue.journal.tail.Owner)
	return c.Nodes[max(slices.IndexFunc(c.Nodes, func(n *Node) bool { return n.Name == owner }), 0)]
}

// QueueBytes returns the size of the queue's records that the store has not deleted.
func (c *Cluster) QueueBytes() (size int) {
	r, done := c.QueueOwner().run, false
	r.Go(func() {
		log, id := r.core.Env.Journal.Streams(), schema.Queue
		for m, err := log.Read(context.Background(), id.Next(1, true)); m.Seq != 0 && err == nil; m, err = log.Read(context.Background(), id.Next(m.Seq+1, true)) {
			size += len(m.Data)
		}
		done = true
	})
	c.RunUntil(time.Minute, func() bool { return done })
	return size
}

// seats returns the team of every player that the journal has ever had in the match.
func (m *Match) seats() map[string]string {
	teams := map[string]string{}
	if m == nil {
		return teams
	}
	for _, data := range m.main.records {
		r := new(pb.Record)
		_ = r.UnmarshalVT(data) // the zone's history has read it
		for _, p := range slices.Concat(r.Roster.GetMembers(), r.Checkpoint.GetRoster().GetMembers(), r.Census, r.Checkpoint.GetCensus().GetMembers()) {
			teams[p.Player] = p.Team
		}
	}
	return teams
}

// madeByQueue begins the audit of a match that no backend has asked for.
func (c *Cluster) madeByQueue(id string, first streams.Message) {
	m := c.addMatch(id, Config{})
	m.main.add(first)
	m.config.Game, _ = c.config.Games.Named(m.main.spec.GetGame())
	c.queue.matches = append(c.queue.matches, m)
	if c.queue.finished { // for a try of quick play that its backend had given up on
		c.After(0, m.End)
	}
}

func (c *Cluster) queueSynced(message streams.Message) {
	h, r := &c.queue, new(pb.QueueRecord)
	stored, err := schema.Decode(message)
	if err == nil {
		err = r.UnmarshalVT(stored.Data)
	}
	if err != nil {
		c.Fault("a record of the queue cannot be read: %w", err)
		return
	}
	h.journal.checkOwner(stored)
	h.journal.tail = stored
	for _, t := range r.Tickets {
		old := h.tickets[t.Id]
		if old.GetOutcome() != 0 && !old.EqualVT(t) {
			c.Fault("ticket %s has two outcomes: %v, and then %v", t.Id, old, t)
		}
		h.tickets[t.Id] = t
		if old.GetOutcome() == 0 {
			c.checkPlayers(t)
		}
	}
}

func (c *Cluster) checkPlayers(t *pb.QueueTicket) {
	for _, player := range t.Players {
		if other := c.queue.waiting[player]; other != "" && other != t.Id {
			c.Fault("%s is in the tickets %s and %s", player, other, t.Id)
		}
		c.queue.waiting[player] = t.Id
		if t.Outcome != 0 {
			delete(c.queue.waiting, player)
		}
		if t.Status != pb.QueueTicket_STATUS_MATCHED || t.QuickPlay {
			continue
		}
		if team := c.QueueMatch(t.Match).seats()[player]; team != t.Team {
			c.Fault("ticket %s is matched on team %s of %s, whose journal has %s on team %q", t.Id, t.Team, t.Match, player, team)
		}
	}
}

// outcomeTap shows the audit the outcomes that a node publishes.
type outcomeTap struct {
	bus.Conn
	run *run
}

func (o outcomeTap) Publish(subject string, data []byte) error {
	if n := o.run.node; n.cluster.OnPublish != nil {
		n.cluster.OnPublish(n, subject)
	}
	if id, ok := strings.CutPrefix(subject, api.TicketSubject("")); ok {
		c := o.run.node.cluster
		t := c.queue.tickets[id]
		if t.GetOutcome() == 0 {
			c.Fault("%s is published, and the journal has %v", data, t)
		} else if want, _ := json.Marshal(api.TicketOf(t)); string(want) != string(data) {
			c.Fault("%s is published, and the journal has %s", data, want)
		}
		c.After(buffered, func() { c.queue.published[id] = c.queue.published[id] || !o.run.Dead() })
	}
	return o.Conn.Publish(subject, data)
}

// ticketsSettled names a request that has no answer, or a ticket whose outcome has not reached the backends.
func (c *Cluster) ticketsSettled() error {
	h := &c.queue
	if h.unanswered > 0 || len(h.waiting) > 0 {
		return fmt.Errorf("%d requests to the queue have no answer, and these players wait: %v", h.unanswered, h.waiting)
	}
	for _, id := range slices.Sorted(maps.Keys(h.tickets)) {
		if !h.published[id] && !h.tickets[id].QuickPlay {
			return fmt.Errorf("the outcome of ticket %s is not published", id)
		}
	}
	return nil
}

// FinishTickets waits for every ticket's outcome, demands that nobody has a seat without being told, and finishes the
// queue's matches. It returns how many tickets have each status.
func (c *Cluster) FinishTickets(within time.Duration) map[string]int {
	for end := c.Now() + within; c.ticketsSettled() != nil; c.Run(retryAfter) {
		if c.Now() > end {
			c.Fault("%w", c.ticketsSettled())
			return nil
		}
	}
	statuses, promised := map[string]int{}, map[[2]string]bool{}
	for _, t := range c.queue.tickets {
		statuses[api.TicketOf(t).Status]++
		for _, player := range t.Players {
			promised[[2]string{t.Match, player}] = true
		}
	}
	c.queue.finished = true
	for _, m := range c.queue.matches {
		m.End()
	}
	for _, m := range c.queue.matches {
		for _, player := range slices.Sorted(maps.Keys(m.seats())) {
			if !promised[[2]string{m.id, player}] && m.main.spec.Pool != 0 {
				c.Fault("%s has a seat in %s, and no ticket that says so", player, m.id)
			}
		}
		_ = m.Finish() // the cluster keeps the breaches
	}
	return statuses
}
