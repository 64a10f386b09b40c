//go:build faults && linux

// Package mesh tests the mesh across NATs, with Go clients and Chromium. It needs root, and runs in
// network namespaces of its own, which no packet can leave.
package mesh

import (
	"fmt"
	"os"
	"testing"

	"github.com/tickmesh/tickmesh/tests/netns"
)

// The test binary is also the players' program. This variable says which it is.
const roleVariable = "MESH_ROLE"

// unfit says why this machine cannot run the suite, if it cannot.
var unfit error

func TestMain(m *testing.M) {
	if os.Getenv(roleVariable) == "player" {
		if err := play([]byte(os.Args[1])); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	// The suite's own namespace is the internet: a bridge, with the nodes' address.
	unfit = netns.Enter("link add name net address 02:00:00:00:00:01 type bridge", "addr add "+serverIP+"/24 dev net", "link set net up")
	built = must(os.MkdirTemp("", "tickmesh-npm-"))
	defer os.RemoveAll(built)
	_ = buildPackages() // before any match waits for its players; the test that needs them reports an error
	m.Run()
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
