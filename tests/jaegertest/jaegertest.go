// Package jaegertest runs a real Jaeger on loopback, from what `tools/install jaeger jaeger-query` has installed.
package jaegertest

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

// Jaeger is the ports of one.
type Jaeger struct{ OTLP, Query, storage int }

// URL returns that of a port.
func URL(port int) string { return fmt.Sprint("http://127.0.0.1:", port) }

func inCheckout(path string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "../..", path)
}

func tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(inCheckout(".tools/bin/" + name))
	if err != nil {
		clitest.Skip(t, fmt.Sprintf("there is no %s: run tools/install %[1]s", name))
	}
	return path
}

// Start runs it until the test ends. A port that is zero becomes a free one.
func Start(t testing.TB, j Jaeger) Jaeger {
	t.Helper()
	var env []string
	for name, port := range map[string]*int{"OTLP": &j.OTLP, "QUERY": &j.Query, "STORAGE": &j.storage, "GRPC": new(0)} {
		if *port == 0 {
			*port = testkit.FreePort(t)
		}
		env = append(env, fmt.Sprintf("%s_PORT=%d", name, *port))
	}
	clitest.StartProgram(t, tool(t, "jaeger"), env, "--config", inCheckout("tests/jaeger.yaml")).Says("Everything is ready")
	return j
}

// StartUI serves Jaeger's pages, which a build from the Go module lacks, and returns their URL.
func (j Jaeger) StartUI(t testing.TB) string {
	t.Helper()
	at := func(port int) string { return fmt.Sprint("127.0.0.1:", port) }
	port := testkit.FreePort(t)
	clitest.StartProgram(t, tool(t, "jaeger-query"), []string{"JAEGER_DISABLED=true", "SPAN_STORAGE_TYPE=grpc-plugin"},
		"--grpc-storage.server", at(j.storage), "--query.http-server.host-port", at(port),
		"--query.grpc-server.host-port", at(testkit.FreePort(t)), "--admin.http.host-port", at(testkit.FreePort(t))).Says(`"status":"ready"`)
	return URL(port)
}
