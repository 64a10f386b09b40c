package tests

import (
	"cmp"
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
	traces := c.all()
	if i := slices.IndexFunc(traces, wanted); i >= 0 {
		return traces[i]
	}
	return nil
}

func (c *collector) all() (traces []trace) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range c.traces {
		traces = append(traces, slices.Clone(t))
	}
	return traces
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

const (
	tracedCommands = 21
	tracedRTT      = 60 * time.Millisecond
)

// playTraced has a player send tracedCommands through another node than the match's. It returns nil if
// the match or the player has moved meanwhile, as either does when a busy machine makes its node seem dead.
func playTraced(r *rig, match string) *timer {
	via := r.nodes[0]
	if r.create(match, "arena", `"max_defer": "10s"`).Node == via.Name() {
		via = r.nodes[1]
	}
	p := r.timer(r.joinVia(api.Join{ID: match, Player: "ada", Via: via.Name()}), tracedRTT)
	for n := 1; n <= tracedCommands; n++ {
		p.Do(func(m *connection.Machine, now time.Duration) { must(m.Session.Command(now, []byte{1}, false)) })
		r.await("a command's confirmation", func() bool { return p.measured(fmt.Sprint(n)) > 0 })
	}
	// The client reports its times in its next ping, and the gateway then makes the traces.
	var at, until time.Duration
	var stayed bool
	r.await("a second of match time", func() bool {
		p.Do(func(m *connection.Machine, now time.Duration) {
			at, _ = m.Session.Time(now)
			stayed = m.Session.Info().Epoch == 1 && m.Stats.Reconnects == 0 && m.Gateway().String() == via.UDPAddr()
		})
		until = cmp.Or(until, at+time.Second)
		return at >= until || !stayed
	})
	if !stayed {
		return nil
	}
	return p
}

func (p *timer) measured(seq string) time.Duration {
	value, _ := p.took.Load(seq)
	took, _ := value.(time.Duration)
	return took
}

// checkCommandTraces requires a whole trace of every command of one player, and returns the id of one
// that has a rollback.
func checkCommandTraces(r *rig, all func() []trace) (id string) {
	var p *timer
	var match string
	for n := 0; p == nil; n++ {
		if n == 3 {
			r.Fatal("no match and player have stayed on their nodes")
		}
		match = fmt.Sprint("traced-", n)
		p = playTraced(r, match)
	}
	var traces []trace
	r.await("every span of every command", func() bool {
		traces = slices.DeleteFunc(all(), func(t trace) bool {
			return t.named("command") == nil || t.named("command").tags["tickmesh.match"] != match ||
				slices.ContainsFunc(way, func(name string) bool { return t.named(name) == nil })
		})
		return len(traces) >= tracedCommands
	})
	var shorterLegs []time.Duration
	seqs := map[string]bool{}
	for _, t := range traces {
		root := t.named("command")
		seqs[root.tags["tickmesh.seq"]] = true
		checkCommandTrace(r, t, p.measured(root.tags["tickmesh.seq"]))
		shorterLegs = append(shorterLegs, min(t.named("uplink").took(), t.named("downlink").took()))
		if t.named("zone.rollback") != nil {
			id = root.trace
		}
	}
	if len(traces) != tracedCommands || len(seqs) != tracedCommands || id == "" {
		r.Fatalf("there are %d traces of %d commands, and one with a rollback has the id %q", len(traces), len(seqs), id)
	}
	// A busy machine can spoil a clock for a while, and with it how one command's time is shared out.
	slices.Sort(shorterLegs)
	if median := shorterLegs[len(shorterLegs)/2]; median < tracedRTT/2-10*time.Millisecond {
		r.Errorf("each way takes %v, and the shorter of uplink and downlink took %v", tracedRTT/2, shorterLegs)
	}
	return id
}

func checkCommandTrace(r *rig, t trace, measured time.Duration) {
	root, execute, spans := t.named("command"), t.named("zone.execute"), 1+len(way)
	if (root.took()-measured).Abs() > time.Millisecond || measured < tracedRTT {
		r.Errorf("trace %s: the root took %v, and the client measured %v", root.trace, root.took(), measured)
	}
	if rollback := t.named("zone.rollback"); rollback != nil {
		spans++
		if rollback.parent != execute.id || rollback.end.After(execute.end) || rollback.tags["tickmesh.ticks"] == "0" {
			r.Errorf("the rollback is %+v, in %+v", rollback, execute)
		}
	}
	if len(t) != spans || root.parent != "" || root.tags["service.name"] != "tickmesh" || root.node() == execute.node() {
		r.Errorf("of %d spans, the root is %+v, and the zone is on %s", len(t), root, execute.node())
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
	if at.Sub(root.end).Abs() > rounding {
		r.Errorf("the way ends %v after its root", at.Sub(root.end))
	}
}
