package shooter_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/examples/shooter/rules"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/replay"
)

// A match is the players of both teams, and a spectator.
type match struct {
	*rig
	id         string
	blue, red  []*player
	spectator  *player
	firstNonce string
}

func TestFromTheQueueToAStoredResult(t *testing.T) {
	m := fillAMatch(newRig(t))
	m.keepsSecrets()
	m.letsABotTakeOver()
	m.backfills()
	m.storesAResultThroughTheLossOfANode()
	m.playsARematch()
	m.storesNothingTwice()
}

func (m *match) all() []*player { return slices.Concat(m.blue, m.red, []*player{m.spectator}) }

func (m *match) get() api.Match { return nodetest.Insist(m.T, m.Get, m.id) }

// fillAMatch queues one player with a bad hero, and six with good ones. The backend is killed while they wait.
func fillAMatch(r *rig) *match {
	wizard := r.queue("t-wizard", "wizard", "wizard")
	var replies []func() (int, []byte)
	for i := range 6 {
		replies = append(replies, r.queue(fmt.Sprint("t", i), fmt.Sprint("p", i), []string{"scout", "soldier", "tank"}[i%3]))
		switch i {
		case 3:
			r.await("a waiting ticket", func() bool {
				_, err := r.Ticket(r.Context(), "t3")
				return err == nil
			})
			r.killBackend()
			r.startBackend()
		case 4:
			if status, body := wizard(); status != http.StatusBadRequest || !strings.Contains(string(body), `there is no hero "wizard"`) {
				r.Fatalf("a bad hero gets %d %s", status, body)
			}
		}
	}
	m := &match{rig: r, id: r.seat(replies[0]()).Match}
	described := m.get()
	m.firstNonce = described.Nonce
	for i, reply := range replies {
		p := r.connect(fmt.Sprint("p", i), r.seat(reply()))
		if slices.ContainsFunc(described.Players, func(o api.Player) bool { return o.Player == p.name && o.Team == "1" }) {
			m.blue = append(m.blue, p)
		} else {
			m.red = append(m.red, p)
		}
	}
	if len(m.blue) != 3 {
		r.Fatalf("the players are %+v", described.Players)
	}
	m.spectator = r.connect("spectator", nodetest.Insist(r.T, r.Watch, api.Watch{ID: m.id}))
	m.awaitEverybody()
	for i := range 6 {
		if d, _ := m.spectator.sees(fmt.Sprint("p", i)); d.State.Fields[rules.Hero] != int32(i%3) {
			r.Errorf("p%d plays as %+v", i, d)
		}
	}
	if g := m.spectator.Globals(); g.Fields != game.NumbersOf(0, 0, 3000) {
		r.Errorf("the score and the timer are %v", g.Fields)
	}
	return m
}

func (m *match) awaitEverybody() {
	m.await("all to see six players", func() bool {
		return !slices.ContainsFunc(m.all(), func(p *player) bool { return len(p.View(nil)) != 6 })
	})
}

// keepsSecrets has a player walk through a bush, up to the wall behind it, and back in.
func (m *match) keepsSecrets() {
	i := slices.IndexFunc(m.blue, func(p *player) bool { return p.Info().Seat >= 1 && p.Info().Seat <= 4 }) // those face the wall
	hider, mate := m.blue[i], m.blue[(i+1)%3]
	outsiders := append(slices.Clone(m.red), m.spectator)
	level := rules.ParseLevel(m.spectator.Setup().Level)
	// while checks every view for as long as it waits.
	while := func(what string, holds func() bool) {
		m.Helper()
		m.await(what, func() bool {
			for _, p := range m.all() {
				for _, d := range p.View(nil) {
					if own := d.Extras.Text == p.name; own != (d.Extras.Private.At(0) > 0) {
						m.Fatalf("%s has the ammunition %v for %s", p.name, d.Extras.Private, d.Extras.Text)
					}
					if tile := level.At(d.State.Pos); tile == rules.Wall || tile == rules.Bush && slices.Contains(outsiders, p) {
						m.Fatalf("%s sees %s on %c, at %v", p.name, d.Extras.Text, tile, d.State.Pos)
					}
				}
			}
			return holds()
		})
	}
	walk := func(way game.Vec) {
		_, err := hider.Input(rules.Controls(way, 0, false))
		m.must(err)
	}
	walk(game.Vec{X: 127})
	while("the hider to reach the wall", func() bool {
		d, _ := m.spectator.sees(hider.name)
		return d.State.Pos.X > 4*rules.Tile+rules.Tile/4
	})
	// It steers by its prediction, which is exact, so a slow machine only makes it go to and fro.
	while("the hider to vanish for outsiders alone", func() bool {
		me, _ := hider.sees(hider.name)
		switch x := me.State.Pos.X; {
		case x > 3*rules.Tile+rules.Tile/2:
			walk(game.Vec{X: -127})
		case x < 2*rules.Tile+rules.Tile/2:
			walk(game.Vec{X: 127})
		default:
			walk(game.Vec{})
		}
		d, seen := mate.sees(hider.name)
		return seen && level.At(d.State.Pos) == rules.Bush && !slices.ContainsFunc(outsiders, func(p *player) bool {
			_, seen := p.sees(hider.name)
			return seen
		})
	})
	walk(game.Vec{})

	for _, p := range []*player{hider, m.red[0]} {
		m.await("a message to be taken", func() bool {
			_, err := p.KeyCommand([]byte("from " + p.name))
			return err == nil
		})
	}
	while("both teams' chat", func() bool {
		return !slices.ContainsFunc(slices.Concat(m.blue, m.red), func(p *player) bool { return len(p.got("chat")) == 0 })
	})
}

func (m *match) letsABotTakeOver() {
	lost := m.red[2]
	before, _ := m.red[0].sees(lost.name)
	lost.Close()
	m.await("a bot to walk", func() bool {
		d, _ := m.red[0].sees(lost.name)
		return d.State.Fields[rules.Bot] == 1 && d.State.Pos != before.State.Pos
	})
	m.red[2] = m.connect(lost.name, m.seat(m.queue("t-again", lost.name, "tank")()))
	m.await("the player to be back in its seat", func() bool {
		d, seen := m.red[0].sees(lost.name)
		return seen && d.State.Fields[rules.Bot] == 0 && d.State.AvatarOf(m.red[2].Info().Seat)
	})
}

func (m *match) backfills() {
	m.must(m.red[1].Leave(m.Context()))
	seat := m.seat(m.queue("t-late", "late", "scout")())
	if seat.Match != m.id {
		m.Fatalf("a late player gets the match %s", seat.Match)
	}
	m.red[1] = m.connect("late", seat)
	m.await("the late player to join the short team", func() bool {
		d, _ := m.red[0].sees("late")
		return d.State.Fields[rules.Team] == 1
	})
}

// The match ends while the backend is down, and its node has been lost.
func (m *match) storesAResultThroughTheLossOfANode() {
	m.killBackend()
	owner := m.get().Node
	for _, n := range m.Nodes {
		if n.Name() == owner {
			m.must(n.Close())
		}
	}
	m.await("all to find the match again", func() bool {
		return !slices.ContainsFunc(m.all(), func(p *player) bool { return p.Info().Epoch < 2 })
	})
	nodetest.Insist(m.T, m.End, m.id)
	m.startBackend()
	m.checkStored(m.firstNonce, 1)
	m.await("the spectator to get the result", func() bool { return len(m.spectator.got("result")) > 0 })

	// Key events come in order, so whatever was sent before the result has arrived.
	said := m.blue[0].got("chat")
	for _, p := range m.all() {
		heard, blue := p.got("chat"), slices.Contains(m.blue, p)
		if blue && (len(said) != 1 || !slices.Equal(heard, said)) || !blue && slices.Contains(heard, said[0]) || p == m.spectator && len(heard) > 0 {
			m.Errorf("%s has heard %q, and blue %q", p.name, heard, said)
		}
	}
}

// checkStored waits for a match's files, and compares them with what the players were told.
func (m *match) checkStored(nonce string, round int) {
	path := filepath.Join(m.results, m.id+"-"+nonce)
	m.await("the replay", func() bool {
		_, err := os.Stat(path + ".replay")
		return err == nil
	})
	stored, err := os.ReadFile(path + ".json")
	m.must(err)
	var result rules.Result
	if err := json.Unmarshal(stored, &result); err != nil || len(result.Players) != 6 {
		m.Errorf("the result is %s: %v", stored, err)
	}
	for _, p := range slices.Concat(m.blue, m.red) {
		m.await(p.name+" to get the result", func() bool { return len(p.got("result")) >= round })
		if told := p.got("result"); len(told) != round || told[round-1] != string(stored) {
			m.Errorf("%s was told %q, and %s is stored", p.name, told, stored)
		}
	}
	file, err := replay.Open(path + ".replay")
	m.must(err)
	defer file.Close()
	verdict, err := file.Verify(m.Context(), replay.Check{Games: []game.Game{rules.Game}})
	if err != nil || !verdict.Verified || verdict.Reason != "backend" {
		m.Errorf("the replay gives %+v, %v", verdict, err)
	}
}

func (m *match) playsARematch() {
	for range 2 { // two players ask
		if status, body := m.post("rematch?match=" + m.id); status != http.StatusOK {
			m.Fatalf("a rematch gets %d %s", status, body)
		}
	}
	m.spectator = m.connect("spectator", nodetest.Insist(m.T, m.Watch, api.Watch{ID: m.id}))
	m.await("the rematch", func() bool {
		return !slices.ContainsFunc(slices.Concat(m.blue, m.red), func(p *player) bool { return !p.inRematch() })
	})
	m.awaitEverybody()
	if status, body := m.post("end?match=" + m.id); status != http.StatusOK {
		m.Fatalf("the end gets %d %s", status, body)
	}
	m.checkStored(m.get().Nonce, 2)
}

// storesNothingTwice has both results delivered again, as if the backend had been killed before it acknowledged them.
func (m *match) storesNothingTwice() {
	js, err := jetstream.New(m.Conn)
	m.must(err)
	m.killBackend()
	m.must(js.DeleteConsumer(m.Context(), "TICKMESH_EVENTS", "shooter-results"))
	m.startBackend()
	m.await("both results to be handled again", func() bool {
		consumer, err := js.Consumer(m.Context(), "TICKMESH_EVENTS", "shooter-results")
		return err == nil && consumer.CachedInfo().Delivered.Consumer >= 2 && consumer.CachedInfo().NumAckPending == 0
	})
	stores := 0
	for _, b := range m.backends {
		stores += strings.Count(b.Stderr(), "stored the result")
	}
	if files, _ := filepath.Glob(filepath.Join(m.results, m.id+"*")); stores != 2 || len(files) != 4 {
		m.Errorf("results were stored %d times, in %q", stores, files)
	}
}
