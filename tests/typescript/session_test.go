package typescript

import (
	"encoding/json"
	"flag"
	"math"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/bots"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

var record = flag.Bool("record", false, "record the sessions of web/test/vectors anew, on real nodes")

// A call is one call of a session, and what the Go client makes of it. The calls are recorded once, so
// that the vectors go stale when the client changes, and not when a node does.
type call struct {
	Op      string        `json:"op"`
	At      time.Duration `json:"at"`
	Link    int           `json:"link,omitempty"`
	Data    []byte        `json:"data,omitempty"`
	Buttons uint32        `json:"buttons,omitempty"`
	Result  result        `json:"result,omitzero"`
}

type result struct {
	Sent     [][]byte     `json:"sent,omitempty"`
	Number   int64        `json:"number,omitempty"` // when to flush next, or an action's id
	Events   [][]any      `json:"events,omitempty"`
	Outcomes [][]any      `json:"outcomes,omitempty"`
	View     [][4]float64 `json:"view,omitempty"`
	Counts   []uint64     `json:"counts,omitempty"` // hashes checked, and corrections of the avatar and of others
	Refusal  string       `json:"refusal,omitempty"`
}

type replayer struct {
	session *player.Session
	links   []*player.GatewayConn
	result  result
}

func newReplayer() *replayer {
	// This is not how arena moves, so there is much to correct.
	g := game.Game{Name: arena.Game.Name, Version: arena.Game.Version, Move: func(e *game.Entity, c game.Controls, _ time.Duration) {
		e.Pos.X += int32(c.Buttons) * 7
		for _, b := range c.Data {
			e.Pos.Y, e.Angle = e.Pos.Y+int32(b), e.Angle+game.Angle(b)*9
		}
	}}
	p := new(replayer)
	p.session = player.NewSession(protocol.Games{g}, 77, player.Hooks{
		Event: func(e *pb.Event) { p.result.Events = append(p.result.Events, []any{e.Seq, e.Tick, e.Kind, e.Seat}) },
		Action: func(_ time.Duration, a player.Progress) {
			fate := map[player.Stage][]any{player.Final: {"final", a.Tick}, player.Dropped: {"dropped", a.Reason.String()}, player.Unknown: {"unknown"}}[a.Stage]
			for i := 0; i < a.Count && fate != nil; i++ {
				p.result.Outcomes = append(p.result.Outcomes, append([]any{a.ID + uint64(i)}, fate...))
			}
		},
	})
	return p
}

func (p *replayer) do(t *testing.T, c call) call {
	s := p.session
	p.result = result{}
	var id uint64
	var err error
	switch c.Op {
	case "open":
		p.links = append(p.links, s.Open(c.At, func(b []byte) { p.result.Sent = append(p.result.Sent, slices.Clone(b)) }))
	case "receive":
		err = s.Receive(c.At, p.links[c.Link], c.Data)
	case "flush":
		id = uint64(s.Flush(c.At, p.links[c.Link]))
	case "input":
		id, err = s.Input(c.At, game.Controls{Buttons: c.Buttons, Data: c.Data})
	case "command":
		id, err = s.Command(c.At, c.Data, c.Buttons != 0)
	case "leave":
		s.Leave()
	case "view":
		round := func(v float64) float64 { return math.Round(v*1000) / 1000 }
		for _, e := range s.View(c.At) {
			p.result.View = append(p.result.View, [4]float64{float64(e.State.ID), round(e.Pos.X), round(e.Pos.Y), round(e.Angle)})
		}
		_, stats := s.ViewStats()
		p.result.Counts = []uint64{uint64(s.Stats.HashesChecked), stats.Own.Count, stats.Others.Count}
	}
	check(t, err)
	c.Result = p.result
	c.Result.Number, c.Result.Refusal = int64(id), s.Refusal().GetReason()
	return c
}

func TestSessionVectors(t *testing.T) {
	for name, settings := range map[string]api.Settings{
		"timewarp": {Scheme: api.Scheme{Mode: "timewarp"}},
		"failover": {Scheme: api.Scheme{Mode: "trailing"}},
		"bucket":   {Scheme: api.Scheme{Mode: "bucket", Playout: "40ms", Late: "drop"}},
	} {
		t.Run(name, func(t *testing.T) {
			name = "session-" + name
			if *record {
				golden(t, name, recordSession(t, settings, name == "session-failover"))
			}
			f, err := os.Open(vectorFile(name))
			check(t, err)
			defer f.Close()
			var calls []call
			for p, in := newReplayer(), json.NewDecoder(f); in.More(); {
				var c call
				check(t, in.Decode(&c))
				calls = append(calls, p.do(t, c))
			}
			golden(t, name, calls)
		})
	}
}

// recordSession plays beside a bot on a poor link, and leaves. On the way it changes gateways, and its zone's
// node is drained. Or else that node is killed, and the player connects to another after a silence.
func recordSession(t *testing.T, settings api.Settings, kill bool) (calls []call) {
	ctx, c := t.Context(), nodetest.Start(t, 3, node.Config{}, arena.Game)
	settings.Game, settings.Replication, settings.MinPlayers = arena.Game.Name, "state", new(2)
	match, err := c.Create(ctx, api.Create{Settings: settings})
	check(t, err)
	bot := bots.Options{NATS: c.Conn, Match: match.ID, Players: 1}
	go func() { _, _ = bots.Run(ctx, bot, nil) }() // the test's end cuts it off

	p, r, start := newReplayer(), game.Rand(6), time.Now()
	do := func(c call) result {
		c.At = time.Since(start)
		calls = append(calls, p.do(t, c))
		return p.result
	}
	downs := make(chan call, 1024)
	var sockets []*websocket.Conn
	open := func(via string) {
		seat := nodetest.Insist(t, c.Join, api.Join{ID: match.ID, Player: "ann", Via: via})
		socket, _, err := websocket.Dial(ctx, seat.WebSocket[0], nil)
		check(t, err)
		t.Cleanup(func() { _ = socket.CloseNow() })
		check(t, socket.Write(ctx, websocket.MessageBinary, seat.Token))
		link := len(sockets)
		sockets = append(sockets, socket)
		do(call{Op: "open"})
		go func() {
			for _, data, err := socket.Read(ctx); err == nil; _, data, err = socket.Read(ctx) {
				down := call{Op: "receive", Link: link, Data: data}
				time.AfterFunc(time.Duration(20+len(data)%20)*time.Millisecond, func() { downs <- down })
			}
		}()
	}
	open(match.Node)
	own := slices.IndexFunc(c.Nodes, func(n *node.Node) bool { return n.Name() == match.Node })
	other := c.Nodes[(own+1)%len(c.Nodes)]
	c.Conn = testkit.DialNATS(t, other.NATSURL())
	for n, frames := 0, time.Tick(23*time.Millisecond); p.session.Refusal() == nil; {
		select {
		case down := <-downs:
			if r.IntN(12) > 0 {
				do(down)
			}
			continue
		case <-frames:
		}
		n++
		switch {
		case n > 400:
			t.Fatalf("the player could not leave: %+v", p.session.Info())
		case n == 60 && kill:
			check(t, c.Nodes[own].Close())
		case n == 60 || n == 80 && kill:
			open(other.Name())
		case n == 100 && p.session.Info().Epoch < 2:
			n--
		case n == 80:
			_, err := c.Drain(ctx, match.Node)
			check(t, err)
		case n == 130:
			do(call{Op: "leave"})
		case n < 130 && n%16 == 0:
			do(call{Op: "command", Data: noise(&r, 2, 700), Buttons: uint32(r.IntN(2))})
		case n < 130:
			for range r.IntN(4) - 1 {
				do(call{Op: "input", Buttons: uint32(r.IntN(4) / 3), Data: []byte{byte(r.IntN(50)), 0, byte(r.IntN(3))}})
			}
		}
		if n%2 == 0 {
			do(call{Op: "view"})
		}
		for link, socket := range sockets {
			if link < len(sockets)-1 && p.session.Active() != p.links[link] {
				continue
			}
			for _, up := range do(call{Op: "flush", Link: link}).Sent {
				if r.IntN(12) > 0 {
					time.AfterFunc(25*time.Millisecond, func() { _ = socket.Write(ctx, websocket.MessageBinary, up) })
				}
			}
		}
	}
	if epoch := p.session.Info().Epoch; epoch < 2 {
		t.Fatalf("the recording ends in epoch %d, before the zone has moved", epoch)
	}
	return calls
}
