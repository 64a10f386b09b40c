//go:build faults && linux

package faults

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

const examples = "../../examples/backends/"

// defaultExpiry is that of a client's pull, and of an event in flight. The examples must never wait it out.
const defaultExpiry = 30 * time.Second

var languages = []string{"go", "node", "python"}

// readers are the example backends, which follow one match.
type readers struct {
	*cluster
	programs map[string]*clitest.Process
	sent     int
}

func startReaders(t testing.TB) *readers {
	python, _ := filepath.Abs("../../.tools/python/bin/python")
	for _, needed := range []string{python, examples + "node/node_modules"} {
		if _, err := os.Stat(needed); err != nil {
			clitest.Skip(t, "run examples/backends/install")
		}
	}
	r := &readers{cluster: newCluster(t, setup{}), programs: map[string]*clitest.Process{}}
	built := filepath.Join(t.TempDir(), "events")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", built, examples+"go").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for language, command := range map[string][]string{"go": {built}, "node": {"node", examples + "node/events.js"}, "python": {python, examples + "python/events.py"}} {
		r.programs[language] = clitest.StartProgram(t, command[0], r.variables(language), command[1:]...)
	}
	must(r.cluster, api.Client.Create, api.Create{ID: "m", Settings: api.Settings{Game: "relay", Scheme: api.Scheme{Mode: "bucket"}, MinPlayers: new(0)}})
	r.send()
	r.arrivals()
	return r
}

func (r *readers) variables(backend string) []string {
	user, password := r.secret.Backend(backend)
	var urls []string
	for _, p := range r.nodes {
		urls = append(urls, "tls://"+p.ip+":4222")
	}
	return []string{"NATS_URL=" + strings.Join(urls, ","), "NATS_USER=" + user, "NATS_PASSWORD=" + password,
		"NATS_CA=" + clitest.File(r.t, "ca.pem", string(r.secret.CA()))}
}

func (r *readers) send() {
	r.sent++
	must(r.cluster, api.Client.Command, api.Command{ID: "m", Key: fmt.Sprint(r.sent), Data: []byte("result")})
}

// arrivals waits until each backend has printed every event once and in order, and says when that was.
func (r *readers) arrivals() map[string]time.Time {
	at := map[string]time.Time{}
	clitest.Eventually(r.t, "every event in every language", func() bool {
		for language, p := range r.programs {
			lines := strings.Split(p.Stdout(), "\n")
			for i, line := range lines[:len(lines)-1] {
				var event struct{ Seq int }
				if err := json.Unmarshal([]byte(line), &event); err != nil || event.Seq != i+1 {
					r.t.Fatalf("event %d in %s is %s", i+1, language, line)
				}
			}
			if !p.Running() {
				r.t.Fatalf("the backend in %s has ended", language)
			}
			if len(lines) > r.sent && at[language].IsZero() {
				at[language] = time.Now()
			}
		}
		return len(at) == len(r.programs)
	})
	return at
}

// kill makes a node lead every consumer, and kills it. It returns how long after that each backend had the event
// of a command that was sent at once.
func (r *readers) kill(victim *process) map[string]time.Duration {
	for _, language := range languages {
		consumer := schema.EventStream + ".~" + language + "~results"
		await(r.t, victim.name+" to lead "+consumer, func() error {
			ctx, cancel := context.WithTimeout(r.life, tryFor)
			defer cancel()
			var info server.ConsumerInfo
			if err := journal.CallJetStream(ctx, r.any(&r.admins), "CONSUMER.INFO."+consumer, nil, &info); err != nil || info.Cluster.Leader == victim.name {
				return err
			}
			heir := server.JSApiLeaderStepdownRequest{Placement: &server.Placement{Preferred: victim.name}}
			return cmp.Or(journal.CallJetStream(ctx, r.any(&r.admins), "CONSUMER.LEADER.STEPDOWN."+consumer, heir, nil), fmt.Errorf("%q does", info.Cluster.Leader))
		})
	}
	r.send() // which may still be on its way
	victim.kill()
	killed := time.Now()
	r.send()
	answered, delays := time.Now(), map[string]time.Duration{}
	for language, at := range r.arrivals() {
		delays[language] = at.Sub(killed)
		if late := at.Sub(answered); late > defaultExpiry*2/3 {
			r.t.Errorf("the backend in %s has waited %v, as if for a default timeout", language, late)
		}
	}
	victim.start()
	r.settle()
	return delays
}

// storeAgain gives the last event a second place in the stream, as a backend sees it when damage has been repaired.
func (r *readers) storeAgain() {
	await(r.t, "the last event to be stored again", func() error {
		nc := r.any(&r.admins)
		last, err := nc.Request("$JS.API.DIRECT.GET."+schema.EventStream+".tickmesh.event.m.message", nil, tryFor)
		if err != nil {
			return err
		}
		if seq := last.Header.Get("Tickmesh-Seq"); seq != fmt.Sprint(r.sent) {
			return fmt.Errorf("a replica is at event %q", seq)
		}
		again := &nats.Msg{Subject: "tickmesh.outbox.m.message", Data: last.Data,
			Header: nats.Header{"Tickmesh-Nonce": last.Header["Tickmesh-Nonce"], "Tickmesh-Seq": last.Header["Tickmesh-Seq"]}}
		_, err = nc.RequestMsg(again, tryFor)
		return err
	})
}

func TestBackendsInThreeLanguages(t *testing.T) {
	t.Parallel()
	r := startReaders(t)
	for _, p := range r.nodes { // among them the one that a backend is connected to
		t.Log(r.kill(p))
	}
	r.send()
	r.arrivals()
	r.storeAgain()

	const pause = `
		import { jetstreamManager } from "@nats-io/jetstream";
		import { connect } from "@nats-io/transport-node";
		const { NATS_URL, NATS_USER, NATS_PASSWORD, NATS_CA } = process.env;
		const nats = await connect({ servers: NATS_URL.split(","), user: NATS_USER, pass: NATS_PASSWORD, tls: { caFile: NATS_CA } });
		const { consumers } = await jetstreamManager(nats, { timeout: 60_000 });
		const paused = await consumers.pause("TICKMESH_EVENTS", "results", new Date(Date.now() + 3_600_000));
		const resumed = await consumers.resume("TICKMESH_EVENTS", "results");
		console.log("paused:", paused.paused, resumed.paused);
		await nats.close();`
	script := exec.Command("node", "--input-type=module", "--eval", pause)
	script.Dir, script.Env = examples+"node", append(os.Environ(), r.variables("node")...)
	if out, err := script.CombinedOutput(); err != nil || !strings.Contains(string(out), "paused: true false") {
		t.Fatalf("%v: %s", err, out)
	}
	r.send()
	r.arrivals()
}

// BenchmarkBackends measures from the kill of the consumers' leader until each example has the next event.
func BenchmarkBackends(b *testing.B) {
	r, all := startReaders(b), map[string][]time.Duration{}
	for i := 0; b.Loop(); i++ {
		for language, delay := range r.kill(r.nodes[i%len(r.nodes)]) {
			all[language] = append(all[language], delay)
		}
	}
	for language, delays := range all {
		slices.Sort(delays)
		b.ReportMetric(float64(delays[len(delays)/2].Milliseconds()), language+"-median-ms")
		b.ReportMetric(float64(slices.Max(delays).Milliseconds()), language+"-worst-ms")
	}
}
