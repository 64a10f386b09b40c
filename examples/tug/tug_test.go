package tug_test

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/testkit"
)

func TestAPlayerWinsOnTheServer(t *testing.T) {
	dir := t.TempDir()
	if out, err := exec.Command("go", "build", "-ldflags=-s", "-o", dir, "./server", "./player").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	natsPort, httpPort := strconv.Itoa(testkit.FreePort(t)), strconv.Itoa(testkit.FreePort(t))
	server := exec.CommandContext(ctx, filepath.Join(dir, "server"), "serve", "--name", "tug", "--data", filepath.Join(dir, "data"),
		"--nats-port", natsPort, "--http-port", httpPort, "--udp-port", "0", "--gossip-port", "0", "--route-port", "0")
	server.Stderr = t.Output()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		cancel()
		_ = server.Wait() // it was killed
	}()
	testkit.Await(t, "the server", func() bool {
		reply, err := http.Get(fmt.Sprintf("http://127.0.0.1:%s/readyz", httpPort))
		return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
	})
	out, err := exec.CommandContext(ctx, filepath.Join(dir, "player"), "-server", "nats://127.0.0.1:"+natsPort).CombinedOutput()
	if err != nil || !strings.Contains(string(out), "the left side has won") {
		t.Errorf("%v\n%q", err, out)
	}
}
