package tests

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
)

// The state of the game "ballast" takes as many bytes as its option "size" says, and then as its last
// command has. Its option "error" is why it does not start.
type ballast struct{ size int }

var ballastGame = game.Game{Name: "ballast", New: func(s game.Setup) (game.State, error) {
	var o struct {
		Size  int    `json:"size"`
		Error string `json:"error"`
	}
	if err := s.DecodeOptions(&o); err != nil {
		return nil, err
	} else if o.Error != "" {
		return nil, errors.New(o.Error)
	}
	return &ballast{o.Size}, nil
}}

func (b *ballast) Step(s *game.Step) {
	for _, c := range s.Commands {
		b.size = int(binary.BigEndian.Uint32(c.Data))
	}
}

func (b *ballast) AppendBinary(dst []byte) ([]byte, error) {
	return append(dst, make([]byte, b.size)...), nil
}

func (b *ballast) UnmarshalBinary(state []byte) error {
	b.size = len(state)
	return nil
}

func TestSizesOnANode(t *testing.T) {
	t.Parallel()
	r := startCluster(t, 1, node.Config{}, ballastGame)
	r.run("a state", func(r *rig) {
		r.refused(r.request("match.create", `{"game": "ballast", "options": {"size": %d}}`, 4<<20+1), "invalid", "the limit is 4194304")
		r.create("largest", "ballast", fmt.Sprintf(`"mode": "bucket", "options": {"size": %d}`, 4<<20))
		r.end("largest")
	})
	r.run("an error's message", func(r *rig) {
		reply := r.request("match.create", `{"game": "ballast", "options": {"error": %q}}`, strings.Repeat("é", 2000))
		r.refused(reply, "invalid", "ballast does not start")
		if n := utf8.RuneCountInString(parse[api.Failure](r, &nats.Msg{Data: reply.Data}).Error.Message); n != 1000 {
			r.Errorf("it has %d characters", n)
		}
	})
	r.run("HTTP headers", func(r *rig) {
		for size, want := range map[int]int{16 << 10: http.StatusOK, 20 << 10: http.StatusRequestHeaderFieldsTooLarge} {
			request := must(http.NewRequestWithContext(r.ctx, http.MethodHead, "http://"+r.nodes[0].HTTPAddr()+"/healthz", nil))
			request.Header.Set("Cookie", strings.Repeat("x", size))
			request.Close = true
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				r.Fatal(err)
			}
			_ = response.Body.Close()
			if response.StatusCode != want {
				r.Errorf("%d bytes get %s", size, response.Status)
			}
		}
	})
	r.run("requests that wait for the journal", func(r *rig) {
		// They repeat one command, which takes 3 s to be sealed.
		r.create("slow", "relay", `"min_players": 0, "mode": "trailing", "tick": "1s", "window": "2s"`)
		var first *nats.Msg
		for round := 0; round < 5 && (first == nil || codeOf(first) != "busy"); round++ { // a busy machine may take longer
			replies := must(r.conn.SubscribeSync(nats.NewInbox()))
			for range 1024 + 1 {
				if err := r.conn.PublishRequest(api.MatchCommand, replies.Subject, []byte(commandBody("slow", fmt.Sprint(round), ""))); err != nil {
					r.Fatal(err)
				}
			}
			first = must(replies.NextMsgWithContext(r.ctx))
		}
		r.refused(first, "busy", "1024 requests are waiting for match slow")
	})
}

func TestTheInspectorWorksOn32RequestsAtOnce(t *testing.T) {
	t.Parallel()
	stuck, free := make(chan struct{}), make(chan struct{})
	defer close(free)
	enter := sync.OnceFunc(func() { close(stuck) })
	r := startCluster(t, 1, node.Config{}, faulty(func() { enter(); <-free }))
	r.create("m", "faulty", quick)
	must(r.connect(r.join("m", "ada"), loopback).Command([]byte("hang")))
	select {
	case <-stuck:
	case <-r.ctx.Done():
		t.Fatal("the command was not executed")
	}
	// Each waits a second for the match, and a busy machine may take longer to start them all.
	var refused atomic.Int64
	r.await("a refusal", func() bool {
		var requests sync.WaitGroup
		for range 32 + 1 {
			requests.Go(func() {
				if _, body := r.http("/inspect/api/matches/m", ""); strings.Contains(body, "working on 32 requests") {
					refused.Add(1)
				}
			})
		}
		requests.Wait()
		return refused.Load() > 0
	})
	if refused.Load() != 1 {
		t.Errorf("%d of 33 were refused", refused.Load())
	}
}

func TestSizesOnANATSWithASmallPayload(t *testing.T) {
	t.Parallel()
	const maxPayload = 192 << 10
	outside := must(server.NewServer(&server.Options{Host: "127.0.0.1", Port: -1, JetStream: true, StoreDir: t.TempDir(),
		MaxPayload: maxPayload, NoSigs: true, NoLog: true}))
	outside.Start()
	t.Cleanup(func() {
		outside.Shutdown()
		outside.WaitForShutdown()
	})
	if !outside.ReadyForConnections(time.Minute) {
		t.Fatal("NATS does not start")
	}
	r := startCluster(t, 1, node.Config{NATSURL: outside.ClientURL()}, ballastGame)
	r.run("a state that no record holds", func(r *rig) {
		r.refused(r.request("match.create", `{"game": "ballast", "options": {"size": %d}}`, maxPayload), "invalid", "larger than NATS accepts")
		r.create("growing", "ballast", fmt.Sprintf(`"min_players": 0, "mode": "bucket", "options": {"size": %d}`, maxPayload-2<<10))
		r.command("growing", "k", string(binary.BigEndian.AppendUint32(nil, maxPayload)))
	})
	r.run("the most seats, with the longest names", func(r *rig) {
		r.create("crowd", "relay", `"max_players": 256`)
		var joins sync.WaitGroup
		for i := range 256 {
			joins.Go(func() { // JSON takes six bytes for a <
				reply := r.request("match.join", `{"id": "crowd", "player": "%s%03d", "team": "%0128d"}`, strings.Repeat("<", 125), i, 0)
				if codeOf(reply) != "" {
					r.Errorf("player %d gets %.300s", i, reply.Data)
				}
			})
		}
		joins.Wait()
		r.full(r.request("match.join", `{"id": "crowd", "player": "late"}`), "seats", "all 256 seats")
		r.refused(r.request("match.get", `{"id": "crowd"}`), "invalid", "the reply is larger than NATS allows")
		r.await("the listing to have as many names as fit 32 KiB", func() bool {
			page := parse[api.Page](r, r.request("match.list", `{"game": "relay"}`))
			return len(page.Matches) == 1 && len(page.Matches[0].Players) == 32<<10/(2*128+12)
		})
	})
	// Its next checkpoint has come meanwhile, or will within 10 s.
	events := r.history("growing")
	if last := events[len(events)-1]; last.Reason != "journal" || !strings.Contains(last.Detail, "larger than NATS accepts") {
		t.Errorf("a match whose state has outgrown a record ends with %+v", last.Event)
	}
}
