package master

import (
	"slices"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// maxDeparted bounds the accounts of those who have left, and may yet ask about their actions.
const maxDeparted = 64

// accounts counts, for each player in the order of joining, the actions that are sealed and those that were dropped.
type accounts []*pb.Account

func (l accounts) latest(matches func(*pb.Account) bool) *pb.Account {
	for _, a := range slices.Backward(l) {
		if matches(a) {
			return a
		}
	}
	return nil
}

// bySeat returns the account of a seat's latest occupant.
func (l accounts) bySeat(seat game.Seat) *pb.Account {
	return l.latest(func(a *pb.Account) bool { return a.Seat == uint32(seat) })
}

func (l accounts) byTicket(ticket protocol.Ticket) *pb.Account {
	return find(l, func(a *pb.Account) bool { return a.Ticket == uint32(ticket) })
}

// leavers counts the accounts of those who have left. Below maxDeparted none has been forgotten.
func (l accounts) leavers() (n int) {
	for _, a := range l {
		if a.Left {
			n++
		}
	}
	return n
}

func (l *accounts) enter(e *zones.Entry) {
	a := l.bySeat(e.Seat)
	switch {
	case e.Kind == zones.Join:
		*l = append(*l, &pb.Account{Seat: uint32(e.Seat), Ticket: e.Ticket, Player: e.Player})
	case a == nil:
	case e.Kind == zones.Leave:
		l.close(a, e.Tick)
	case e.Kind == zones.Disconnect || e.Kind == zones.Reconnect:
		a.Disconnected = e.Kind == zones.Disconnect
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
func (l *accounts) close(a *pb.Account, at game.Tick) {
	if l.leavers() >= maxDeparted {
		first := -1
		for i, o := range *l {
			if o.Left && (first < 0 || o.LeftAt < (*l)[first].LeftAt) {
				first = i
			}
		}
		*l = slices.Delete(*l, first, first+1)
	}
	a.Left, a.LeftAt = true, uint32(at)
}

// amend replaces an account by what a record says of it.
func (l *accounts) amend(a *pb.Account) {
	old := l.byTicket(ticketOf(a))
	if old == nil || old.Seat != a.Seat {
		return
	}
	if a.Left && !old.Left {
		l.close(old, game.Tick(a.LeftAt))
	}
	(*l)[slices.Index(*l, old)] = a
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
