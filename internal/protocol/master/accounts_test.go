package master

import (
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/zones"
)

func TestAccountsForgetWhoLeftFirstAndNotWhoCameFirst(t *testing.T) {
	var l accounts
	l.enter(&zones.Entry{Kind: zones.Join, Seat: 0, Ticket: 1})
	visit := func(tick game.Tick) {
		l.enter(&zones.Entry{Kind: zones.Join, Seat: 1, Ticket: uint32(tick)})
		l.enter(&zones.Entry{Kind: zones.Leave, Seat: 1, Tick: tick})
	}
	for tick := game.Tick(2); tick < 100; tick++ {
		visit(tick)
	}
	l.enter(&zones.Entry{Kind: zones.Leave, Seat: 0, Tick: 100})
	visit(101)
	if l.byTicket(1) == nil || l.byTicket(2) != nil || len(l) != maxDeparted {
		t.Errorf("the accounts are %v", l)
	}
}
