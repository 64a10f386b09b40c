package tests

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

// lobby asks for backfill, refuses the hero "none", and tells of each join.
var lobby = game.Game{Name: "lobby", Version: "1", MaxPlayers: 10, New: func(game.Setup) (game.State, error) { return lobbyState{}, nil }}

type lobbyState struct{}

func (lobbyState) AppendBinary(b []byte) ([]byte, error) { return b, nil }
func (lobbyState) UnmarshalBinary([]byte) error          { return nil }

func (lobbyState) Step(s *game.Step) {
	s.Admission = game.Backfill
	for _, j := range s.Joins {
		s.Emit(game.Event{Kind: "joined", Seat: j.Seat, Key: true, Data: fmt.Appendf(nil, "%s %s %s", j.Player, j.Team, j.Data)})
	}
}

func (lobbyState) Admit(j game.Join, _ []game.Join) error {
	if string(j.Data) == "none" {
		return errors.New("there is no such hero")
	}
	return nil
}

// queue enters a ticket, and returns what waits for its published outcome.
func (r *rig) queue(id, format string, args ...any) (outcome func() api.Ticket) {
	r.Helper()
	sub := must(r.conn.SubscribeSync("tickmesh.ticket." + id))
	if t := parse[api.Ticket](r, r.request("queue.enter", `{"ticket": %q, %s}`, id, fmt.Sprintf(format, args...))); t.Ticket != id {
		r.Fatalf("got %+v", t)
	}
	return func() api.Ticket {
		r.Helper()
		m, err := sub.NextMsgWithContext(r.ctx)
		if err != nil {
			r.Fatalf("no outcome of %+v: %v", r.ticket(id), err)
		}
		t := parse[api.Ticket](r, m)
		if asked := r.ticket(id); !reflect.DeepEqual(t, asked) {
			r.Errorf("%+v is published, and queue.get has %+v", t, asked)
		}
		return t
	}
}

func (r *rig) ticket(id string) api.Ticket {
	r.Helper()
	return parse[api.Ticket](r, r.request("queue.get", `{"ticket": %q}`, id))
}

func TestMatchmaking(t *testing.T) {
	t.Parallel()
	r := startCluster(t, 1, node.Config{TraceSample: 1}, lobby, plaza.Game)
	r.run("seats parties on even teams, and backfills", seatsPartiesAndBackfills)
	r.run("gives a ticket one outcome", givesOneOutcome)
	r.run("fills a match of many zones", fillsManyZones)
	r.run("names the field that is wrong", namesTheWrongField)
	r.run("lists by labels and by player", listsByLabelsAndPlayer)
	r.run("starts afresh after damage", startsAfreshAfterDamage)
}

func seatsPartiesAndBackfills(r *rig) {
	const pool = `"game": "lobby", "teams": 2, "team_size": 3, "labels": {"region": "eu"}, "spread": {"initial": 500}, "settings": {"min_players": 1}`
	solo := func(name string, rating int) func() api.Ticket {
		return r.queue(name, `%s, "party": [{"player": %q, "rating": %d}]`, pool, name, rating)
	}
	r.queue("abroad", `%s, "party": [{"player": "abroad", "rating": 1500}]`, strings.Replace(pool, "eu", "us", 1))
	duo := r.queue("duo", `%s, "party": [{"player": "ann", "rating": 1700, "data": "dGFuaw=="}, {"player": "bob", "rating": 1600}]`, pool)
	outcomes := []func() api.Ticket{solo("high", 1600), solo("low", 1300), solo("mid1", 1500), solo("mid2", 1500)}
	first := duo()
	for i, outcome := range outcomes {
		if t := outcome(); t.Status != "matched" || t.Match != first.Match || (t.Team == first.Team) != (i == 1) {
			r.Errorf("beside %+v, there is %+v", first, t)
		}
	}
	if m := r.get(first.Match); len(m.Players) != 6 || *m.MaxPlayers != 6 || m.Labels["region"] != "eu" || m.Nonce != first.Nonce {
		r.Errorf("the match is %+v", m)
	}
	ann := r.connect(r.join(first.Match, "ann"), loopback)
	if e := r.next(ann); string(e.Data) != "ann "+first.Team+" tank" {
		r.Errorf("the game is told %q", e.Data)
	}

	r.kick(first.Match, "bob")
	if t := solo("late", 1500)(); t.Match != first.Match || t.Team != first.Team {
		r.Errorf("in place of bob of %+v, there is %+v", first, t)
	}
	if t := r.ticket("abroad"); t.Status != "waiting" {
		r.Errorf("another region has %+v", t)
	}
}

func givesOneOutcome(r *rig) {
	const duel = `"game": "lobby", "teams": 2, "team_size": 1, "labels": {"round": "%d"}, "party": [{"player": %q%s}]`
	if t := r.queue("brief", duel+`, "timeout": "1s"`, 0, "p", "")(); t.Status != "expired" {
		r.Errorf("got %+v", t)
	}
	waits := r.queue("first", duel, 0, "p", "")
	r.queue("first", duel, 0, "p", "")
	r.refused(r.request("queue.enter", `{"ticket": "first", `+duel+`}`, 0, "q", ""), "conflict", "ticket: ")
	r.refused(r.request("queue.enter", `{"ticket": "second", `+duel+`}`, 1, "p", ""), "conflict", `party: "p" is waiting in ticket first`)
	r.refused(r.request("queue.cancel", `{"ticket": "second"}`), "not_found", "ticket: ")
	if t := r.queue("refused", duel, 0, "q", `, "data": "bm9uZQ=="`)(); t.Status != "cancelled" || t.Reason != "refused" || !strings.Contains(t.Detail, "no such hero") {
		r.Errorf("got %+v", t)
	}
	other := r.queue("other", duel, 0, "q", "")()
	cancelled := parse[api.Ticket](r, r.request("queue.cancel", `{"ticket": "first"}`))
	if t := waits(); t.Match != other.Match || !reflect.DeepEqual(t, cancelled) || *r.get(t.Match).MinPlayers != 2 {
		r.Errorf("beside %+v there is %+v, and its cancel gives %+v", other, t, cancelled)
	}
	if expired, waits := r.metric(`tickets_finished_total{status="expired"}`), r.metric("ticket_wait_seconds_count"); expired != 1 || waits < 2 {
		r.Errorf("the metrics have %v expired tickets, and %v waits", expired, waits)
	}
}

func fillsManyZones(r *rig) {
	t := r.queue("walkers", `"game": "plaza", "settings": {"options": {"grid": 2}}, "teams": 1, "team_size": 2, "party": [{"player": "w1"}, {"player": "w2"}]`)()
	r.connect(r.join(t.Match, "w2"), loopback)
	if players := r.get(t.Match).Players; len(players) != 2 || players[1].Team != "1" {
		r.Errorf("%+v has the players %+v", t, players)
	}
}

func namesTheWrongField(r *rig) {
	long := strings.Repeat("x", 129)
	for fields, mention := range map[string]string{
		`"ticket": "a.b"`:  "ticket: ",
		`"game": "chess"`:  "game: ",
		`"version": "9"`:   "version: ",
		`"teams": 0`:       "teams: 0",
		`"teams": 257`:     "teams: 257",
		`"team_size": 0`:   "team_size: 0",
		`"team_size": 129`: "team_size: 129",
		`"team_size": 6`:   "team_size: ",
		`"team_size": 8, "settings": {"min_players": 1}`: "team_size: ",
		`"party": []`: "party: ",
		`"party": [{"player": "a"}, {"player": "b"}, {"player": "c"}]`:         "party: 3 players",
		`"party": [{"player": "a"}, {"player": "a"}]`:                          "party[1].player: ",
		`"party": [{"player": "` + long + `"}]`:                                "party[0].player: ",
		`"party": [{"player": "7.6561198012346e+16"}]`:                         "party[0].player: ",
		`"party": [{"player": "a", "rating": 1.1e9}]`:                          "party[0].rating: ",
		`"party": [{"player": "a", "rating": "high"}]`:                         "rating: a JSON string",
		`"party": [{"player": "a", "data": ` + text(make([]byte, 1025)) + `}]`: "party[0].data: 1025",
		`"timeout": "999ms"`:                                                   "timeout: ",
		`"timeout": "61m"`:                                                     "timeout: ",
		`"spread": {"initial": -1}`:                                            "spread.initial: ",
		`"spread": {"per_second": -1}`:                                         "spread.per_second: ",
		`"spread": {"initial": 2, "max": 1}`:                                   "spread.max: ",
		`"labels": {"a.b": ""}`:                                                "labels: ",
		`"labels": {"a": "` + long + `"}`:                                      "labels: a has 129",
		`"labels": ` + manyLabels(17):                                          "labels: 17",
		`"settings": {"tick": "1ms"}`:                                          "settings.tick: ",
		`"settings": {"public": true}`:                                         "settings.public: ",
		`"settings": {"max_players": 3}`:                                       "settings.max_players: ",
		`"settings": {"min_players": 5}`:                                       "settings.min_players: ",
		`"settings": {"game": "lobby"}`:                                        "settings: ",
		`"settings": {"replication": "state"}`:                                 "settings.replication: ",
		`"game": "arena", "settings": {"options": {"no": 1}}`:                  "settings.options: ",
	} {
		r.refused(r.request("queue.enter", `{"ticket": "bad", "game": "lobby", "teams": 2, "team_size": 2, "party": [{"player": "z"}], %s}`, fields), "invalid", mention)
	}
	for settings, mention := range map[string]string{`{}`: "team_size: the teams' players are 12, and lobby has room for 10", `{"max_players": 12}`: "settings.max_players: 12"} {
		reply := r.request("queue.enter", `{"ticket": "bad", "game": "lobby", "teams": 2, "team_size": 6, "party": [{"player": "z"}], "settings": %s}`, settings)
		if r.refused(reply, "invalid", mention); limitOf(reply) != "seats" {
			r.Errorf("got %s", reply.Data)
		}
	}
	r.refused(r.request("queue.get", `{"ticket": "bad"}`), "not_found", "ticket: ")
	r.refused(r.request("queue.get", `{}`), "invalid", "ticket: ")
	r.refused(r.request("match.list", `{"labels": %s}`, manyLabels(17)), "invalid", "labels: 17")
}

func manyLabels(n int) string {
	labels := api.Labels{}
	for i := range n {
		labels[fmt.Sprint("label", i)] = strings.Repeat("x", 128)
	}
	return text(labels)
}

func listsByLabelsAndPlayer(r *rig) {
	r.create("dust", "relay", `"labels": {"map": "dust", "mode": "ranked"}`)
	r.create("nuke", "relay", `"labels": {"map": "nuke", "mode": "ranked"}`)
	r.create("most", "relay", `"max_players": 256, "labels": `+manyLabels(16))
	r.join("nuke", "rejoiner")
	r.lists(`"labels": {"mode": "ranked"},`, "dust", "nuke")
	r.lists(`"labels": {"mode": "ranked", "map": "dust"},`, "dust")
	r.lists(`"player": "rejoiner",`, "nuke")
	r.lists(`"player": "rejoiner", "labels": {"map": "dust"},`)

	// The listing has no room for the last of these names.
	name := func(i int) string { return fmt.Sprintf("%0128d", i) }
	for _, reply := range r.burst(255, "match.join", func(i int) string { return fmt.Sprintf(`{"id": "most", "player": %q}`, name(i)) }) {
		parse[api.Seat](r, reply)
	}
	r.join("most", name(255))
	r.lists(`"player": "`+name(255)+`",`, "most")
	if page := parse[api.Page](r, r.request("match.list", `{"player": %q}`, name(255))); len(page.Matches[0].Players) == 256 {
		r.Error("the listing has all names, so this proves nothing")
	}
}

// A record that no owner has written makes the journal unreadable, and fences the owner.
func startsAfreshAfterDamage(r *rig) {
	must(must(jetstream.New(r.conn)).PublishMsg(r.ctx, &nats.Msg{Subject: schema.Queue.Subject(schema.Records), Data: []byte{0}}))
	r.refused(r.request("queue.get", `{"ticket": "abroad"}`), "not_found", "ticket: ")
	if t := r.queue("afresh", `"game": "relay", "teams": 1, "team_size": 1, "party": [{"player": "abroad"}]`)(); t.Status != "matched" {
		r.Errorf("got %+v", t)
	}
	if !slices.ContainsFunc(parse[api.Cluster](r, r.request("cluster.status", "{}")).Nodes, func(n api.Node) bool { return n.Queue }) {
		r.Error("no node says that it has the queue")
	}
}

func TestTicketsWaitForRoomAndAreTraced(t *testing.T) {
	t.Parallel()
	traces := collect(t)
	r := startCluster(t, 1, node.Config{MaxMatches: 1, TraceSample: 1, OTLP: traces.url})
	r.create("first", "relay", quick)
	outcome := r.queue("t", `"game": "relay", "teams": 1, "team_size": 1, "party": [{"player": "p"}]`)
	r.full(r.send("match.join", `{"game": "relay", "player": "q"}`, nil), "max-matches", "limit of 1 matches")
	if waiting := r.ticket("t"); waiting.Status != "waiting" || r.metric("tickets_waiting") != 1 || r.metric("matches") != 1 {
		t.Errorf("got %+v", waiting)
	}
	r.end("first")
	if got := outcome(); got.Status != "matched" {
		t.Errorf("got %+v", got)
	}
	r.await("the span of the wait", func() bool {
		return traces.find(func(t trace) bool {
			request, wait := t.named("queue.enter"), t.named("queue.wait")
			return request != nil && wait != nil && wait.parent == request.id && wait.tags["tickmesh.status"] == "matched"
		}) != nil
	})
}
