package tests

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
)

func TestAFullNodeLets256InToTellThemSo(t *testing.T) {
	t.Parallel()
	r := startCluster(t, 1, node.Config{MaxPeers: 1})
	r.create("m", "relay", quick)
	ann := r.connect(r.join("m", "ann"), loopback)
	token := func() []byte { return parse[api.Seat](r, r.request("match.watch", `{"id": "m"}`)).Token }
	refusal := func() *client.Error {
		_, err := client.Connect(r.ctx, token(), client.Options{Listen: loopback})
		refused, _ := errors.AsType[*client.Error](err)
		if !errors.Is(err, client.Full) {
			t.Fatalf("got %v", err)
		}
		return refused
	}
	// These never acknowledge their refusal, and so stay. One that the node has timed out is replaced.
	var silent []func([]byte)
	fill := func(want float64) {
		r.await("connections", func() bool {
			missing := want - r.metric("peers")
			for range int(missing) {
				silent = append(silent, r.rawPlayer(token()))
				silent[rand.IntN(len(silent))]([]byte{0xff})
			}
			for _, send := range silent {
				send([]byte{0xff})
			}
			return missing == 0
		})
	}
	fill(1 + 255)
	if e := refusal(); !strings.Contains(e.Detail, "node n1 has its limit of 1 connections (--max-peers)") {
		t.Errorf("the 256th is told %v", e)
	}
	r.await("the 256th to have gone", func() bool { return r.metric("peers") <= 1+255 })
	fill(1 + 256)
	if e := refusal(); !strings.Contains(e.Detail, "no node has room") {
		t.Errorf("the 257th is told %v", e)
	}
	r.echo(ann, "still here")
}

func TestHTTPConnectionsPastTheLimitWait(t *testing.T) {
	t.Parallel()
	r := startCluster(t, 1, node.Config{MaxPeers: 1})
	// The players' are one, 256 to be told that the node is full, and 1,024 that have not shown a token.
	const limit = 1 + 256 + 1024 + 1024
	ask := func() net.Conn {
		conn := must(net.Dial("tcp", r.nodes[0].HTTPAddr()))
		t.Cleanup(func() { _ = conn.Close() })
		must(io.WriteString(conn, "HEAD /healthz HTTP/1.1\r\nHost: n1\r\n\r\n"))
		return conn
	}
	answered := func(conn net.Conn, within time.Duration) bool {
		_ = conn.SetReadDeadline(time.Now().Add(within)) // the read would fail too
		n, _ := conn.Read(make([]byte, 256))
		return n > 0
	}
	var last net.Conn
	for i := range limit {
		if last = ask(); !answered(last, time.Minute) {
			t.Fatalf("connection %d gets no answer", i+1)
		}
	}
	extra := ask()
	if answered(extra, 500*time.Millisecond) {
		t.Fatal("one more is answered too")
	}
	_ = last.Close()
	if !answered(extra, time.Minute) {
		t.Error("it gets no answer once there is room")
	}
}

func TestHTTPHeadersHaveFiveSeconds(t *testing.T) {
	t.Parallel()
	r := startCluster(t, 1, node.Config{})
	began := time.Now()
	conn := must(net.Dial("tcp", r.nodes[0].HTTPAddr()))
	defer conn.Close()
	must(io.WriteString(conn, "GET /healthz HTTP/1.1\r\n"))
	_ = conn.SetReadDeadline(began.Add(time.Minute)) // the read would fail too
	if _, err := io.ReadAll(conn); err != nil || time.Since(began) < 5*time.Second {
		t.Errorf("after %v: %v", time.Since(began), err)
	}
}

// All tokens are minted before anybody connects, so each names the match's node first.
func TestPlayersGoOnToANodeThatHasRoom(t *testing.T) {
	t.Parallel()
	r := startCluster(t, 3, node.Config{MaxPeers: 3})
	r.create("m", "relay", quick)
	var seats []api.Seat
	for i := range 6 {
		seats = append(seats, r.join("m", fmt.Sprint("player", i)))
	}
	for i, seat := range seats {
		if _, err := r.tryConnect(seat, loopback); err != nil {
			t.Errorf("player %d: %v", i, err)
		}
	}
}
