package main

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh"
	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

func TestTheHostWaitsAsLongAsADistantGuest(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	config := tickmesh.Config{SecretFile: filepath.Join(t.TempDir(), "secret")}
	if err := os.WriteFile(config.SecretFile, []byte(strings.Repeat("tug", 16)), 0o600); err != nil {
		t.Fatal(err)
	}
	s, err := secret.Load(config.SecretFile)
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("TUG_PASSWORD", s.BackendPassword())
	t.Setenv("TUG_CA", filepath.Join(t.TempDir(), "ca.pem"))
	if err := os.WriteFile(os.Getenv("TUG_CA"), s.CA(), 0o600); err != nil {
		t.Fatal(err)
	}
	door, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	hosted := make(chan result)
	go func() {
		r, err := host(ctx, config, door, "ann", 2, 320*time.Millisecond)
		if err != nil {
			t.Errorf("the host: %v", err)
		}
		hosted <- r
	}()
	const oneWay = 100 * time.Millisecond
	bob, err := guest(ctx, "http://"+door.Addr().String(), "bob", client.Options{Listen: func() (net.PacketConn, error) {
		conn, err := net.ListenPacket("udp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		return link.Wrap(conn, func(_ link.Direction, dst []time.Duration) []time.Duration { return append(dst, oneWay) }), nil
	}})
	if err != nil {
		cancel()
	}
	if ann := <-hosted; err != nil || ann != bob || ann.winner != "left" || ann.delay != 320/40 {
		t.Errorf("the host got %+v, and the guest %+v and %v", ann, bob, err)
	}
}
