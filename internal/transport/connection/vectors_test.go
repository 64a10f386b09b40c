package connection

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
)

const vectors = "../../../web/test/vectors/connection.jsonl"

var (
	update = flag.Bool("update", false, "write the results in connection.jsonl from what the Go client does")
	record = flag.Bool("record", false, "record the calls of connection.jsonl anew")
)

// A call is a step of a Machine, after a packet if it has one. The first is NewMachine, with the token.
type call struct {
	At   time.Duration  `json:"at"`
	Wall int64          `json:"wall,omitempty"`
	Line int            `json:"line,omitempty"`
	From netip.AddrPort `json:"from,omitzero"`
	Data []byte         `json:"data,omitempty"`
	// When to step next, what was done to the sockets, the reconnections, whether one is under way, and the refusal.
	Result []any `json:"result,omitempty"`
}

// Receive and Step are those of the Machine, and keep the calls of a rig that has some already.
func (r *rig) Receive(now time.Duration, l *Line, from netip.AddrPort, packet []byte) {
	if r.calls != nil {
		line := slices.IndexFunc(r.sockets, func(s *fakeSocket) bool { return s.line == l })
		r.calls = append(r.calls, call{At: -1, Line: line, From: from, Data: bytes.Clone(packet)})
	}
	r.Machine.Receive(now, l, from, packet)
}

func (r *rig) Step(now time.Duration) time.Duration {
	if n := len(r.calls); n > 0 && r.calls[n-1].At < 0 {
		r.calls[n-1].At = now
	} else if n > 0 {
		r.calls = append(r.calls, call{At: now})
	}
	return r.Machine.Step(now)
}

// recordConnection goes through a dead first gateway, a killed one, a stall, a change of address, a move that is refused
// at first, and a last one after which the player is removed.
func recordConnection(t *testing.T) []call {
	r := newRig(t, 1)
	r.loss = 0.05
	token := r.mint(2, time.Minute)
	r.calls = []call{{Wall: epoch.UnixNano(), Data: token}}
	r.nodes[2].kill()
	r.dial(token, epoch)
	current := func() *node { return r.nodes[r.Gateway().Addr().As4()[3]-1] }
	survive := func(fault func()) {
		want := r.Stats.Reconnects + 1
		r.run(700 * ms)
		fault()
		r.check(r.until(time.Minute, r.reconnected(want)) < time.Minute, "it is not back: %v", r.Session.Refusal())
	}
	r.until(time.Minute, r.playing)
	r.nodes[2].start()
	survive(func() { current().kill() })
	r.nodes[0].start()
	survive(func() {
		r.stall(900 * ms)
		r.run(500 * ms)
		r.host++
	})
	survive(func() {
		for _, n := range r.nodes {
			n.full = true
		}
		peers := current().peers
		peers[len(peers)-1].peer.Resupply(r.clock, true)
		r.run(700 * ms)
		for _, n := range r.nodes {
			n.full = false
		}
	})
	survive(func() {
		r.host++
		r.stall(1500 * ms)
		r.host++
	})
	for _, p := range current().peers {
		p.peer.Refuse(r.clock, protocol.Refuse(protocol.Removed, "goodbye"))
	}
	r.check(r.until(time.Second, r.ended) < time.Second, "it has not ended")
	return r.calls
}

type notedSocket struct {
	line int
	did  *[]string
}

func (s notedSocket) Close() { *s.did = append(*s.did, fmt.Sprint("close ", s.line)) }

func (s notedSocket) Send(to netip.AddrPort, packet []byte) {
	*s.did = append(*s.did, fmt.Sprintf("%d %v %x", s.line, to, uint32(xxhash.Sum64(packet))))
}

// The native client is held to the same file.
func TestConnectionVectors(t *testing.T) {
	r := &rig{t: t}
	old, err := os.ReadFile(vectors)
	r.check(err == nil || *record, "%v", err)
	var calls []call
	for in := json.NewDecoder(bytes.NewReader(old)); in.More(); {
		calls = append(calls, call{})
		r.check(in.Decode(&calls[len(calls)-1]) == nil, "line %d is malformed", len(calls))
	}
	if *record {
		calls = recordConnection(t)
	}

	var lines []*Line
	did := []string{}
	m, err := NewMachine(0, time.Unix(0, calls[0].Wall), calls[0].Data, player.NewSession(nil, 1, player.Hooks{}), func(l *Line) (Socket, error) {
		lines, did = append(lines, l), append(did, fmt.Sprint("open ", len(lines)))
		return notedSocket{len(lines) - 1, &did}, nil
	})
	r.check(err == nil, "%v", err)
	var text bytes.Buffer
	for i, c := range calls {
		if c.From.IsValid() && c.Line < len(lines) {
			m.Receive(c.At, lines[c.Line], c.From, bytes.Clone(c.Data))
		}
		if i > 0 {
			next := m.Step(c.At)
			c.Result, did = []any{next, did, m.Stats.Reconnects, m.Reconnecting(), m.Session.Refusal().GetReason()}, []string{}
		}
		r.check(json.NewEncoder(&text).Encode(c) == nil, "call %d does not encode", i)
	}
	if *update || *record {
		r.check(os.WriteFile(vectors, text.Bytes(), 0o644) == nil, "%s cannot be written", vectors)
	} else if !bytes.Equal(bytes.ReplaceAll(old, []byte("\r"), nil), text.Bytes()) {
		t.Errorf("%s is stale: run this test with -update, and make cargo test pass in sdk/client", vectors)
	}
}
