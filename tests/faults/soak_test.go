//go:build soak && linux

package faults

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol/player"
)

var (
	soakLength  = flag.Duration("length", 45*time.Minute, "how long the soak makes matches")
	soakMatches = flag.Int("matches", 0, "how many it makes; by default 10,000 in 45 minutes")
	faultEvery  = flag.Duration("every", time.Minute, "the time from one of its faults to the next")
)

const (
	// retention is short, so that the disk can be seen to empty.
	retention = 2 * time.Minute
	maxStore  = 256 << 20
	// maxRunning keeps the matches that a fault has held up from swamping the machine afterwards.
	maxRunning = 24
	// maxBreaches are printed, and the rest only counted.
	maxBreaches = 200
)

// A soak is a cluster in which matches come and go. It notes each breach, and goes on.
type soak struct {
	*cluster
	began  time.Time
	ended  chan testimony
	guests sync.WaitGroup // the joins that are abandoned

	tallies sync.Mutex
	counts  map[string]int
}

func TestSoak(t *testing.T) {
	total := cmp.Or(*soakMatches, int(*soakLength*10000/(45*time.Minute)))
	c := newCluster(t, setup{flags: []string{"--retention", retention.String(), "--max-store", fmt.Sprint(maxStore)}})
	s := &soak{cluster: c, began: time.Now(), ended: make(chan testimony, total+3*len(kinds)), counts: map[string]int{}}
	var auditor, matches, faults sync.WaitGroup
	auditor.Go(s.auditAll)

	// What a node makes once, at its first match of a kind, belongs to the baseline.
	for n := range 3 * len(kinds) {
		id := c.newID()
		matches.Go(func() { s.run(id, n, false) })
	}
	matches.Wait()
	use := s.baseline()

	playing, stop := context.WithCancel(c.life)
	began := time.Now()
	faults.Go(func() { s.breakNodes(playing, use) })
	running, gap := make(chan struct{}, maxRunning), *soakLength/time.Duration(total)
	for n := range total {
		time.Sleep(max(gap/2, time.Until(began.Add(time.Duration(n)*gap))))
		running <- struct{}{}
		id := c.newID()
		matches.Go(func() {
			s.run(id, n, true)
			<-running
		})
	}
	matches.Wait()
	took := time.Since(began)
	stop()
	faults.Wait()
	close(s.ended)
	auditor.Wait()
	s.guests.Wait()
	s.subside(use)
	s.readLogs()
	s.report(total, took, use)
}

func (s *soak) count(what string, n int) int {
	s.tallies.Lock()
	defer s.tallies.Unlock()
	s.counts[what] += n
	return s.counts[what]
}

func (s *soak) logf(format string, args ...any) {
	fmt.Fprintf(s.t.Output(), "%s %s\n", time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}

// breach fails the test for an error that is not nil, and reports whether it did.
func (s *soak) breach(what string, err error) bool {
	if err == nil {
		return false
	}
	if v, ok := errors.AsType[violation](err); ok {
		s.count(fmt.Sprint("breaches of invariant ", v.invariant), 1)
	}
	if s.t.Fail(); s.count("breaches", 1) <= maxBreaches {
		s.logf("BREACH, seed %d: %s: %v", *seed, what, err)
	}
	return true
}

// auditAll follows the store throughout, and holds each match that ends against it.
func (s *soak) auditAll() {
	type hearing struct {
		testimony
		since time.Time
	}
	var open, closed []hearing
	for more := true; more || len(open) > 0; time.Sleep(time.Second) {
		for waiting := true; more && waiting; {
			var t testimony
			select {
			case t, more = <-s.ended:
				if more {
					open = append(open, hearing{t, time.Now()})
				}
			default:
				waiting = false
			}
		}
		unread := s.history.update(s.any(&s.admins))
		for _, err := range s.history.broken {
			s.breach("the store", err)
		}
		s.history.broken = nil
		open = slices.DeleteFunc(open, func(h hearing) bool {
			z := s.history.zone(h.id)
			if err := h.against(z); err != nil && time.Since(h.since) < patience {
				return false // a replica may lag
			} else if err == nil {
				s.tally(h.testimony, z)
			} else {
				s.breach(h.id, errors.Join(err, unread))
			}
			closed = append(closed, hearing{testimony{match: &match{id: h.id}}, time.Now()})
			return true
		})
		// Whatever is written about a match once it is forgotten is out of order, and so a breach.
		for ; len(closed) > 0 && time.Since(closed[0].since) > retention; closed = closed[1:] {
			delete(s.history.zones, closed[0].id)
		}
	}
}

func (s *soak) tally(t testimony, z *zone) {
	if t.warmUp {
		return
	}
	s.count("matches that passed the audit", 1)
	for _, each := range append(slices.Collect(maps.Values(z.outlying)), z) {
		s.count("takeovers and handovers", max(len(each.epochs)-1, 0))
		s.count("audited: journal records", int(each.records))
	}
	s.count("audited: final commands", len(z.commands))
	s.count("audited: key events", len(z.stream))
	for _, b := range t.bots {
		s.count("audited: clients' hashes", b.stats.HashesChecked)
		s.count("players' changes of zone", int(b.visits))
		for _, f := range b.fates {
			if f.stage == player.Dropped {
				s.count("audited: commands reported as dropped", 1)
			}
		}
	}
}

// breakNodes deals the faults in turn. A restart would wipe a leak out, so the first node is only ever
// paused: it lives through every match, and takes over from the others.
func (s *soak) breakNodes(playing context.Context, use *usage) {
	random := rand.New(rand.NewPCG(*seed, 0))
	next := time.Now().Add(*faultEvery / 2)
	for n := 0; pause(playing, time.Until(next)); n, next = n+1, next.Add(*faultEvery) {
		s.sample(use)
		name, p := []string{"kill", "stop", "drain"}[n%3], s.nodes[1+random.IntN(2)]
		if name == "stop" {
			p = s.nodes[n/3%3]
		}
		lasts := []time.Duration{time.Second, 3 * time.Second, 8 * time.Second, 15 * time.Second}[random.IntN(4)]
		s.logf("%s %s, for %v; %d matches have ended, %d breaches", name, p.name, lasts, s.count("matches made and ended", 0), s.count("breaches", 0))
		s.count("faults: "+name, 1)
		s.befall(p, name, lasts)
		s.breach("the recovery from a "+name+" of "+p.name, within(patience, s.revive))
	}
}

func (s *soak) befall(p *process, fault string, lasts time.Duration) {
	if fault == "stop" {
		p.signal(syscall.SIGSTOP)
		time.Sleep(lasts)
		p.signal(syscall.SIGCONT)
		return
	}
	if fault == "drain" {
		p.signal(syscall.SIGTERM)
		s.breach("the drain of "+p.name, within(patience, func() error {
			code, gone := p.exited()
			return cmp.Or(unless(gone, "it is still running"), unless(code == 0, "it has exited with %d", code))
		}))
	}
	p.kill()
	time.Sleep(lasts)
	p.start()
}

// revive starts a node that has died by itself, and says what keeps the cluster from being whole.
func (s *soak) revive() error {
	for _, p := range s.nodes {
		if code, gone := p.exited(); gone {
			s.breach(p.name, fmt.Errorf("it has exited by itself, with %d:\n%s", code, p.tail()))
			time.Sleep(time.Second)
			p.start()
		}
		if got := p.readyz(); got != http.StatusOK {
			return fmt.Errorf("/readyz of %s gives %d", p.name, got)
		}
	}
	return s.whole()
}

func (s *soak) readLogs() {
	for _, p := range s.nodes {
		log, err := os.ReadFile(p.log)
		failed := bytes.Count(log, []byte("an actor failed"))
		s.breach("the log of "+p.name, cmp.Or(err, unless(failed == 0, "%d actors have failed", failed)))
	}
}

func (s *soak) report(total int, took time.Duration, use *usage) {
	for _, what := range []string{"audited: final commands", "audited: key events", "audited: clients' hashes"} {
		s.breach(what, unless(s.count(what, 0) > 0, "there were none"))
	}
	faults := s.count("faults: kill", 0) + s.count("faults: stop", 0) + s.count("faults: drain", 0)
	s.breach(unsupplied, unless(s.count(unsupplied, 0) <= faults, "there are more of them than faults"))
	passed := s.count("matches that passed the audit", 0)
	s.breach("the audit", unless(passed == total, "%d of %d matches have passed it", passed, total))
	var cpu time.Duration
	for _, p := range s.nodes {
		p.kill() // only then does its time count
	}
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var r syscall.Rusage
		s.check(syscall.Getrusage(who, &r))
		cpu += time.Duration(r.Utime.Nano() + r.Stime.Nano())
	}
	s.count("breaches", 0)
	w := tabwriter.NewWriter(s.t.Output(), 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "\nplayed for\t%v\nin all\t%v\nCPU of nodes, bots and audit\t%v\n", took.Round(time.Second), time.Since(s.began).Round(time.Second), cpu.Round(time.Second))
	for _, what := range slices.Sorted(maps.Keys(s.counts)) {
		fmt.Fprintf(w, "%s\t%d\n", what, s.counts[what])
	}
	fmt.Fprintln(w)
	use.print(w)
	s.check(w.Flush())
}
