package node

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

func TestResolveNamesTheSetting(t *testing.T) {
	file := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(file, []byte(secret.New().Reveal()), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		config Config
		want   string
	}{
		{Config{Bind: "127.3.2.1"}, ""},
		{Config{Bind: "::1"}, ""},
		{Config{Bind: "192.0.2.1", SecretFile: file}, ""},
		{Config{Bind: "192.0.2.1"}, "bind: 192.0.2.1 is beyond loopback"},
		{Config{Bind: "0.0.0.0", Advertise: "127.0.0.1"}, "bind: 0.0.0.0 is beyond loopback"},
		{Config{Bind: "::", Advertise: "::1"}, "bind: :: is beyond loopback"},
		{Config{Bind: "0.0.0.0", SecretFile: file}, "advertise:"},
		{Config{Bind: "localhost"}, ""},
		{Config{Bind: "host"}, "bind:"},
		{Config{SecretFile: file + ".missing"}, "secret-file:"},
		{Config{UDPPort: 65536}, "udp-port:"},
		{Config{TraceSample: math.NaN()}, "trace-sample:"},
		{Config{MaxMatches: -1}, "max-matches:"},
		{Config{PublicAddr: "host"}, "public-addr:"},
		{Config{OTLP: "host:4318"}, "otlp:"},
		{Config{Expect: 2}, "expect:"},
		{Config{NATSCreds: file}, "nats-url:"},
		{Config{Retention: time.Minute - 1}, "retention:"},
		{Config{MaxStore: 4<<20 - 1}, "max-store:"},
	} {
		test.config.Name = "n"
		if _, err := test.config.Resolve(); (err == nil) != (test.want == "") || err != nil && !strings.HasPrefix(err.Error(), test.want) {
			t.Errorf("%+v: got %v, want %q", test.config, err, test.want)
		}
	}
}

func TestStartRefusesBeforeItOpensAnything(t *testing.T) {
	for _, test := range []struct {
		bind  string
		games []game.Game
		want  string
	}{
		// With no Advertise, a second check keeps this node from listening if the first is broken.
		{"0.0.0.0", nil, "needs a secret-file"},
		{"", []game.Game{{Name: "a.b", New: relay.Game.New}}, `game "a.b"`},
		{"", []game.Game{{Name: "empty"}}, "needs New"},
		{"", []game.Game{relay.Game, relay.Game}, "given twice"},
	} {
		data := filepath.Join(t.TempDir(), "data")
		n, err := Start(t.Context(), Config{Name: "n", Bind: test.bind, Data: data}, test.games)
		if err == nil {
			_ = n.Close()
		}
		if _, missing := os.Stat(data); err == nil || !strings.Contains(err.Error(), test.want) || missing == nil {
			t.Errorf("got %v, want %q and no data folder", err, test.want)
		}
	}
}
