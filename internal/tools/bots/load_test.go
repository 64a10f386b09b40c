package bots

import (
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/sim/play"
)

func refused(r play.Report) (all play.Refusal) {
	for _, one := range r.Load.Refusals {
		all.Matches, all.Players, all.Stranded = all.Matches+one.Matches, all.Players+one.Players, all.Stranded+one.Stranded
	}
	return all
}

func TestRefusedMatchesAreCountedAndTheOthersPlay(t *testing.T) {
	t.Parallel()
	c := nodetest.Start(t, 1, node.Config{MaxMatches: 1}, games...)
	r := sound(t, c, Options{Matches: 3, Players: 2, SkipRefused: true}, nil)
	if err := r.Load.Err(); r.Players != 2 || len(r.PerMatch) != 1 || refused(r) != (play.Refusal{Matches: 2, Players: 4}) ||
		err == nil || !strings.Contains(err.Error(), "(full: ") {
		t.Errorf("got %v\n%v", err, r)
	}
}

func TestRefusedPlayersAreCounted(t *testing.T) {
	c := single(t)
	nodetest.Insist(t, c.Create, api.Create{ID: "small", Settings: api.Settings{Game: "arena", Scheme: api.Scheme{MaxDefer: "10s"}, MinPlayers: new(0), MaxPlayers: new(2)}})
	if r := sound(t, c, Options{Match: "small", Players: 5, SkipRefused: true}, nil); r.Players != 2 || refused(r) != (play.Refusal{Players: 3}) {
		t.Errorf("got\n%v", r)
	}
}

func TestAMatchThatCannotStartIsGivenUp(t *testing.T) {
	t.Parallel()
	c := nodetest.Start(t, 1, node.Config{MaxPeers: 2}, games...)
	r, err := Run(t.Context(), Options{NATS: c.Conn, Players: 4, SkipRefused: true}, nil)
	if all := refused(r); err == nil || !strings.Contains(err.Error(), protocol.Full) || r.Players != 0 || all.Players == 0 || all.Players+all.Stranded != 4 {
		t.Errorf("got %v\n%v", err, r)
	}
}

func TestTheRoundTripThatALinkExplains(t *testing.T) {
	for spec, want := range map[string]time.Duration{"rtt=60ms,jitter=5ms,loss=1%": 70 * time.Millisecond, "rtt=300ms": 300 * time.Millisecond, "rtt=60ms,loss=10%": 0} {
		p, err := newPlan(Options{Links: []string{"rtt=10ms", spec}})
		if err != nil {
			t.Fatal(err)
		}
		if got, ok := p.usualRTT(); ok != (want > 0) || (got-want).Abs() > time.Millisecond {
			t.Errorf("%s: got %v, %v", spec, got, ok)
		}
	}
}
