//go:build faults && linux

package faults

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/api"
)

var (
	ticketsWaiting = flag.Int("waiting", 10_000, "how many tickets wait throughout BenchmarkQueue")
	ticketRate     = flag.Int("tickets", 1000, "how many new tickets BenchmarkQueue enters in a second")
	ticketsFor     = flag.Duration("tickets-for", 20*time.Second, "for how long")
)

// A crowd is a backend that enters tickets for 3 v 3 in one queue, and keeps all that it is told.
type crowd struct {
	*cluster
	asking sync.WaitGroup

	mu       sync.Mutex
	entered  map[string]time.Time // when the first request was sent
	outcomes map[string]api.Ticket
	waits    []time.Duration
	acks     []time.Duration
	cpu      time.Duration // of all nodes, while the tickets came
}

func newCrowd(c *cluster) *crowd {
	return &crowd{cluster: c, entered: map[string]time.Time{}, outcomes: map[string]api.Ticket{}}
}

// listen subscribes through a node.
func (w *crowd) listen(p *process) {
	nc := w.backends[slices.Index(w.nodes, p)]
	_, err := nc.Subscribe(api.TicketSubject("*"), func(m *nats.Msg) {
		var t api.Ticket
		if err := json.Unmarshal(m.Data, &t); err != nil {
			w.t.Error(err)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		if first, repeated := w.outcomes[t.Ticket]; !repeated {
			w.outcomes[t.Ticket], w.waits = t, append(w.waits, time.Since(w.entered[t.Ticket]))
		} else if !reflect.DeepEqual(first, t) {
			w.t.Errorf("a ticket has two outcomes: %+v and %+v", first, t)
		}
	})
	w.check(err)
	w.check(nc.Flush())
}

// repeat makes a request again until it succeeds, from any goroutine. Its timeout doubles, since a node works on each
// try for 10 s, and quick repeats would multiply the load on one that is behind.
func repeat[Request, Reply any](c *cluster, call func(api.Client, context.Context, Request) (Reply, error), r Request) Reply {
	for limit := tryFor; ; limit *= 2 {
		ctx, cancel := context.WithTimeout(c.life, limit)
		reply, err := call(api.Client{Conn: c.any(&c.backends)}, ctx, r)
		cancel()
		if err != nil && limit > patience/2 && c.life.Err() == nil {
			c.t.Errorf("%+v: %v", r, err)
			c.stopPlay() // the other requests end too
		}
		if err == nil || c.life.Err() != nil {
			return reply
		}
		time.Sleep(limit / 10)
	}
}

func (w *crowd) enter(id string, rating float64) {
	sent := time.Now()
	w.mu.Lock()
	w.entered[id] = sent
	w.mu.Unlock()
	repeat(w.cluster, api.Client.Enter, api.Enter{Ticket: id, Game: "relay", Teams: 2, TeamSize: 3, Timeout: "1h", Spread: api.Spread{Max: new(1000.0)},
		Party: []api.Entrant{{Player: "player-" + id, Rating: &rating, Data: []byte("hero")}}})
	w.mu.Lock()
	defer w.mu.Unlock()
	w.acks = append(w.acks, time.Since(sent))
}

// fill enters tickets whose ratings are too far apart ever to be matched.
func (w *crowd) fill(n int) {
	const atOnce = 100
	for worker := range atOnce {
		w.asking.Go(func() {
			for i := worker; i < n; i += atOnce {
				w.enter(fmt.Sprint("far", i), float64(10_000+1001*i))
			}
		})
	}
	w.asking.Wait()
	w.acks = nil
}

// stream enters tickets at a steady rate, whether or not the earlier ones are answered. With cancels, one in fifty is cancelled just
// when it may be being matched.
func (w *crowd) stream(name string, rate int, d time.Duration, cancels bool) {
	began := time.Now()
	for i := range int(d.Seconds() * float64(rate)) {
		time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / time.Duration(rate))))
		w.asking.Go(func() {
			id := fmt.Sprint(name, i)
			w.enter(id, 1400+200*rand.Float64())
			if cancels && i%50 == 0 {
				time.Sleep(rand.N(150 * time.Millisecond))
				repeat(w.cluster, api.Client.Cancel, id)
			}
		})
	}
	w.asking.Wait()
}

func (w *crowd) owner() (p *process) {
	await(w.t, "the queue's node", func() error {
		nodes := must(w.cluster, status, struct{}{}).Nodes
		i := slices.IndexFunc(nodes, func(n api.Node) bool { return n.Queue })
		if i >= 0 {
			p = w.node(nodes[i].Name)
		}
		return unless(i >= 0, "there is none")
	})
	return p
}

// audit demands that no ticket is lost, and that the matches hold exactly the seats that the outcomes name.
func (w *crowd) audit(waiting int) {
	var open []string
	await(w.t, "the outcomes", func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		open = nil
		for id := range w.entered {
			if _, told := w.outcomes[id]; !told {
				open = append(open, id)
			}
		}
		return unless(len(open) < waiting+6, "%d tickets have none, beside the %d that cannot be matched", len(open)-waiting, waiting)
	})
	for part := range slices.Chunk(open, 100) {
		for _, id := range part {
			w.asking.Go(func() {
				if t := repeat(w.cluster, api.Client.Ticket, id); t.Status != "waiting" {
					w.t.Errorf("%+v was not published", t)
				}
			})
		}
		w.asking.Wait()
	}
	await(w.t, "the seats", w.checkSeats)
}

func (w *crowd) checkSeats() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	unseated := 0
	for _, t := range w.outcomes {
		if t.Status == "matched" {
			unseated++
		}
	}
	for page := (api.Page{Next: "-"}); page.Next != ""; {
		page = must(w.cluster, api.Client.List, api.List{Limit: 500, After: page.Next})
		for _, m := range page.Matches {
			for _, p := range m.Players {
				if t := w.outcomes[strings.TrimPrefix(p.Player, "player-")]; t.Match != m.ID || t.Team != p.Team {
					return fmt.Errorf("match %s has %+v, whose ticket is %+v", m.ID, p, t)
				}
				unseated--
			}
		}
	}
	return unless(unseated == 0, "%d players who were matched have no seat", unseated)
}

// nodesCPU returns the time that the running nodes have used.
func (w *crowd) nodesCPU() (total time.Duration) {
	for _, p := range w.nodes {
		p.mu.Lock()
		if p.running != nil {
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.running.Pid)) // it may just have been killed
			if fields := strings.Fields(string(stat)); len(fields) > 14 {
				user, _ := strconv.Atoi(fields[13])
				system, _ := strconv.Atoi(fields[14])
				total += time.Duration(user+system) * 10 * time.Millisecond
			}
		}
		p.mu.Unlock()
	}
	return total
}

// play keeps some tickets waiting while more stream in, and may kill the queue's node halfway.
func (w *crowd) play(waiting, rate int, d time.Duration, kill bool) {
	w.fill(waiting)
	victim := w.owner()
	w.listen(w.nodes[(slices.Index(w.nodes, victim)+1)%len(w.nodes)])
	if kill {
		w.playing.Go(func() {
			time.Sleep(d/2 + rand.N(100*time.Millisecond))
			victim.kill()
		})
	}
	before := w.nodesCPU()
	w.stream("ticket", rate, d, kill)
	w.cpu = w.nodesCPU() - before
	if w.t.Failed() {
		w.t.FailNow()
	}
	w.audit(waiting)
}

func TestNoTicketIsLostOrMatchedTwiceWhenTheQueuesNodeIsKilled(t *testing.T) {
	t.Parallel()
	newCrowd(newCluster(t, setup{})).play(500, 100, 4*time.Second, true)
}

// BenchmarkQueue measures from each ticket's first request to its published outcome, which follows its match's creation.
func BenchmarkQueue(b *testing.B) {
	for _, name := range []string{"steady", "kill"} {
		b.Run(name, func(b *testing.B) {
			var waits, acks []time.Duration
			var cpu time.Duration
			for b.Loop() {
				// No player connects, so the nodes may hold far more seats than they could run.
				w := newCrowd(newCluster(b, setup{flags: []string{"--max-matches", "100000", "--max-peers", "100000", "--cores", "256"}}))
				w.play(*ticketsWaiting, *ticketRate, *ticketsFor, name == "kill")
				w.close()
				waits, acks, cpu = append(waits, w.waits...), append(acks, w.acks...), cpu+w.cpu
			}
			for what, all := range map[string][]time.Duration{"wait": waits, "ack": acks} {
				slices.Sort(all)
				for name, share := range map[string]float64{"p50": .5, "p99": .99, "max": 1} {
					b.ReportMetric(float64(all[int(share*float64(len(all)-1))].Milliseconds()), what+"-"+name+"-ms")
				}
			}
			b.ReportMetric(float64(len(waits)), "outcomes")
			if name == "steady" {
				b.ReportMetric(float64(cpu.Microseconds())/float64(len(acks)), "cpu-µs/ticket")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
