package master

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

const (
	// recentBytes bounds the published key events that are kept for returning players. With
	// maxOutbox, it keeps a checkpoint's events under the 1 MiB that NATS takes by default.
	recentBytes = 256 << 10
	// maxDeparted bounds the accounts of those who have left, and may yet ask about their actions.
	maxDeparted = 64
)

// A ledger is what the sealed history says, apart from the game's state.
type ledger struct {
	accounts   []*pb.Account // in the order of joining
	events     []*pb.Event
	eventBytes int
	lastEvent  uint64
	published  uint64
	commandKeys
	attemptLog
	mailroom
	census
}

// account returns that of a seat's latest occupant.
func (l *ledger) account(seat game.Seat) *pb.Account {
	for _, a := range slices.Backward(l.accounts) {
		if a.Seat == uint32(seat) {
			return a
		}
	}
	return nil
}

func (l *ledger) accountOf(ticket uint32) *pb.Account {
	if i := slices.IndexFunc(l.accounts, func(a *pb.Account) bool { return a.Ticket == ticket }); i >= 0 {
		return l.accounts[i]
	}
	return nil
}

// leavers counts the accounts of those who have left. Below maxDeparted none has been forgotten.
func (l *ledger) leavers() (n int) {
	for _, a := range l.accounts {
		if a.Left {
			n++
		}
	}
	return n
}

func (l *ledger) enter(e *zones.Entry) {
	a := l.account(e.Seat)
	switch {
	case e.Kind == zones.Join:
		l.accounts = append(l.accounts, &pb.Account{Seat: uint32(e.Seat), Ticket: e.Ticket, Player: e.Player})
	case a == nil:
	case e.Kind == zones.Leave:
		l.close(a, e.Tick)
	case e.Kind.IsAction():
		a.Actions++
		if e.Kind == zones.Dropped {
			noteDrop(a, e.Reason)
		}
		// No client can still be asking about an action that far back.
		if len(a.Drops) > 0 && a.Drops[0].First+a.Drops[0].Count+protocol.MaxPending <= a.Actions {
			a.Drops = a.Drops[1:]
		}
	}
}

// close notes that a player has left. To make room, it forgets the one who left first.
func (l *ledger) close(a *pb.Account, at game.Tick) {
	if l.leavers() >= maxDeparted {
		first := -1
		for i, o := range l.accounts {
			if o.Left && (first < 0 || o.LeftAt < l.accounts[first].LeftAt) {
				first = i
			}
		}
		l.accounts = slices.Delete(l.accounts, first, first+1)
	}
	a.Left, a.LeftAt = true, uint32(at)
}

// amend replaces an account by what a record says of it.
func (l *ledger) amend(a *pb.Account) {
	old := l.accountOf(a.Ticket)
	if old == nil || old.Seat != a.Seat {
		return
	}
	if a.Left && !old.Left {
		l.close(old, game.Tick(a.LeftAt))
	}
	l.accounts[slices.Index(l.accounts, old)] = a
}

func cloneDrops(runs []*pb.DropRun) (clones []*pb.DropRun) {
	for _, run := range runs {
		clones = append(clones, proto.CloneOf(run))
	}
	return clones
}

func noteDrop(a *pb.Account, reason zones.Drop) {
	if n := len(a.Drops); n > 0 {
		if run := a.Drops[n-1]; run.First+run.Count == a.Actions && run.Reason == uint32(reason) {
			run.Count++
			return
		}
	}
	a.Drops = append(a.Drops, &pb.DropRun{First: a.Actions, Count: 1, Reason: uint32(reason)})
}

func (l *ledger) addEvent(e *pb.Event) {
	l.events, l.lastEvent = append(l.events, e), e.Seq
	l.eventBytes += e.SizeVT()
}

// trimEvents forgets events from before a tick, and the oldest past the bound, but none that is
// unpublished: the journal is their outbox.
func (l *ledger) trimEvents(before game.Tick) {
	for len(l.events) > 0 && l.events[0].Seq <= l.published &&
		(game.Tick(l.events[0].Tick) < before || l.eventBytes > recentBytes) {
		l.eventBytes -= l.events[0].SizeVT()
		l.events = l.events[1:]
	}
}

// eventsIn returns the events that are kept with numbers in (after, upTo].
func (l *ledger) eventsIn(after, upTo uint64) []*pb.Event {
	oldest := l.lastEvent - uint64(len(l.events)) // the number before the first that is kept
	if after = max(after, oldest); after >= upTo {
		return nil
	}
	return slices.Clone(l.events[after-oldest : upTo-oldest])
}
