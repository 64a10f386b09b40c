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

func TestOnlyFailoversThatTakeMuchOfARunExcuseItsSlowestCommands(t *testing.T) {
	const matches, players = 20, 8
	for what, test := range map[string]struct {
		moved  int
		gap    float64
		played time.Duration
		held   bool
	}{
		"a third of the matches fail over in a short run": {7, 400, 10 * time.Second, true},
		"the same in a long run":                          {7, 400, time.Minute, false},
		"all are handed over":                             {matches, 80, 5 * time.Second, false},
		"one moves in an overloaded cluster":              {1, 9000, 20 * time.Second, false},
	} {
		report := play.Report{Figures: play.Figures{Players: matches * players, Commands: play.Commands{Issued: 1000},
			Latency: play.Latency{Confirm: play.Percentiles{P50: 60, P95: 670, Count: 1000}}}}
		for i := range matches {
			m := play.MatchReport{Players: players, Epoch: 1, LongestGap: test.gap}
			if i < test.moved {
				m.Epoch++
			}
			report.PerMatch = append(report.PerMatch, m)
		}
		r := run{plan: &plan{Options: Options{Duration: test.played}}}
		if load := r.judge(report, play.Percentiles{}, true); (load.Err() == nil) != test.held {
			t.Errorf("%s: %v", what, load)
		}
	}
}
