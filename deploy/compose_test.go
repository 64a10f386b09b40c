package deploy_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

type service struct {
	Image                   string
	Command, Ports, Volumes []string
	Secrets                 []string
	Environment             map[string]string
	Grace                   time.Duration `yaml:"stop_grace_period"`
	Healthcheck             struct{ Test []string }
	Networks                struct {
		Default struct {
			IP string `yaml:"ipv4_address"`
		}
	}
}

// project is the Compose file, with its containers on loopback.
type project struct {
	Services map[string]service
	Secrets  map[string]struct{ Environment string }

	dotEnv map[string]string
	ips    map[string]string
	hosts  *strings.Replacer
}

func loadProject(t *testing.T) *project {
	// A password that begins like a number is what NATS's parser is likely to stumble over.
	p := &project{ips: map[string]string{}, dotEnv: map[string]string{
		"CLUSTER_SECRET": secret.New().Reveal(), "NODE_PASSWORD": "12e4ab", "BACKEND_PASSWORD": "3kb7",
	}}
	decode([]byte(os.Expand(string(read("compose/compose.yaml")), func(reference string) string {
		name, _, _ := strings.Cut(reference, ":")
		_, fallback, _ := strings.Cut(reference, ":-")
		return cmp.Or(p.dotEnv[name], fallback)
	})), p)
	var pairs []string
	prefix := subnet(t)
	for name, s := range p.Services {
		p.ips[name] = fmt.Sprint(prefix, 1+len(p.ips))
		pairs = append(pairs, name, p.ips[name])
		if s.Networks.Default.IP != "" {
			pairs = append(pairs, s.Networks.Default.IP, p.ips[name])
		}
	}
	p.hosts = strings.NewReplacer(pairs...)
	return p
}

// mapped is a setting as it has to be outside a service's container.
func (p *project) mapped(name, value string) string {
	if value == name {
		return value // its name, and not its address
	}
	return strings.ReplaceAll(p.hosts.Replace(value), "0.0.0.0", p.ips[name])
}

func (p *project) startNATS(t *testing.T, name string) {
	s, root := p.Services[name], t.TempDir()
	if s.Image != "nats:"+server.VERSION {
		t.Errorf("%s runs %s, and this test %s", name, s.Image, server.VERSION)
	}
	for key, value := range s.Environment {
		t.Setenv(key, p.mapped(name, value))
	}
	for _, volume := range s.Volumes {
		if parts := strings.Split(volume, ":"); strings.HasPrefix(volume, ".") {
			must(0, os.MkdirAll(filepath.Dir(root+parts[1]), 0o700))
			must(0, os.WriteFile(root+parts[1], []byte(p.mapped(name, string(read("compose/"+parts[0])))), 0o600))
		}
	}
	options := must(server.ProcessConfigFile(root + s.Command[1]))
	if !slices.Contains(s.Volumes, name+":"+options.StoreDir) {
		t.Errorf("%s keeps its store outside its volume", name)
	}
	hosts := []string{options.Host, options.Cluster.Host}
	for _, route := range options.Routes {
		hosts = append(hosts, route.Hostname())
	}
	if slices.ContainsFunc(hosts, func(host string) bool { return !net.ParseIP(host).IsLoopback() }) {
		t.Fatalf("%s has the addresses %q, which are not all services", name, hosts)
	}
	options.StoreDir, options.NoSigs = root+options.StoreDir, true
	running := must(server.NewServer(options))
	running.Start()
	t.Cleanup(func() { running.Shutdown(); running.WaitForShutdown() })
}

func (p *project) settings(t *testing.T, name string) map[string]string {
	s, settings := p.Services[name], map[string]string{"TICKMESH_DATA": t.TempDir()}
	for key, value := range s.Environment {
		settings[key] = p.mapped(name, value)
	}
	if mounted, ok := strings.CutPrefix(settings["TICKMESH_SECRET_FILE"], "/run/secrets/"); ok && slices.Contains(s.Secrets, mounted) {
		settings["TICKMESH_SECRET_FILE"] = clitest.File(t, mounted, p.dotEnv[p.Secrets[mounted].Environment])
	}
	// Docker forwards the public port to the node's own.
	_, public, _ := net.SplitHostPort(settings["TICKMESH_PUBLIC_ADDR"])
	if !slices.Contains(s.Ports, public+":"+settings["TICKMESH_UDP_PORT"]+"/udp") {
		t.Errorf("%s does not publish the port in its tokens", name)
	}
	settings["TICKMESH_PUBLIC_ADDR"] = net.JoinHostPort(p.ips[name], settings["TICKMESH_UDP_PORT"])
	checkGrace(t, s.Grace, settings)
	return settings
}

func TestCompose(t *testing.T) {
	p := loadProject(t)
	var exports atomic.Int32
	jaeger := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { exports.Add(1) })}
	go jaeger.Serve(must(net.Listen("tcp", p.mapped("jaeger", p.Services["jaeger"].Environment["COLLECTOR_OTLP_HTTP_HOST_PORT"])))) //nolint:errcheck // until Close
	defer jaeger.Close()
	nodes := map[string]*clitest.Process{}
	for _, name := range slices.Sorted(maps.Keys(p.Services)) {
		if strings.HasPrefix(name, "nats-") {
			p.startNATS(t, name)
		} else if strings.HasPrefix(name, "node-") {
			nodes[name] = start(t, p.settings(t, name), "serve")
		}
	}
	for name, n := range nodes {
		ready(t, n)
		clitest.Insist(t, func() *clitest.Process {
			return start(t, p.settings(t, name), p.Services[name].Healthcheck.Test[2:]...)
		}).Exits(0)
	}
	backend := "nats://backend:" + p.dotEnv["BACKEND_PASSWORD"] + "@" + p.ips["nats-1"] + ":4222"
	playAsBackend(t, backend, 3)
	checkConfined(t, backend)
	clitest.Eventually(t, "traces", func() bool { return exports.Load() > 0 })

	var prometheus struct {
		Jobs []struct {
			Static []struct{ Targets []string } `yaml:"static_configs"`
		} `yaml:"scrape_configs"`
	}
	decode(read("compose/prometheus.yml"), &prometheus)
	var served string
	for name := range nodes {
		i := slices.IndexFunc(prometheus.Jobs[0].Static[0].Targets, func(target string) bool { return strings.HasPrefix(target, name+":") })
		status, metrics := get("http://" + p.hosts.Replace(prometheus.Jobs[0].Static[0].Targets[i]) + "/metrics")
		served += metrics
		if status != http.StatusOK {
			t.Errorf("%s answers Prometheus with %d", name, status)
		}
	}
	checkDashboard(t, served)

	must(0, nodes["node-1"].Signal(syscall.SIGTERM))
	nodes["node-1"].Exits(0)
}

// checkConfined has a backend try to drain a node, and to publish a frame and an event to other backends.
func checkConfined(t *testing.T, url string) {
	clitest.Start(t, nil, "drain", "node-1", "--server", url).Exits(1).Says("no tickmesh node is serving")
	nc := testkit.DialNATS(t, url)
	heard := must(nc.SubscribeSync("tickmesh.*.own.*"))
	for _, kind := range []string{"state", "event", "last"} {
		must(0, nc.Publish("tickmesh."+kind+".own.main", nil))
	}
	if first := must(heard.NextMsg(time.Minute)); first.Subject != "tickmesh.last.own.main" {
		t.Errorf("a backend has published on %s", first.Subject)
	}
}

// checkDashboard looks for every metric that a query names, and for each label that it groups by.
func checkDashboard(t *testing.T, served string) {
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	must(0, json.Unmarshal(read("compose/grafana/tickmesh.json"), &dashboard))
	metric, grouping := regexp.MustCompile(`\b(tickmesh|process|go)_\w+`), regexp.MustCompile(`by \((\w+)\)`)
	checked := 0
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			names, label := metric.FindAllString(target.Expr, -1), `[ {]`
			if by := grouping.FindStringSubmatch(target.Expr); by != nil && by[1] != "instance" {
				label = `\{(.*,)?` + by[1] + "="
			}
			if len(names) == 0 {
				t.Errorf("%s: no metric in %s", panel.Title, target.Expr)
			}
			for _, name := range names {
				checked++
				if !regexp.MustCompile(`(?m)^` + name + label).MatchString(served) {
					t.Errorf("%s: no node serves %s%s", panel.Title, name, label)
				}
			}
		}
	}
	if checked == 0 {
		t.Error("the dashboard has no query")
	}
}
