package tests

import (
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	common "go.opentelemetry.io/proto/otlp/common/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/internal/api"
	session "github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
)

// A span is as a collector got it. Its tags include those of its resource.
type span struct {
	trace, id, parent, name string
	start, end              time.Time
	tags                    map[string]string
}

func (s *span) node() string        { return s.tags["service.instance.id"] }
func (s *span) took() time.Duration { return s.end.Sub(s.start) }

type trace []*span

func (t trace) named(name string) *span {
	if i := slices.IndexFunc(t, func(s *span) bool { return s.name == name }); i >= 0 {
		return t[i]
	}
	return nil
}

// A collector receives OTLP over HTTP.
type collector struct {
	url string
	raw transcript

	mu     sync.Mutex
	traces map[string]trace
}

func collect(t *testing.T) *collector {
	c := &collector{traces: map[string]trace{}}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(io.TeeReader(r.Body, &c.raw))
		if err != nil { // the node is closing
			return
		}
		var data otlp.TracesData
		if err := proto.Unmarshal(body, &data); err != nil || r.URL.Path != "/v1/traces" {
			t.Errorf("%s: %v", r.URL.Path, err)
		}
		for _, resource := range data.ResourceSpans {
			for _, scope := range resource.ScopeSpans {
				for _, s := range scope.Spans {
					c.add(s, resource.Resource.Attributes)
				}
			}
		}
	}))
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

func (c *collector) add(s *otlp.Span, resource []*common.KeyValue) {
	got := &span{trace: hex.EncodeToString(s.TraceId), id: hex.EncodeToString(s.SpanId), parent: hex.EncodeToString(s.ParentSpanId), name: s.Name,
		start: time.Unix(0, int64(s.StartTimeUnixNano)), end: time.Unix(0, int64(s.EndTimeUnixNano)), tags: map[string]string{"error": s.Status.GetMessage(), "tracestate": s.TraceState}}
	for _, a := range slices.Concat(resource, s.Attributes) {
		if got.tags[a.Key] = a.Value.GetStringValue(); got.tags[a.Key] == "" {
			got.tags[a.Key] = fmt.Sprint(a.Value.GetIntValue())
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.traces[got.trace] = append(c.traces[got.trace], got)
}

func (c *collector) find(wanted func(trace) bool) trace {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range c.traces {
		if wanted(t) {
			return slices.Clone(t)
		}
	}
	return nil
}

// A timer is a player at some distance who times its commands, from issue to confirmation.
type timer struct {
	*connection.Conn
	issuedAt time.Time
	took     sync.Map // by the command's number, as text
}

func (r *rig) timer(seat api.Seat, rtt time.Duration) *timer {
	p := new(timer)
	p.Conn = must(connection.Dial(r.ctx, seat.Token, connection.Config{Games: games,
		Listen: func() (net.PacketConn, error) {
			return link.Wrap(must(loopback()), func(_ link.Direction, dst []time.Duration) []time.Duration { return append(dst, rtt/2) }), nil
		},
		Hooks: session.Hooks{Action: func(now time.Duration, a session.Progress) {
			if a.Stage == session.Confirmed {
				p.took.LoadOrStore(fmt.Sprint(a.ID), now-a.Issued)
			}
		}}}))
	r.Cleanup(p.Close)
	return p
}

// play issues a command, if the last was a while ago.
func (p *timer) play() {
	if time.Since(p.issuedAt) > 50*time.Millisecond {
		p.issuedAt = time.Now()
		p.Do(func(m *connection.Machine, now time.Duration) { _, _ = m.Session.Command(now, []byte{1}, false) }) // a backlog only skips one
	}
}

// way is the children of a command's span, in order.
var way = []string{"uplink", "peer.admit", "zone.wait", "zone.execute", "nats.fanout", "downlink"}

// A duel is a match with a timer who plays through another node than the match's.
type duel struct {
	*timer
	gateway string    // the address
	calmAt  time.Time // when the match and the player were last seen where they began
}

func (r *rig) duel(id string, rtt time.Duration) *duel {
	via := r.nodes[0]
	if r.create(id, "arena", `"max_defer": "10s"`).Node == via.Name() {
		via = r.nodes[1]
	}
	return &duel{timer: r.timer(r.joinVia(api.Join{ID: id, Player: "ada", Via: via.Name()}), rtt), gateway: via.UDPAddr()}
}

// calm reports whether neither has moved, as either does when a busy machine makes its node seem dead.
func (d *duel) calm() (calm bool) {
	d.Do(func(m *connection.Machine, _ time.Duration) {
		if calm = m.Session.Info().Epoch == 1 && m.Gateway().String() == d.gateway; calm {
			d.calmAt = time.Now()
		}
	})
	return calm
}

// checkCommandTrace plays through another node than the match's, until find has a trace that shows
// the whole way with a rollback. It returns the trace's id.
func checkCommandTrace(r *rig, find func(func(trace) bool) trace) string {
	const rtt = 60 * time.Millisecond
	duels := map[string]*duel{} // by match
	var latest *duel
	var t trace
	r.await("a whole trace across two nodes", func() bool {
		if latest != nil && !latest.calm() {
			latest.Close()
			latest = nil
		}
		if latest == nil {
			id := fmt.Sprint("duel-", len(duels))
			latest = r.duel(id, rtt)
			duels[id] = latest
		}
		latest.play()
		t = find(func(t trace) bool {
			return !slices.ContainsFunc(append(way, "command", "zone.rollback"), func(name string) bool { return t.named(name) == nil }) &&
				t.named("command").node() != t.named("zone.execute").node() &&
				t.named("command").end.Before(duels[t.named("command").tags["tickmesh.match"]].calmAt) &&
				// A busy machine can spoil a clock for a while, and with it how a command's time is shared out.
				min(t.named("uplink").took(), t.named("downlink").took()) > rtt/2-5*time.Millisecond
		})
		return t != nil
	})
	root, execute, rollback := t.named("command"), t.named("zone.execute"), t.named("zone.rollback")
	measured, _ := duels[root.tags["tickmesh.match"]].took.Load(root.tags["tickmesh.seq"])
	r.Logf("trace %s: the root took %v, and the client measured %v", root.trace, root.took(), measured)
	if took, _ := measured.(time.Duration); (root.took()-took).Abs() > time.Millisecond || took < rtt {
		r.Error("they disagree")
	}
	if len(t) != len(way)+2 || root.parent != "" || root.tags["service.name"] != "tickmesh" {
		r.Errorf("of %d spans, the root is %+v", len(t), root)
	}
	const rounding = 5 * time.Microsecond
	at := root.start
	for i, name := range way {
		s, node := t.named(name), root.node()
		if i >= 2 && i <= 4 {
			node = execute.node()
		}
		// The gateway's own time, between the frame's arrival and its sending, has no span.
		if gap := s.start.Sub(at); s.parent != root.id || s.node() != node || s.took() < 0 || gap < -rounding || gap > rounding && name != "downlink" {
			r.Errorf("%v after the span before it comes %+v", gap, s)
		}
		at = s.end
	}
	if at.Sub(root.end).Abs() > rounding || rollback.parent != execute.id || rollback.end.After(execute.end) || rollback.tags["tickmesh.ticks"] == "0" {
		r.Errorf("the way ends %v after its root, and the rollback is %+v", at.Sub(root.end), rollback)
	}
	return root.trace
}
