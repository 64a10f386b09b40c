//go:build soak && linux

package faults

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	observed "github.com/tickmesh/tickmesh/internal/observe/history"
)

// resources are what a node must give back. In the long soak a node has some 3,000 matches and 10,000
// joins, so a leak of one goroutine or subscription in a hundred joins, or of 1 KiB a join, is a breach.
var resources = []struct {
	name  string
	slack int // above the baseline, afterwards
	peak  int // the most at any time, if that is stated
}{
	// This must stay below the 10,000 KiB that such a leak comes to.
	{name: "heap, KiB", slack: 8 << 10},
	// The scheduler keeps up to 64 waiting.
	{name: "goroutines", slack: 64 + 16},
	{name: "open files", slack: 16},
	{name: "NATS subscriptions, the node's own", slack: 2},
	{name: "NATS subscriptions, of its server", slack: 40},
	{name: "metric series", slack: 20},
	{name: "matches"},
	{name: "peers"},
	{name: "messages in the streams"},
	{name: "disk, KiB", slack: replicationLogs >> 10, peak: (maxStore + replicationLogs) >> 10},
}

// replicationLogs is the room that JetStream takes beside the streams.
const replicationLogs = 64 << 20

// A reading is one node's use of each resource.
type reading map[string]int

// usage has a reading of each node.
type usage struct {
	nodes               []*process
	before, peak, after [3]reading
}

func (s *soak) fetch(p *process, path string) (string, error) {
	ctx, cancel := context.WithTimeout(s.life, 20*time.Second)
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.ip+":7451"+path, nil) // it is well formed
	request.Header.Set("Authorization", "Bearer "+s.secret.AdminToken())
	response, err := probes.Transport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), cmp.Or(err, unless(response.StatusCode == http.StatusOK, "%s gives %s", path, response.Status))
}

func (s *soak) measure(i int) (reading, error) {
	r, p := reading{}, s.nodes[i]
	// A pool is empty after two collections.
	_, first := s.fetch(p, "/debug/pprof/heap?gc=1")
	_, second := s.fetch(p, "/debug/pprof/heap?gc=1")
	metrics, err := s.fetch(p, "/metrics")
	gauges := map[string]string{"go_memstats_heap_alloc_bytes": "heap, KiB", "go_goroutines": "goroutines",
		"process_open_fds": "open files", "tickmesh_zones": "matches", "tickmesh_peers": "peers"}
	for line := range strings.Lines(metrics) {
		if series, text, _ := strings.Cut(strings.TrimSpace(line), " "); series != "#" {
			r["metric series"]++
			if value, err := strconv.ParseFloat(text, 64); err == nil && gauges[series] != "" {
				r[gauges[series]] = int(value)
			}
		}
	}
	r["heap, KiB"] >>= 10
	disk := int64(0)
	_ = filepath.WalkDir(p.data, func(_ string, entry fs.DirEntry, err error) error { // files come and go meanwhile
		if err == nil {
			if info, err := entry.Info(); err == nil {
				disk += info.Size()
			}
		}
		return nil
	})
	r["disk, KiB"] = int(disk >> 10)
	err = errors.Join(first, second, err, s.measureNATS(i, r))
	return r, cmp.Or(err, unless(len(r) == len(resources), "it has only %v", r))
}

func (s *soak) measureNATS(i int, r reading) error {
	var connz server.Connz
	var statz server.AccountStatz
	if err := cmp.Or(s.askServer(i, "CONNZ", &connz), s.askServer(i, "STATZ", &statz)); err != nil {
		return err
	}
	for _, c := range connz.Conns {
		if c.IP != s.network.bridge() {
			r["NATS subscriptions, the node's own"] += int(c.NumSubs)
		}
	}
	for _, account := range statz.Accounts {
		r["NATS subscriptions, of its server"] += int(account.NumSubs)
	}
	js, err := jetstream.New(s.admins[i])
	if err != nil {
		return err
	}
	streams := js.ListStreams(s.life)
	for info := range streams.Info() {
		if info.Config.Name != observed.Stream { // it has a limit of its own, and no retention
			r["messages in the streams"] += int(info.State.Msgs)
		}
	}
	return streams.Err()
}

// askServer reads what NATS tells any account about itself. Every server answers.
func (s *soak) askServer(i int, what string, data any) error {
	nc := s.admins[i]
	sub, err := nc.SubscribeSync(nc.NewInbox())
	if err != nil {
		return err
	}
	defer func() { _ = sub.Unsubscribe() }()
	for err = nc.PublishRequest("$SYS.REQ.ACCOUNT.PING."+what, sub.Subject, nil); err == nil; {
		m, err := sub.NextMsg(5 * time.Second)
		if err != nil {
			return fmt.Errorf("%s: %w", what, err)
		}
		var reply struct {
			Server server.ServerInfo
			Data   json.RawMessage
		}
		if json.Unmarshal(m.Data, &reply) == nil && reply.Server.Name == s.nodes[i].name {
			return json.Unmarshal(reply.Data, data)
		}
	}
	return err
}

func (s *soak) baseline() *usage {
	u := &usage{nodes: s.nodes}
	for i := range s.nodes {
		await(s.t, "a node at rest", func() (err error) {
			time.Sleep(time.Second)
			u.before[i], err = s.measure(i)
			return cmp.Or(err, unless(u.before[i]["matches"]+u.before[i]["peers"] == 0, "it has %v", u.before[i]))
		})
		u.before[i]["messages in the streams"], u.peak[i] = 0, reading{} // those of the warm-up expire too
	}
	s.saveProfiles("before")
	return u
}

// sample raises the peaks. It comes just before a fault, when the cluster is whole.
func (s *soak) sample(u *usage) {
	for i, p := range s.nodes {
		r, err := s.measure(i)
		if err != nil {
			s.logf("no sample of %s: %v", p.name, err)
			continue
		}
		for name, value := range r {
			u.peak[i][name] = max(u.peak[i][name], value)
		}
		if i == 0 {
			s.logf("%s has %d KiB of heap, %d goroutines and %d KiB on disk", p.name, r["heap, KiB"], r["goroutines"], r["disk, KiB"])
		}
	}
}

// subside waits for the retention to pass, and for every resource to be back within its bound.
func (s *soak) subside(u *usage) {
	s.logf("every match has ended; waiting for the retention of %v", retention)
	var excess []error
	_ = within(retention+patience, func() error {
		time.Sleep(10 * time.Second)
		excess = []error{s.revive()}
		for i, p := range s.nodes {
			var err error
			u.after[i], err = s.measure(i)
			excess = append(excess, err)
			for _, r := range resources {
				got, bound, peak := u.after[i][r.name], u.before[i][r.name]+r.slack, u.peak[i][r.name]
				excess = append(excess, unless(got <= bound, "%s of %s: %d, and the bound is %d", r.name, p.name, got, bound),
					unless(r.peak == 0 || peak <= r.peak, "%s of %s: %d at its peak, and the bound is %d", r.name, p.name, peak, r.peak))
			}
		}
		return errors.Join(excess...)
	})
	for _, err := range excess {
		s.breach("afterwards", err)
	}
	s.saveProfiles("after")
}

// saveProfiles puts what shows a leak's origin beside the logs.
func (s *soak) saveProfiles(when string) {
	for _, p := range s.nodes {
		for suffix, path := range map[string]string{"heap.prof": "heap?gc=1", "goroutines.txt": "goroutine?debug=1"} {
			body, err := s.fetch(p, "/debug/pprof/"+path)
			name := fmt.Sprintf("%s-%s-%s", strings.TrimSuffix(p.log, ".log"), when, suffix)
			if err = cmp.Or(err, os.WriteFile(name, []byte(body), 0o600)); err != nil {
				s.logf("no profile of %s: %v", p.name, err)
			}
		}
	}
}

func (u *usage) print(w io.Writer) {
	fmt.Fprintln(w, "resource\tnode\tbaseline\tpeak\tafterwards\tbound")
	for _, r := range resources {
		for i, p := range u.nodes {
			name := p.name
			if i == 0 {
				name += ", never restarted"
			}
			fmt.Fprintf(w, "%s\t%s\t%d\t%d\t%d\t%d\n", r.name, name, u.before[i][r.name], u.peak[i][r.name], u.after[i][r.name], u.before[i][r.name]+r.slack)
		}
	}
}
