package compat

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/crypto/chacha20poly1305"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
	"github.com/tickmesh/tickmesh/internal/transport/netcode"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

func opensCaptures(t *testing.T, folder string, made manifest) {
	paths := must(filepath.Glob(filepath.Join(folder, "*.capture")))
	if len(paths) == 0 {
		t.Fatal("there is no capture")
	}
	s := openSite(t, t.TempDir())
	for _, path := range paths {
		var c capture
		check(t, json.Unmarshal(must(os.ReadFile(path)), &c))
		id := strings.TrimSuffix(filepath.Base(path), ".capture")
		t.Log(id)
		hello, session := c.readUplink(t)
		c.redeemToken(t, id)
		c.playToClient(t, session)
		s.greet(made.Matches[slices.IndexFunc(made.Matches, func(m sample) bool { return m.Request.ID == id })].Request, hello)
	}
}

// decrypt follows the netcode standard, and not package netcode, for a token that lists one IPv4 address.
// It returns nil for a packet that is no payload.
func (c capture) decrypt(t *testing.T, packet []byte, up bool) []byte {
	const header, toServer, payload = 13 + 8, 13 + 8 + 8 + 8 + 24 + 1024 + 4 + 4 + 7, 5
	if len(packet) == 0 || packet[0] == 0 {
		return nil
	}
	key := c.Token[toServer+32:][:32]
	if up {
		key = c.Token[toServer:][:32]
	}
	nonce, body := make([]byte, 12), 1+packet[0]>>4
	copy(nonce[4:], packet[1:body])
	plain, err := must(chacha20poly1305.New(key)).Open(nil, nonce, packet[body:], append(slices.Clone(c.Token[:header]), packet[0]))
	if check(t, err); packet[0]&0xf != payload {
		return nil
	}
	return plain
}

// readUplink decodes every payload, and demands that the player's say what it did. It returns the first.
func (c capture) readUplink(t *testing.T) (hello []byte, session uint64) {
	var did, said []moment
	for _, m := range c.Moments {
		if m.Input != nil || m.Command != nil {
			did = append(did, m)
		}
		check(t, new(pb.Down).UnmarshalVT(c.decrypt(t, m.Down, false)))
		payload, up := c.decrypt(t, m.Up, true), new(pb.Up)
		if check(t, up.UnmarshalVT(payload)); hello == nil && up.Hello != nil {
			hello, session = payload, up.Hello.Session
		}
		actions, err := protocol.ParseActions(nil, protocol.Micros(up.Through), up.Actions)
		check(t, err)
		for _, a := range actions {
			if a.Kind == zones.Command {
				said = append(said, moment{Command: a.Data})
			} else {
				said = append(said, moment{Input: &game.Controls{Buttons: a.Buttons, Data: a.Data}})
			}
		}
	}
	for _, d := range did {
		if !slices.ContainsFunc(said, func(s moment) bool {
			return bytes.Equal(s.Command, d.Command) && (d.Input == nil || s.Input != nil && s.Input.Buttons == d.Input.Buttons && bytes.Equal(s.Input.Data, d.Input.Data))
		}) {
			t.Errorf("no payload has the action of %v", d.At)
		}
	}
	if len(did) == 0 || hello == nil {
		t.Fatal("the capture has no action, or no Hello")
	}
	return hello, session
}

// redeemToken gives the release's token and connection request to this version's server, in their own time.
func (c capture) redeemToken(t *testing.T, id string) {
	token, challenged := must(netcode.ParseToken(c.Token)), false
	server := func() *netcode.Server {
		return must(netcode.NewServer(netcode.ServerConfig{Key: must(secret.Parse([]byte(sampleSecret))).TokenKey(), ProtocolID: protocol.ID,
			Addr: token.Servers[0], MaxClients: 1, Rand: rand.Reader, Send: func(_ netip.Addr, _ netip.AddrPort, packet []byte) { challenged = packet[0]&0xf == 2 }}))
	}
	if e := server().Receive(0, token.Created, token.Servers[0], netip.Addr{}, slices.Clone(c.Moments[0].Up)); !challenged {
		t.Errorf("the connection request gets no challenge: %v", e.Reason)
	}
	data, why, _ := server().Redeem(token.Created, slices.Clone(c.Token))
	if pass, err := protocol.ParsePass(data); err != nil || pass.Match != id {
		t.Errorf("the token is read as %+v: %v, %v", pass, why, err)
	}
}

type nowhere struct{}

func (nowhere) Send(netip.AddrPort, []byte) {}
func (nowhere) Close()                      {}

// playToClient has this version's client do as the player did, and get the release's packets.
func (c capture) playToClient(t *testing.T, id uint64) {
	var got heard
	var line *connection.Line
	token, session := must(netcode.ParseToken(c.Token)), player.NewSession(games, id, got.hooks())
	machine, err := connection.NewMachine(0, token.Created, c.Token, session, func(l *connection.Line) (connection.Socket, error) {
		if line == nil {
			line = l
		}
		return nowhere{}, nil
	})
	check(t, err)
	for _, m := range c.Moments {
		if check(t, m.act(session, m.At)); m.Down != nil {
			machine.Receive(m.At, line, token.Servers[0], slices.Clone(m.Down))
		}
		machine.Step(m.At)
	}
	stats := session.Stats
	if !slices.Equal(got.Events, c.Heard.Events) || got.Final != c.Heard.Final || got.Final == 0 {
		t.Errorf("the client is told %+v, and the release's was told %+v", got, c.Heard)
	}
	if session.Refusal().GetReason() != protocol.Ended || stats.Desyncs+stats.Duplicates > 0 || stats.HashesChecked == 0 || stats.HashesChecked < c.Heard.Hashes/2 {
		t.Errorf("the client ends with %v and %+v, and the release's checked %d hashes", session.Refusal(), stats, c.Heard.Hashes)
	}
}

// greet sends the release's Hello to this version's node, which must answer with a Welcome.
func (s *site) greet(request api.Create, hello []byte) {
	nodetest.Insist(s.t, s.Create, request)
	seat := nodetest.Insist(s.t, s.Join, api.Join{ID: request.ID, Player: "ada"})
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	socket, _, err := websocket.Dial(ctx, seat.WebSocket[0], nil)
	check(s.t, err)
	defer func() { _ = socket.CloseNow() }()
	check(s.t, socket.Write(ctx, websocket.MessageBinary, seat.Token))
	go func() {
		for socket.Write(ctx, websocket.MessageBinary, hello) == nil {
			time.Sleep(50 * time.Millisecond)
		}
	}()
	var stream protocol.StreamReceiver
	for {
		_, payload, err := socket.Read(ctx)
		check(s.t, err)
		var down pb.Down
		check(s.t, down.UnmarshalVT(payload))
		stream.Add(down.Offset, down.Data)
		for message, ok, _ := stream.Next(); ok; message, ok, _ = stream.Next() {
			var update pb.Update
			if check(s.t, update.UnmarshalVT(message)); update.Notice.GetWelcome() != nil {
				return
			} else if refusal := update.Notice.GetRefusal(); refusal != nil {
				s.t.Fatalf("the Hello is refused: %v", refusal)
			}
		}
	}
}
