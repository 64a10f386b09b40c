package sim_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/sim"
	"github.com/tickmesh/tickmesh/zones"
)

// A club is a game that has a key event for all that it is told of its players, and does what their commands say.
type club struct {
	Names   [8]string
	Notices int // so that a client that is told something else has another hash
	Ended   bool
	Doomed  string // is banned in the last step
}

var clubGame = game.Game{Name: "club", Version: "1", MaxPlayers: 8, New: func(game.Setup) (game.State, error) { return new(club), nil }}

func (c *club) Step(s *game.Step) {
	if c.Ended {
		panic("a step after the last")
	}
	say := func(kind string, seat game.Seat, text string) {
		c.Notices++
		s.Emit(game.Event{Kind: kind, Seat: seat, Data: []byte(text), Key: true})
	}
	for _, seat := range s.Leaves {
		say("left", seat, c.Names[seat])
		c.Names[seat] = ""
	}
	for _, j := range s.Joins {
		c.Names[j.Seat] = j.Player
		say("joined", j.Seat, strings.TrimSpace(fmt.Sprintf("%s %s %s", j.Player, j.Team, j.Data)))
	}
	for _, seat := range s.Disconnects {
		say("lost", seat, c.Names[seat])
	}
	for _, seat := range s.Reconnects {
		say("back", seat, c.Names[seat])
	}
	for _, command := range s.Commands {
		verb, name, _ := strings.Cut(string(command.Data), " ")
		s.Admission = map[string]game.Admission{"open": game.Open, "close": game.Closed, "backfill": game.Backfill}[verb]
		if seat := slices.Index(c.Names[:], name); verb == "ban" && seat >= 0 {
			s.Remove(game.Removal{Seat: game.Seat(seat), Reason: "foul play", Ban: true})
		} else if verb == "quit" {
			s.Over = true
		} else if verb == "doom" {
			c.Doomed = name
		} else if verb == "go" {
			s.Send(command.Seat, name, nil)
			c.Names[command.Seat] = ""
		}
	}
	if seat := slices.Index(c.Names[:], c.Doomed); c.Doomed != "" && seat >= 0 && (s.Ending || s.Over) {
		s.Remove(game.Removal{Seat: game.Seat(seat), Reason: "the loser is out", Ban: true})
	}
	if s.Ending {
		c.Ended, s.Over = true, s.Tick%2 == 0
		say("result", game.Nobody, "")
	}
}

func (c *club) Admit(j game.Join, seated []game.Join) error {
	if len(j.Data) > 0 && slices.ContainsFunc(seated, func(o game.Join) bool { return string(o.Data) == string(j.Data) }) {
		return errors.New("that hero is taken")
	}
	return nil
}

func (c *club) View(dst []game.Entity) []game.Entity {
	return append(dst, game.Entity{ID: 1, Owner: game.Nobody, Fields: [game.EntityFields]int32{int32(c.Notices)}})
}

func (c *club) AppendBinary(b []byte) ([]byte, error) {
	text, err := json.Marshal(c)
	return append(b, text...), err
}

func (c *club) UnmarshalBinary(b []byte) error { return json.Unmarshal(b, c) }

// A clubMatch is a match of that game, which a backend has made.
type clubMatch struct {
	*sim.Match
	t    *testing.T
	made api.Match
}

func newClub(t *testing.T, r api.Create) clubMatch {
	t.Helper()
	c, err := sim.NewCluster(sim.ClusterConfig{Seed: 1, Games: protocol.Games{clubGame}, Nodes: 3})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		c.Close()
		if t.Failed() {
			t.Log("the history:\n", c.Log())
		}
	})
	r.ID, r.Game = "m", clubGame.Name
	made := false
	m := clubMatch{Match: c.Create(r, func(*sim.Match) { made = true }), t: t}
	m.await("the match", func() bool { return made })
	m.made = m.get()
	return m
}

// eachKind runs a test under every scheme and replication, and with many zones. Players begin in the zone given.
func eachKind(t *testing.T, test func(t *testing.T, s api.Settings)) {
	eachMode(t, true, func(t *testing.T, c sim.Config) {
		test(t, api.Settings{Scheme: api.Scheme{Mode: string(c.Zone.Mode), Replication: map[bool]string{true: "state", false: "inputs"}[c.StateReplication]}})
	})
	t.Run("zones", func(t *testing.T) {
		test(t, api.Settings{Zones: []api.Zone{{Name: "hall", Entrance: new(true)}, {Name: "yard", Scheme: api.Scheme{Mode: string(zones.Lockstep)}}}})
	})
}

func (m clubMatch) await(what string, holds func() bool) {
	m.t.Helper()
	if !m.RunUntil(3*time.Minute, holds) {
		m.t.Fatalf("waited in vain for %s: %v", what, m.Err())
	}
}

func ask[Request, Reply any](m clubMatch, handler func(*core.Core) func(context.Context, string, Request) (Reply, error), r Request) (reply Reply, err error) {
	m.t.Helper()
	done := false
	sim.Call(m.Cluster, func(ctx context.Context, node *core.Core) (Reply, error) { return handler(node)(ctx, "", r) },
		func(got Reply, failure error) { reply, err, done = got, failure, true })
	m.await("an answer", func() bool { return done })
	return reply, err
}

type handler[Request, Reply any] = func(context.Context, string, Request) (Reply, error)

func (m clubMatch) get() api.Match {
	m.t.Helper()
	reply, err := ask(m, func(c *core.Core) handler[api.Ref, api.Match] { return c.Matches.Get }, api.Ref{ID: "m"})
	if err != nil {
		m.t.Fatal(err)
	}
	return reply
}

func (m clubMatch) open() []api.Match {
	page, _ := ask(m, func(c *core.Core) handler[api.List, api.Page] { return c.Matches.List }, api.List{Open: true})
	return page.Matches
}

func (m clubMatch) seat(player, data string) error {
	_, err := ask(m, func(c *core.Core) handler[api.Join, api.Seat] { return c.Seats.Join }, api.Join{ID: "m", Player: player, Data: []byte(data)})
	return err
}

func (m clubMatch) kick(r api.Kick) error {
	r.ID = "m"
	_, err := ask(m, func(c *core.Core) handler[api.Kick, api.Match] { return c.Matches.Kick }, r)
	return err
}

func (m clubMatch) rematch(nonce string) (api.Match, error) {
	return ask(m, func(c *core.Core) handler[api.Ref, api.Match] { return c.Matches.Rematch }, api.Ref{ID: "m", Nonce: nonce})
}

// enter connects a player, and waits for its Welcome.
func (m clubMatch) enter(p sim.Player) *sim.Client {
	m.t.Helper()
	p.Link, p.Node = parse(m.t, usualLink), len(m.Clients)
	c := m.Join(p)
	m.await(p.Name+"'s welcome", func() bool { return c.Session.Info().Spec != nil })
	return c
}

// said returns the data of the published key events of a kind.
func (m clubMatch) said(kind string) (texts []string) {
	for _, e := range m.Published() {
		if e.Kind == kind {
			texts = append(texts, string(e.Data))
		}
	}
	return texts
}

func (m clubMatch) awaitSaid(kind string, want ...string) {
	m.t.Helper()
	m.await(fmt.Sprint(kind, want), func() bool { return len(m.said(kind)) >= len(want) })
	if got := slices.Sorted(slices.Values(m.said(kind))); !slices.Equal(got, want) {
		m.t.Fatalf("the events %q are %q, and not %q", kind, got, want)
	}
}

func (m clubMatch) refused(err error, code, text string) {
	m.t.Helper()
	if api.Code(err) != code || !strings.Contains(err.Error(), text) {
		m.t.Errorf("got %v, and not %s with %q", err, code, text)
	}
}

// failOver kills the node of the main zone, and waits for the next owner.
func (m clubMatch) failOver() {
	epoch := m.Frame().Epoch
	m.Crash(2 * time.Second)
	m.await("a takeover", func() bool { return m.Frame().Epoch > epoch && m.Whole() })
}
