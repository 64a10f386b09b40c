//go:build (faults || soak) && linux

// Package faults breaks clusters of real processes while bots play and a backend sends commands, and
// checks the invariants against the recorded history. docs/guides/testing.md has its commands.
package faults

import (
	"flag"
	"os"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tickmesh/tickmesh"
	"github.com/tickmesh/tickmesh/tests/netns"
)

var (
	long    = flag.Bool("long", false, "run the long tests too")
	busyFor = flag.Duration("busy", 10*time.Minute, "how long TestBusy lasts")
	seed    = flag.Uint64("seed", 1, "seeds the order of the long run's faults, and the bots")
	program = flag.String("binary", "", "run this tickmesh as the nodes, in tests that need only the built-in games")
	logs    = flag.String("logs", "", "keep the processes' logs in this folder")
)

// The test binary is also every program that the tests start. This variable says which.
const roleVariable = "FAULTS_ROLE"

// unfit says why this machine cannot run the suite, if it cannot.
var unfit error

func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "node":
		tickmesh.Main(nodeGames(os.Getenv(versionVariable))...)
	case "nats":
		serveNATS(os.Args[1], os.Args[2])
	case "busy":
		for { //nolint:staticcheck,revive // spinning is its job
		}
	default:
		unfit = netns.Enter()
		m.Run()
	}
}

func self() string {
	path, err := os.Executable()
	if err != nil {
		panic(err)
	}
	return path
}

func serveNATS(host, dir string) {
	s, err := server.NewServer(&server.Options{Host: host, Port: 4222, JetStream: true, StoreDir: dir, JetStreamMaxStore: 16 << 30})
	if err != nil {
		panic(err)
	}
	s.ConfigureLogger()
	s.Start()
	s.WaitForShutdown()
	os.Exit(0)
}
