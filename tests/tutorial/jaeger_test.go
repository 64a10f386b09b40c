//go:build linux && jaeger

package tutorial

import (
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/tickmesh/tickmesh/internal/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
)

func startJaeger(r *reader) {
	jaeger, err := exec.LookPath(filepath.Join(clone, ".tools/bin/jaeger"))
	if err != nil {
		clitest.Skip(r, "there is no Jaeger; tools/install jaeger builds it")
	}
	env := []string{r.local.Replace("OTLP_PORT=4318"), r.local.Replace("QUERY_PORT=16686"), fmt.Sprint("GRPC_PORT=", nodetest.FreePort(r))}
	clitest.StartProgram(r, jaeger, env, "--config", filepath.Join(clone, "tests/jaeger.yaml")).Says("Everything is ready")
}
