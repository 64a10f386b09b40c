package compat

import (
	"archive/zip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/replay"
)

var games = []game.Game{arena.Game, plaza.Game, relay.Game}

// sampleSecret guards nothing but the samples, on loopback.
const sampleSecret = "the-secret-of-the-samples-which-anybody-may-know"

// samples are the matches that a release leaves behind. Their ids say what they are.
var samples = []struct {
	api.Create
	captured bool // its last player's packets are kept
	running  bool // its node dies under it
}{
	{Create: api.Create{ID: "arena-timewarp", Settings: api.Settings{Game: "arena", Scheme: api.Scheme{Mode: "timewarp", Replication: "inputs"}}}, captured: true},
	{Create: api.Create{ID: "arena-bucket-state", Settings: api.Settings{Game: "arena", Scheme: api.Scheme{Mode: "bucket", Replication: "state"}}}, captured: true},
	{Create: api.Create{ID: "arena-trailing", Settings: api.Settings{Game: "arena", Scheme: api.Scheme{Mode: "trailing", Replication: "inputs"}}}},
	{Create: api.Create{ID: "relay-lockstep", Settings: api.Settings{Game: "relay", Scheme: api.Scheme{Mode: "lockstep"}}}, captured: true},
	{Create: api.Create{ID: "relay-running", Settings: api.Settings{Game: "relay", Scheme: api.Scheme{Mode: "timewarp"}, IdleTimeout: "24h"}}, running: true},
	{Create: api.Create{ID: "plaza", Settings: api.Settings{Game: "plaza", Options: town}}, captured: true},
	{Create: api.Create{ID: "plaza-running", Settings: api.Settings{Game: "plaza", Options: town, IdleTimeout: "24h"}}, running: true},
}

// town has zones so small that its players keep crossing between them.
var town = []byte(`{"grid":2,"metres":2,"trail":true}`)

// A manifest is what the version that made the samples saw in them.
type manifest struct {
	BackendPassword, AdminToken string
	Matches                     []sample
}

type sample struct {
	Request   api.Create
	Running   bool
	CommandAt uint32                   // the tick of the backend's command
	Replays   map[string]replay.Result // by protocol.ZoneKey
	Events    []api.Event
}

var backendCommand = api.Command{Key: "the backend's", Data: []byte("hello")}

// A site is a lone node, with a backend.
type site struct {
	api.Client
	t    *testing.T
	node *node.Node
}

func openSite(t *testing.T, data string) *site {
	// The streams keep their limits, and NATS discards what is too old for them as it starts.
	n, err := node.Start(t.Context(), node.Config{Name: "sample", Data: data, SecretFile: clitest.File(t, "secret", sampleSecret),
		Retention: 200 * 365 * 24 * time.Hour, MaxStore: 64 << 20,
		Log: testkit.Logger(t, slog.LevelWarn)}, games)
	check(t, err)
	t.Cleanup(func() { _ = n.Close() })
	conn := testkit.DialNATS(t, n.NATSURL(), nats.Nkey(must(secret.Parse([]byte(sampleSecret))).NodeKey()), nats.NoReconnect())
	return &site{api.Client{Conn: conn}, t, n}
}

func (s *site) command(id, key string) uint32 {
	return nodetest.Insist(s.t, s.Command, api.Command{ID: id, Key: key, Data: backendCommand.Data}).Tick
}

func (s *site) events(id string) (events []api.Event) {
	ctx, cancel := context.WithTimeout(s.t.Context(), testkit.Patience) // without one, a request has 5 s
	defer cancel()
	stream := must(must(jetstream.New(s.Conn)).Stream(ctx, schema.EventStream))
	for next := uint64(1); ; {
		m, err := stream.GetMsg(ctx, next, jetstream.WithGetMsgSubject(api.EventSubject(id, "*")))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return events // a caller compares them, or waits for more
		}
		check(s.t, err)
		var e api.Event
		check(s.t, json.Unmarshal(m.Data, &e))
		events, next = append(events, e), m.Sequence+1
	}
}

// record plays the samples, and leaves their replay files, captures and data folder in a folder.
func record(t *testing.T, folder string, length time.Duration) manifest {
	data, keys := t.TempDir(), must(secret.Parse([]byte(sampleSecret)))
	s := openSite(t, data)
	made := manifest{BackendPassword: keys.BackendPassword(), AdminToken: keys.AdminToken()}
	var players sync.WaitGroup
	taps := map[string]*tap{}
	for i, m := range samples {
		m.MinPlayers, m.Seed, m.MaxDefer = new(0), new(uint64(i)), "10s"
		created := nodetest.Insist(s.t, s.Create, m.Create)
		replays := map[string]replay.Result{m.ID: {}}
		for _, z := range nodetest.Insist(s.t, s.Get, created.ID).Zones {
			replays[protocol.ZoneKey(m.ID, z.Name)] = replay.Result{}
		}
		made.Matches = append(made.Matches, sample{Request: m.Create, Running: m.running, Replays: replays, CommandAt: s.command(m.ID, backendCommand.Key)})
		for j, name := range []string{"cy", "bob", "ada"} {
			p := s.connect(m.ID, name)
			taps[m.ID] = p
			players.Go(func() { p.play(rand.New(rand.NewPCG(uint64(i), uint64(j))), length) })
		}
	}
	players.Wait()
	for i, m := range samples {
		if s.command(m.ID, "after the players'"); !m.running {
			nodetest.Insist(s.t, s.End, m.ID)
		}
		clitest.Eventually(t, "the last key event of "+m.ID, func() bool {
			events := s.events(m.ID)
			made.Matches[i].Events = events
			return len(events) > 0 && (m.running || events[len(events)-1].Kind == "ended" && taps[m.ID].conn.Err() != nil)
		})
		for key := range made.Matches[i].Replays {
			made.Matches[i].Replays[key] = s.saveReplay(key, filepath.Join(folder, key+".replay"))
		}
		if m.captured {
			check(t, os.WriteFile(filepath.Join(folder, m.ID+".capture"), must(json.Marshal(taps[m.ID].result())), 0o600))
		}
	}
	check(t, s.node.Close())
	archive := must(os.Create(filepath.Join(folder, "data.zip")))
	w := zip.NewWriter(archive)
	check(t, w.AddFS(os.DirFS(data)))
	check(t, w.Close())
	check(t, archive.Close())
	return made
}

// A capture is one player's UDP packets as they crossed the wire, with what it did and was told.
type capture struct {
	Token   []byte
	Moments []moment
	Heard   heard
}

// A moment has one of a packet, an input and a command.
type moment struct {
	At       time.Duration
	Up, Down []byte         `json:",omitempty"`
	Input    *game.Controls `json:",omitempty"`
	Command  []byte         `json:",omitempty"`
}

type heard struct {
	Events []string // the key ones
	Final  uint64   // actions
	Hashes int
}

func (h *heard) hooks() player.Hooks {
	return player.Hooks{
		Event: func(e *pb.Event) {
			if e.Seq > 0 {
				h.Events = append(h.Events, fmt.Sprintf("%d %s in tick %d: %x", e.Seq, e.Kind, e.Tick, e.Data))
			}
		},
		Action: func(_ time.Duration, p player.Progress) {
			if p.Stage == player.Final {
				h.Final += uint64(p.Count)
			}
		},
	}
}

// A tap is a player that makes a capture. The connection's lock guards Heard.
type tap struct {
	net.PacketConn
	conn  *connection.Conn
	began time.Time
	mu    sync.Mutex
	capture
}

func (s *site) connect(id, name string) *tap {
	p := &tap{PacketConn: must(net.ListenPacket("udp", "127.0.0.1:0")), began: time.Now()}
	p.Token = nodetest.Insist(s.t, s.Join, api.Join{ID: id, Player: name}).Token
	listen := func() (net.PacketConn, error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if len(p.Moments) > 0 {
			return nil, errors.New("a capture has one connection")
		}
		return p, nil
	}
	var err error
	p.conn, err = connection.Dial(s.t.Context(), p.Token, connection.Config{Games: games, Hooks: p.Heard.hooks(), Listen: listen})
	check(s.t, err)
	s.t.Cleanup(p.conn.Close)
	return p
}

func (p *tap) note(m moment) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m.At = time.Since(p.began)
	p.Moments = append(p.Moments, m)
}

func (p *tap) WriteTo(packet []byte, to net.Addr) (int, error) {
	p.note(moment{Up: slices.Clone(packet)})
	return p.PacketConn.WriteTo(packet, to)
}

func (p *tap) ReadFrom(buffer []byte) (int, net.Addr, error) {
	n, from, err := p.PacketConn.ReadFrom(buffer)
	if err == nil {
		p.note(moment{Down: slices.Clone(buffer[:n])})
	}
	return n, from, err
}

func (p *tap) play(random *rand.Rand, length time.Duration) {
	const every = 100 * time.Millisecond
	for n := range int(length / every) {
		time.Sleep(every)
		m := moment{Input: &game.Controls{Buttons: random.Uint32N(2), Data: []byte{byte(random.Uint32()), byte(random.Uint32()), byte(random.Uint32())}}}
		if n%5 == 0 {
			m = moment{Command: fmt.Append(nil, "command ", n)}
		}
		p.conn.Do(func(machine *connection.Machine, now time.Duration) {
			if m.act(machine.Session, now) == nil {
				p.note(m)
			}
		})
	}
	for pending := 1; pending > 0 && p.conn.Err() == nil; time.Sleep(every) {
		p.conn.Do(func(m *connection.Machine, _ time.Duration) { pending = m.Session.Info().Pending })
	}
}

func (m moment) act(s *player.Session, now time.Duration) (err error) {
	if m.Input != nil {
		_, err = s.Input(now, *m.Input)
	} else if m.Command != nil {
		_, err = s.Command(now, m.Command, true)
	}
	return err
}

func (p *tap) result() (c capture) {
	p.conn.Do(func(m *connection.Machine, _ time.Duration) {
		p.mu.Lock()
		defer p.mu.Unlock()
		c = p.capture
		c.Heard.Hashes = m.Session.Stats.HashesChecked
	})
	return c
}
