package typescript

import (
	"bytes"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/tools/bots"
)

func TestPlay(t *testing.T) {
	needPackage(t)
	t.Parallel()
	c := nodetest.Start(t, 1, node.Config{}, relay.Game, arena.Game).Client
	together(t, map[string]func(*testing.T){
		"rollback":          func(t *testing.T) { twoAgree(t, c, "timewarp") },
		"lockstep":          func(t *testing.T) { twoAgree(t, c, "lockstep") },
		"rematch":           func(t *testing.T) { rematch(t, c) },
		"corrupted":         func(t *testing.T) { corrupted(t, c) },
		"late and watching": func(t *testing.T) { lateAndWatching(t, c) },
		"frozen":            func(t *testing.T) { frozen(t, c) },
		"bot on relay":      func(t *testing.T) { withBot(t, c, api.Settings{Game: "relay", Scheme: api.Scheme{Mode: "bucket"}}) },
		"bot on arena": func(t *testing.T) {
			withBot(t, c, api.Settings{Game: "arena", Scheme: api.Scheme{Replication: "state"}})
		},
		"refusals":                func(t *testing.T) { refusals(t, c) },
		"leaving and coming back": func(t *testing.T) { leaveAndComeBack(t, c) },
	})
}

func pair(t *testing.T, c api.Client, id, mode, via string, options row) (ann, bob *tsPlayer) {
	create(t, c, id, api.Settings{Game: "relay", Scheme: api.Scheme{Mode: mode}, MinPlayers: new(2)})
	ann, bob = play(t, join(t, c, id, "ann", via), options), play(t, join(t, c, id, "bob", via), options)
	for _, p := range []*tsPlayer{ann, bob} {
		p.await("hashes to be compared", func(r report) bool { return r.Info.HashesCompared >= 3 })
	}
	return ann, bob
}

// sameEvents checks that two who began together, and have stopped acting, were told the same.
func sameEvents(ann, bob *tsPlayer) {
	ann.t.Helper()
	ann.await("the same key events", func(r report) bool { return slices.Equal(r.Events, bob.report().Events) })
}

func twoAgree(t *testing.T, c api.Client, mode string) {
	ann, bob := pair(t, c, mode, mode, "", row{"shape": row{"rtt": 100, "jitter": 10, "loss": 0.05}})
	agree(ann, bob)
	if mode == "timewarp" {
		ann.await("a rollback", func(r report) bool { return r.Info.Rollbacks > 0 })
	}
	ann.settle()
	r := bob.settle()
	sameEvents(ann, bob)
	if len(r.Desyncs) > 0 || r.Info.HashesChecked == 0 || r.Info.RTT < 80 || mode == "lockstep" && r.Info.Rollbacks > 0 {
		t.Errorf("desyncs %v, and %+v", r.Desyncs, r.Info)
	}
	// The game has seen the players' commands, which are all key, and none of the clients' own.
	bob.await("one command for each key event", func(r report) bool { return r.Commands[0]+r.Commands[1] == len(r.Events) })
	bob.order("leave")
	bob.await("the seat to be given up", func(r report) bool { return r.Error == "removed" })
	select {
	case <-bob.exited:
	case <-time.After(time.Minute):
		t.Error("a client that has ended keeps its process alive")
	}
}

func rematch(t *testing.T, c api.Client) {
	ann, bob := pair(t, c, "rematch", "timewarp", "", row{"rematchWait": 600_000})
	old := nodetest.Insist(t, c.End, "rematch")
	before := ann.await("the last step", func(r report) bool { return slices.Contains(r.Notices, "ending") })
	nodetest.Insist(t, c.Rematch, api.Ref{ID: old.ID, Nonce: old.Nonce})
	for _, p := range []*tsPlayer{ann, bob} {
		p.await("the rematch", func(r report) bool { return r.Rematches == 1 && r.Info.HashesCompared >= 3 })
	}
	agree(ann, bob)
	r := ann.settle()
	if len(r.Desyncs) > 0 || r.Issued <= before.Issued || len(r.Events) == 0 || slices.Contains(r.Notices, "ending") {
		t.Errorf("first %+v, and then %+v", before, r)
	}
	nodetest.Insist(t, c.Kick, api.Kick{ID: old.ID, Player: "bob", Reason: "be nice"})
	if r := bob.await("the kick", func(r report) bool { return r.Error != "" }); r.Error != "removed" || r.Detail != "be nice" {
		t.Errorf("bob is told %s: %s", r.Error, r.Detail)
	}
}

func corrupted(t *testing.T, c api.Client) {
	ann, bob := pair(t, c, "corrupted", "timewarp", "", nil)
	bob.order("corrupt")
	for p, other := range map[*tsPlayer]*tsPlayer{ann: bob, bob: ann} {
		r := p.await("a desync", func(r report) bool { return len(r.Desyncs) > 0 })
		if d := r.Desyncs[0]; d.Kind != "player" || d.Seat != other.report().Info.Seat || d.Tick == 0 {
			t.Errorf("the report is %+v", d)
		}
	}
	agree(ann, bob)
}

func lateAndWatching(t *testing.T, c api.Client) {
	ann, bob := pair(t, c, "late", "bucket", "", row{"ballast": 2500})
	watch := nodetest.Insist(t, c.Watch, api.Watch{ID: "late", Delay: "500ms"})
	agree(ann, play(t, watch, nil))
	cid := play(t, join(t, c, "late", "cid", ""), nil)
	agree(ann, bob, cid)
	if r := cid.settle(); len(r.Desyncs) > 0 {
		t.Errorf("desyncs %v", r.Desyncs)
	}
}

func frozen(t *testing.T, c api.Client) {
	ann, bob := pair(t, c, "frozen", "timewarp", "", nil)
	from := bob.report().Info.Sealed
	ann.order("freeze")
	bob.await("ten seconds of play", func(r report) bool { return r.Info.Sealed > from+250 })
	agree(ann, bob)
	seat := strconv.Itoa(ann.report().Info.Seat)
	bob.await("the game to have been told", func(r report) bool {
		return slices.Contains(r.Notices, "lost "+seat) && slices.Contains(r.Notices, "back "+seat)
	})
	ann.settle()
	if r := bob.settle(); len(r.Desyncs) > 0 {
		t.Errorf("the player who stayed has desyncs %v", r.Desyncs)
	}
	sameEvents(ann, bob)
}

func withBot(t *testing.T, c api.Client, s api.Settings) {
	s.MinPlayers = new(2)
	id := create(t, c, "bot-"+s.Game, s).ID
	ann := play(t, join(t, c, id, "ann", ""), row{"entities": s.Game == "arena"})
	ann.await("the welcome", func(r report) bool { return r.Info.Epoch > 0 })
	bot, err := bots.Run(t.Context(), bots.Options{NATS: c.Conn, Games: []game.Game{relay.Game, arena.Game}, Match: id, Players: 1, Duration: 4 * time.Second}, nil)
	check(t, err)
	if bot.HashesChecked == 0 || bot.Desyncs > 0 || bot.Commands.Executed == 0 {
		t.Errorf("the bot reports %+v", bot)
	}
	r := ann.await("play", func(r report) bool {
		return r.Info.HashesChecked > 25 && r.Outcomes["final"] > 0 && !r.Info.CatchingUp && (s.Game != "arena" || r.Drawn > 0)
	})
	if len(r.Desyncs) > 0 {
		t.Errorf("desyncs %v, and %+v", r.Desyncs, r.Info)
	}
	nodetest.Insist(t, c.End, id)
	ann.await("the end", func(r report) bool { return r.Error == "ended" })
}

// The old session's leave reaches the zone after the backend has asked for the new one's token.
func leaveAndComeBack(t *testing.T, c api.Client) {
	id := create(t, c, "back", api.Settings{Game: "arena", Scheme: api.Scheme{Tick: "60Hz"}}).ID
	old := play(t, join(t, c, id, "ann", ""), row{"entities": true})
	old.await("play", func(r report) bool { return r.Outcomes["final"] > 0 })
	seat := join(t, c, id, "ann", "")
	old.order("leave")
	if r := old.await("the end", func(r report) bool { return r.Error != "" }); r.Error != "removed" || len(r.Outcomes) != 1 {
		t.Errorf("the old session ends as %s, with the outcomes %v", r.Error, r.Outcomes)
	}
	r := play(t, seat, row{"entities": true}).await("play", func(r report) bool { return r.Outcomes["final"] > 0 || r.Error != "" })
	if r.Error != "" {
		t.Errorf("the new session ends as %s", r.Error)
	}
}

func refusals(t *testing.T, c api.Client) {
	refused := func(p *tsPlayer, want string) {
		t.Helper()
		if r := p.await("a refusal", func(r report) bool { return r.Error != "" }); r.Error != want {
			t.Errorf("the reason is %q, and not %q", r.Error, want)
		}
	}
	create(t, c, "refusals", api.Settings{Game: "arena", Scheme: api.Scheme{Replication: "state"}})
	seat := join(t, c, "refusals", "ann", "")
	refused(play(t, seat, nil), "wrong_game")
	refused(play(t, seat, nil), "reused")
	seat.Token = bytes.Repeat([]byte{1}, len(seat.Token))
	refused(play(t, seat, nil), "invalid")
}
