// Package tests checks real nodes from outside: through NATS, UDP, HTTP and OTLP.
package tests

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nats.go/micro"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

// TestMain fails if any node that these tests have closed has left a goroutine behind.
func TestMain(m *testing.M) {
	os.Unsetenv("OTEL_EXPORTER_OTLP_ENDPOINT")
	os.Unsetenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
	// The tests mostly wait, so more of them fit side by side than there are cores. With many more, their nodes would
	// count each other's CPU, since they share the process, and be full.
	_ = flag.Set("test.parallel", strconv.Itoa(max(runtime.GOMAXPROCS(0), 4)))
	testkit.MainWithoutLeaks(m)
}

var games = []game.Game{arena.Game, relay.Game}

// quick is the settings of a match that starts at once, makes ticks final soon, and drops nothing on
// a busy machine.
const quick = `"min_players": 0, "window": "40ms", "max_defer": "10s"`

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A rig is a backend of a cluster.
type rig struct {
	*testing.T
	ctx   context.Context
	conn  *nats.Conn
	nodes []*node.Node
}

func newRig(t *testing.T, conn *nats.Conn, nodes ...*node.Node) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	t.Cleanup(cancel)
	return &rig{t, ctx, conn, nodes}
}

func startCluster(t *testing.T, size int, config node.Config, more ...game.Game) *rig {
	c := nodetest.Start(t, size, config, append(more, games...)...)
	r := newRig(t, c.Conn, c.Nodes...)
	r.await("every node to be ready", func() bool {
		return strings.Count(string(r.request("cluster.status", "{}").Data), `"ready"`) == size
	})
	return r
}

// startNode is for a node that needs credentials, a log or a folder of its own.
func startNode(t *testing.T, config node.Config) *node.Node {
	t.Helper()
	config.Name = "n1"
	if config.Data == "" {
		config.Data = t.TempDir()
	}
	if config.Log == nil {
		config.Log = testkit.Logger(t, slog.LevelWarn)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	n, err := node.Start(ctx, config, games)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = n.Close() })
	return n
}

func dial(t *testing.T, url string, options ...nats.Option) *nats.Conn {
	t.Helper()
	return testkit.DialNATS(t, url, append(options, nats.NoReconnect())...)
}

func (r *rig) run(name string, test func(*rig)) {
	r.Run(name, func(t *testing.T) { test(newRig(t, r.conn, r.nodes...)) })
}

func (r *rig) await(what string, holds func() bool) {
	r.Helper()
	for ; !holds(); time.Sleep(10 * time.Millisecond) {
		if r.ctx.Err() != nil {
			r.Fatalf("gave up waiting for %s", what)
		}
	}
}

func codeOf(reply *nats.Msg) string { return reply.Header.Get(micro.ErrorCodeHeader) }

// limitOf reads an error's limit by the names that the manual gives.
func limitOf(reply *nats.Msg) protocol.Limit {
	var body map[string]map[string]protocol.Limit
	_ = json.Unmarshal(reply.Data, &body) // any other reply names none
	return body["error"]["limit"]
}

// send makes one request. It is safe from any goroutine: a failure is a reply without JSON. Its code is
// "timeout" or "unavailable" if no node has answered, as api.Client has it, and otherwise "lost".
func (r *rig) send(name, body string, header nats.Header) *nats.Msg {
	if !strings.HasPrefix(name, "tickmesh.") {
		name = "tickmesh.api." + name
	}
	ctx, cancel := context.WithTimeout(r.ctx, 3*protocol.RequestTimeout)
	defer cancel()
	reply, err := r.conn.RequestMsgWithContext(ctx, &nats.Msg{Subject: name, Data: []byte(body), Header: header})
	code := "lost"
	switch {
	case err == nil:
		return reply
	case errors.Is(err, nats.ErrNoResponders):
		code = "unavailable"
	case ctx.Err() != nil && r.ctx.Err() == nil:
		code = api.Timeout
	}
	return &nats.Msg{Data: []byte(err.Error()), Header: nats.Header{micro.ErrorCodeHeader: {code}}}
}

// request repeats a request where the manual says to, as it may have to on a busy machine.
func (r *rig) request(name, format string, args ...any) *nats.Msg {
	var outage testkit.Outage
	for {
		reply := r.send(name, fmt.Sprintf(format, args...), nil)
		err := &api.Error{Code: codeOf(reply), Message: string(reply.Data), Limit: limitOf(reply)}
		if !nodetest.Passing(err) || !outage.Repeat(r, err.Error(), err.Code == protocol.Full) {
			return reply
		}
	}
}

func parse[T any](r *rig, reply *nats.Msg) (v T) {
	r.Helper()
	if err := json.Unmarshal(reply.Data, &v); err != nil || codeOf(reply) != "" {
		r.Fatalf("got %.300s", reply.Data)
	}
	return v
}

// refused checks a failure's code, in the body and in micro's headers, and a part of its message.
func (r *rig) refused(reply *nats.Msg, code, mention string) {
	r.Helper()
	var f api.Failure
	if err := json.Unmarshal(reply.Data, &f); err != nil || f.Error == nil || f.Error.Code != code || !strings.Contains(f.Error.Message, mention) {
		r.Errorf("got %.300s, want %s with %q", reply.Data, code, mention)
	} else if codeOf(reply) != code || reply.Header.Get(micro.ErrorHeader) == "" || len(reply.Header) != 2 {
		r.Errorf("%s has the headers %.300q", code, reply.Header)
	}
}

// full is refused for the code "full", and checks the limit too.
func (r *rig) full(reply *nats.Msg, limit protocol.Limit, mention string) {
	r.Helper()
	if r.refused(reply, "full", mention); limitOf(reply) != limit {
		r.Errorf("got %.300s, want the limit %s", reply.Data, limit)
	}
}

func (r *rig) create(id, game, settings string) api.Match {
	r.Helper()
	return parse[api.Match](r, r.request("match.create", `{"id": %q, "game": %q, %s}`, id, game, settings))
}

func (r *rig) get(id string) api.Match {
	r.Helper()
	return parse[api.Match](r, r.request("match.get", `{"id": %q}`, id))
}

func (r *rig) end(id string) api.Match {
	r.Helper()
	return parse[api.Match](r, r.request("match.end", `{"id": %q}`, id))
}

func (r *rig) join(id, player string) api.Seat {
	r.Helper()
	return parse[api.Seat](r, r.request("match.join", `{"id": %q, "player": %s}`, id, text(player)))
}

// joinVia asks until the gateway is the one named, which is passed over while it is taken for dead.
func (r *rig) joinVia(join api.Join) (seat api.Seat) {
	r.Helper()
	r.await("a seat via "+join.Via, func() bool {
		seat = nodetest.Insist(r, api.Client{Conn: r.conn}.Join, join)
		return seat.Gateway == join.Via
	})
	return seat
}

func (r *rig) kick(id, player string) api.Match {
	r.Helper()
	return nodetest.Kick(r, api.Client{Conn: r.conn}, id, player)
}

func text(v any) string { return string(must(json.Marshal(v))) }

func commandBody(id, key, data string) string {
	return text(api.Command{ID: id, Key: key, Data: []byte(data)})
}

// command has a backend's command become final, and returns its tick.
func (r *rig) command(id, key, data string) uint32 {
	r.Helper()
	return parse[api.Executed](r, r.request("match.command", "%s", commandBody(id, key, data))).Tick
}

// ticks waits until more of a match is final.
func (r *rig) ticks(id string) {
	r.Helper()
	from := r.get(id).Final
	r.await("ticks of "+id, func() bool { return r.get(id).Final > from })
}

// A record is a key event as the stream keeps it.
type record struct {
	api.Event
	header nats.Header
}

// history reads a match's key events from the stream, up to its end, and checks their numbers.
func (r *rig) history(id string) (events []record) {
	r.Helper()
	var messages []jetstream.Msg
	r.await("the events of "+id, func() bool {
		messages = r.fetch(id)
		return messages != nil
	})
	for i, m := range messages {
		e := record{parse[api.Event](r, &nats.Msg{Data: m.Data()}), m.Headers()}
		events = append(events, e)
		if e.Seq != uint64(i+1) || e.Match != id || m.Subject() != "tickmesh.event."+id+"."+e.Kind {
			r.Fatalf("event %d of %s is %+v, on %s", i+1, id, e, m.Subject())
		}
	}
	return events
}

// fetch gives up on a consumer that is slow, as one is whose leader is being elected.
func (r *rig) fetch(id string) (messages []jetstream.Msg) {
	ctx, cancel := context.WithTimeout(r.ctx, 10*time.Second)
	defer cancel()
	consumer, err := must(jetstream.New(r.conn)).CreateConsumer(ctx, "TICKMESH_EVENTS", jetstream.ConsumerConfig{
		FilterSubject: "tickmesh.event." + id + ".*", InactiveThreshold: time.Minute, AckPolicy: jetstream.AckNonePolicy})
	if err != nil {
		return nil
	}
	stream := must(consumer.Messages())
	defer stream.Stop()
	for {
		m, err := stream.Next(jetstream.NextContext(ctx))
		if err != nil {
			return nil
		}
		messages = append(messages, m)
		if strings.HasSuffix(m.Subject(), ".ended") {
			return messages
		}
	}
}

func loopback() (net.PacketConn, error) { return net.ListenPacket("udp", "127.0.0.1:0") }

// A player is a client, with the key events that it has had.
type player struct {
	*client.Client
	events chan client.Event
}

func (r *rig) connect(seat api.Seat, listen func() (net.PacketConn, error)) *player {
	r.Helper()
	p, err := r.tryConnect(seat, listen)
	if err != nil {
		r.Fatal(err)
	}
	return p
}

func (r *rig) tryConnect(seat api.Seat, listen func() (net.PacketConn, error)) (p *player, err error) {
	p = &player{events: make(chan client.Event, 4096)}
	if p.Client, err = client.Connect(r.ctx, seat.Token, client.Options{Listen: listen, OnEvent: func(e client.Event) {
		if e.Key {
			p.events <- e
		}
	}}); err != nil {
		return nil, err
	}
	r.Cleanup(func() { _ = p.Close() })
	return p, nil
}

// spectate connects a spectator, calls then, and waits for a condition. A node that is short of CPU sends
// spectators away, and then it begins again.
func (r *rig) spectate(request string, then func(), holds func(*player) bool) (p *player) {
	r.Helper()
	r.await("the spectator of "+request, func() bool {
		if p == nil || errors.Is(p.Err(), client.Full) {
			var err error
			if p, err = r.tryConnect(parse[api.Seat](r, r.request("match.watch", "%s", request)), loopback); errors.Is(err, client.Full) {
				return false
			} else if err != nil {
				r.Fatal(err)
			}
			then()
		}
		return holds(p)
	})
	return p
}

func hasEvent(p *player) bool { return len(p.events) > 0 }

func (r *rig) next(p *player) (e client.Event) {
	r.Helper()
	select {
	case e = <-p.events:
	case <-r.ctx.Done():
		r.Fatalf("no key event came; the client's error is %v", p.Err())
	}
	return e
}

// echo has a player's command come back as the next key event.
func (r *rig) echo(p *player, data string) {
	r.Helper()
	must(p.KeyCommand([]byte(data)))
	if e := r.next(p); string(e.Data) != data {
		r.Fatalf("sent %q, and got %+v", data, e)
	}
}

func (r *rig) http(path, authorization string) (status int, body string) {
	request := must(http.NewRequestWithContext(r.ctx, http.MethodGet, "http://"+r.nodes[0].HTTPAddr()+path, nil))
	request.Header.Set("Authorization", authorization)
	request.Close = true
	response := must(http.DefaultClient.Do(request)) //nolint:bodyclose // closed below, which must hides
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

// metric reads one series of the first node.
func (r *rig) metric(series string) float64 {
	r.Helper()
	_, body := r.http("/metrics", "")
	for line := range strings.Lines(body) {
		if value, ok := strings.CutPrefix(line, "tickmesh_"+series+" "); ok {
			return must(strconv.ParseFloat(strings.TrimSpace(value), 64))
		}
	}
	r.Fatalf("there is no metric %s", series)
	return 0
}
