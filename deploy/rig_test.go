// Package deploy_test starts real nodes with the settings in the deployment files. Each container's
// address becomes one of 127.0.0.0/8, so that its ports stay as they are written.
package deploy_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/tickmesh/tickmesh/internal/sim/play"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

func TestMain(m *testing.M) { os.Exit(clitest.Main(m)) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// decode reads a file's documents, one into each target.
func decode(text []byte, targets ...any) {
	d := yaml.NewDecoder(bytes.NewReader(text))
	for _, target := range targets {
		must(0, d.Decode(target))
	}
}

func read(path string) []byte { return must(os.ReadFile(path)) }

// subnet returns the first three numbers of addresses that no other test is likely to use.
func subnet(t *testing.T) string {
	if runtime.GOOS != "linux" {
		t.Skip("it needs many loopback addresses, which Linux has")
	}
	return fmt.Sprintf("127.%d.%d.", 100+rand.N(100), rand.N(256))
}

// start runs a node, once it is sure that the mapping has left no address beyond loopback.
func start(t *testing.T, settings map[string]string, args ...string) *clitest.Process {
	t.Helper()
	for _, key := range []string{"BIND", "ADVERTISE", "PUBLIC_ADDR", "JOIN", "NATS_URL", "OTLP"} {
		for address := range strings.FieldsFuncSeq(settings["TICKMESH_"+key], func(r rune) bool { return r == ',' }) {
			host, _, _ := strings.Cut(address[strings.LastIndexAny(address, "@/")+1:], ":")
			if !net.ParseIP(host).IsLoopback() {
				t.Fatalf("TICKMESH_%s has %s, which is no container of the deployment", key, host)
			}
		}
	}
	var env []string
	for key, value := range settings {
		env = append(env, key+"="+value)
	}
	return clitest.Start(t, env, args...)
}

func get(url string) (status int, body string) {
	response, err := http.Get(url)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

func ready(t *testing.T, p *clitest.Process) {
	t.Helper()
	if strings.Contains(p.Says(`"msg":"ready"`).Stderr(), "is no setting") {
		t.Error("a variable is misspelt")
	}
}

// playAsBackend has bots play through every node.
func playAsBackend(t *testing.T, url string, nodes int) {
	t.Helper()
	ask := func(args ...string) *clitest.Process {
		return clitest.Insist(t, func() *clitest.Process { return clitest.Start(t, nil, append(args, "--server", url)...) })
	}
	clitest.Eventually(t, "every node", func() bool { return strings.Count(ask("status").Exits(0).Stdout(), " ready ") == nodes })
	var r play.Report
	ask("bots", "--players", "8", "--duration", "3s", "--json").JSON(&r)
	if r.Connected != 8 || r.Elsewhere == 0 || r.Commands.Executed == 0 {
		t.Errorf("%+v", r)
	}
}

func checkGrace(t *testing.T, grace time.Duration, settings map[string]string) {
	t.Helper()
	if drain := must(time.ParseDuration(settings["TICKMESH_DRAIN_TIMEOUT"])); grace <= drain {
		t.Errorf("a drain of %v is cut short after %v", drain, grace)
	}
}
