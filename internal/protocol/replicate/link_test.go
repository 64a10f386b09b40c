package replicate

import (
	"cmp"
	"errors"
	"slices"
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/entity/entitytest"
)

// link joins a sender and a receiver. Its times are in updates, and its chances in percent.
type link struct {
	t              testing.TB
	seed           uint64
	rand           game.Rand
	delay, jitter  int
	loss, repeats  int
	budget         int
	seat           game.Seat
	sender         *Sender
	receiver       Receiver
	now            int
	down, up       []packet
	last           []byte // update
	held           []game.Entity
	mismatches     []game.Tick
	expectMismatch bool
	check          func(truth, held []game.Entity)
}

type packet struct {
	due    int
	update []byte
	truth  []game.Entity
	extras []game.Extras
	ack    uint64
}

func newLink(t testing.TB, seed uint64, r game.Reckoning) *link {
	return &link{t: t, seed: seed, rand: game.Rand(seed), delay: 1, budget: 1100, sender: NewSender(r, entitytest.Tick)}
}

func (l *link) post(queue *[]packet, p packet) {
	for copies := 1; copies == 1 || copies == 2 && l.rand.IntN(100) < l.repeats; copies++ {
		if l.rand.IntN(100) >= l.loss {
			p.due = l.now + l.delay + l.rand.IntN(l.jitter+1)
			*queue = append(*queue, p)
		}
	}
	slices.SortStableFunc(*queue, func(a, b packet) int { return cmp.Compare(a.due, b.due) })
}

// send makes one update, and delivers what is due in both directions.
func (l *link) send(tick game.Tick, table []game.Entity, extras ...game.Extras) {
	l.t.Helper()
	l.now++
	update := l.sender.Append([]byte("x"), tick, table, l.seat, l.budget, extras...)[1:]
	if len(update) > l.budget {
		l.t.Fatalf("seed %d: an update of %d bytes, with a budget of %d", l.seed, len(update), l.budget)
	}
	l.last = update
	l.post(&l.down, packet{update: update, truth: table, extras: extras})
	for ; len(l.down) > 0 && l.down[0].due <= l.now; l.down = l.down[1:] {
		switch tick, held, err := l.receiver.Decode(l.down[0].update); {
		case errors.Is(err, ErrStale):
		case errors.Is(err, ErrMismatch) && l.expectMismatch:
			l.mismatches = append(l.mismatches, tick)
		case err != nil:
			l.t.Fatalf("seed %d, update %d: %v", l.seed, l.now, err)
		default:
			l.held = held
			if l.check != nil {
				l.check(l.down[0].truth, held)
			}
		}
	}
	l.post(&l.up, packet{ack: l.receiver.Ack()})
	for ; len(l.up) > 0 && l.up[0].due <= l.now; l.up = l.up[1:] {
		l.sender.Ack(l.up[0].ack)
	}
}

// seen returns what seat 0 should hold of a table.
func seen(table []game.Entity) (visible []game.Entity) {
	for _, e := range table {
		if e.VisibleTo(0) {
			e.Priority, e.Secret, e.SeenBy = 0, false, game.Seats{}
			visible = append(visible, e)
		}
	}
	return visible
}

func avatarOf(table []game.Entity) game.Entity {
	for _, e := range table {
		if e.AvatarOf(0) {
			return e
		}
	}
	return game.Entity{}
}
