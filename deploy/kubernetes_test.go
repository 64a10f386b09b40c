package deploy_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/cluster/capacity"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

type probe struct {
	Get struct{ Path, Port string } `yaml:"httpGet"`
}

type container struct {
	Args []string
	Env  []struct {
		Name, Value string
		From        struct {
			Field struct {
				Path string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
		} `yaml:"valueFrom"`
	}
	Ports []struct {
		Name     string
		Port     int `yaml:"containerPort"`
		HostPort int `yaml:"hostPort"`
	}
	Mounts []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	Startup   probe `yaml:"startupProbe"`
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
}

func (c container) address(ip, port string) string {
	for _, p := range c.Ports {
		if p.Name == port {
			return fmt.Sprint(ip, ":", p.Port)
		}
	}
	panic("the container has no port " + port)
}

// settings does the kubelet's part: fields, references to earlier variables, and volumes.
func (c container) settings(pod, ip, root string) map[string]string {
	settings := map[string]string{}
	fields := map[string]string{"metadata.name": pod, "status.podIP": ip, "status.hostIP": ip,
		"metadata.labels['topology.kubernetes.io/zone']": "zone-of-" + pod, "metadata.labels['topology.kubernetes.io/region']": "eu-west-1"}
	for _, v := range c.Env {
		value := regexp.MustCompile(`\$\(\w+\)`).ReplaceAllStringFunc(v.Value, func(ref string) string { return settings[ref[2:len(ref)-1]] })
		for _, m := range c.Mounts {
			if rest, ok := strings.CutPrefix(value, m.Path+"/"); ok {
				value = filepath.Join(root, m.Name, rest)
			}
		}
		settings[v.Name] = strings.ReplaceAll(value, "0.0.0.0", ip) + fields[v.From.Field.Path]
	}
	return settings
}

func TestKubernetes(t *testing.T) {
	var set struct {
		Spec struct {
			Template struct {
				Spec struct {
					Grace      int `yaml:"terminationGracePeriodSeconds"`
					Containers []container
				}
			}
		}
	}
	var gossip, nats struct {
		Metadata struct{ Name string }
		Spec     struct {
			Ports []struct {
				Target string `yaml:"targetPort"`
			}
		}
	}
	decode(read("kubernetes/nodes.yaml"), &set)
	decode(read("kubernetes/services.yaml"), &gossip, &nats)
	c, s, prefix := set.Spec.Template.Spec.Containers[0], secret.New(), subnet(t)
	ips, roots := []string{prefix + "1", prefix + "2", prefix + "3", prefix + "4"}, []string{t.TempDir(), t.TempDir(), t.TempDir(), t.TempDir()}
	pods := make([]*clitest.Process, len(ips))
	create := func(i int) {
		must(0, os.MkdirAll(filepath.Join(roots[i], "secret"), 0o700))
		must(0, os.WriteFile(filepath.Join(roots[i], "secret", "secret"), []byte(s.Reveal()), 0o600))
		settings := c.settings(fmt.Sprint("tickmesh-", i), ips[i], roots[i])
		settings["TICKMESH_JOIN"] = strings.ReplaceAll(settings["TICKMESH_JOIN"], gossip.Metadata.Name, strings.Join(ips, ","))
		if !strings.HasPrefix(settings["TICKMESH_DATA"], roots[i]) {
			t.Fatal("the store is outside its volume")
		}
		if p := c.Ports[0]; p.HostPort != p.Port || settings["TICKMESH_PUBLIC_ADDR"] != c.address(ips[i], p.Name) {
			t.Error("the address in tokens is not the machine's port")
		}
		checkGrace(t, time.Duration(set.Spec.Template.Spec.Grace)*time.Second, settings)
		pods[i] = start(t, settings, c.Args...)
	}
	probed := func(i int, p probe) int {
		status, _ := get("http://" + c.address(ips[i], p.Get.Port) + p.Get.Path)
		return status
	}
	await := func(i int) {
		ready(t, pods[i])
		clitest.Eventually(t, "the probes", func() bool { return probed(i, c.Liveness) == http.StatusOK && probed(i, c.Readiness) == http.StatusOK })
	}

	// A pod that waits for the others must be neither restarted nor put into service.
	create(0)
	clitest.Eventually(t, "the startup probe", func() bool { return probed(0, c.Startup) == http.StatusOK })
	if probed(0, c.Readiness) == http.StatusOK {
		t.Error("a pod is ready without a store")
	}
	create(1)
	create(2)
	for i := range 3 {
		await(i)
	}
	create(3) // the autoscaler's
	await(3)

	// An update replaces a pod, which comes back on its volume at another address.
	must(0, pods[2].Signal(syscall.SIGTERM))
	pods[2].Exits(0)
	ips[2] = prefix + "5"
	create(2)
	await(2)
	playAsBackend(t, "nats://backend:"+s.BackendPassword()+"@"+c.address(ips[3], nats.Spec.Ports[0].Target), 4)
}

// A pod may have no more cores than it requests.
func TestTheAutoscalerAddsAPodBeforeAnyIsFull(t *testing.T) {
	var scaler struct {
		Spec struct {
			Least   float64 `yaml:"minReplicas"`
			Metrics []struct {
				Resource struct {
					Target struct {
						Percent float64 `yaml:"averageUtilization"`
					}
				}
			}
		}
	}
	decode(read("kubernetes/scaling.yaml"), new(any), &scaler)
	const tolerance = 1.1 // within which Kubernetes does not scale
	pods, target, full := scaler.Spec.Least, scaler.Spec.Metrics[0].Resource.Target.Percent, 100*capacity.NewUpTo
	if target <= 0 || target*tolerance >= full || target*pods/(pods-1) > full {
		t.Errorf("a node is full at %v%%, and the target for %v pods, of which one may fail, is %v%%", full, pods, target)
	}
}
