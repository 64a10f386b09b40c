package store_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/url"
	"sync"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/sim/store"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

// routes relays the connections between servers, so that they can be cut.
type routes struct {
	mu       sync.Mutex
	isolated [store.Replicas]bool
	open     map[net.Conn][2]int
}

func (r *routes) admit(conn net.Conn, from, to int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open[conn] = [2]int{from, to}
	return from != to && !r.isolated[from] && !r.isolated[to]
}

func (r *routes) set(host int, isolated bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.isolated[host] = isolated
	for conn, ends := range r.open {
		if isolated && (ends[0] == host || ends[1] == host) {
			_ = conn.Close()
		}
	}
}

// relay returns the address at which one server reaches another. With the same server twice, it leads nowhere.
func (r *routes) relay(t *testing.T, from, to, port int) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	pass := func(dst, src net.Conn) {
		_, _ = io.Copy(dst, src)
		_, _ = dst.Close(), src.Close()
	}
	go func() {
		for in, err := listener.Accept(); err == nil; in, err = listener.Accept() {
			if !r.admit(in, from, to) {
				_ = in.Close()
			} else if out, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port)); err != nil {
				_ = in.Close()
			} else {
				go pass(in, out)
				go pass(out, in)
			}
		}
	}()
	return listener.Addr().String()
}

func jetStreamRig(t *testing.T) *rig {
	between := &routes{open: map[net.Conn][2]int{}}
	r := &rig{T: t, clock: scheduler.NewReal(), isolate: func(host int) { between.set(host, true) }}
	ports := [store.Replicas]int{testkit.FreePort(t), testkit.FreePort(t), testkit.FreePort(t)}
	var servers []*server.Server
	var conn *nats.Conn
	for host, port := range ports {
		// Servers would dial each other's advertised addresses too, and get round the relays.
		o := &server.Options{ServerName: fmt.Sprint("host", host), Host: "127.0.0.1", Port: -1, JetStream: true, SyncAlways: true,
			Cluster: server.ClusterOpts{Name: "contract", Host: "127.0.0.1", Port: port, PoolSize: 1, Advertise: between.relay(t, host, host, 0)}}
		for other, port := range ports {
			if other != host {
				o.Routes = append(o.Routes, &url.URL{Scheme: "nats", Host: between.relay(t, host, other, port)})
			}
		}
		servers = append(servers, testkit.ServeNATS(t, o))
		conn = testkit.DialNATS(t, "", nats.InProcessServer(servers[host]))
		r.logs[host] = journal.Reader(conn).Streams()
	}
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	if _, err := journal.Open(ctx, conn, journal.Config{Replicas: store.Replicas, MaxBytes: 64 << 20}); err != nil {
		t.Fatal(err)
	}
	r.heal = func() {
		for host := range servers {
			between.set(host, false)
		}
	}
	r.leader = func() (leader int, known bool) {
		leaders := 0
		for host, s := range servers {
			if s.JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, schema.EventStream) {
				leader, leaders = host, leaders+1
			}
		}
		return leader, leaders == 1
	}
	return r
}
