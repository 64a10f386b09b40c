//go:build faults && linux

// TestUpgrade copies this file into the fault suite of the last release, and builds that. So all that it uses
// is the release's own code: its client, its API types, and its bots and backend.

package faults

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/secret"
)

type outsideATest struct{ testing.TB }

func (outsideATest) Helper()                           {}
func (outsideATest) Fatal(args ...any)                 { log.Fatal(args...) }
func (outsideATest) Fatalf(format string, args ...any) { log.Fatalf(format, args...) }

type object = map[string]any

// init makes a match, plays it, and prints what is new ten times a second. The arguments are the secret's
// file, the request of match.create, and the nodes' addresses.
func init() {
	if os.Getenv(roleVariable) != "clients" {
		return
	}
	c := &cluster{t: outsideATest{}, life: context.Background()}
	key, err := secret.Load(os.Args[1])
	c.check(err)
	var request api.Create
	c.check(json.Unmarshal([]byte(os.Args[2]), &request))
	for i, ip := range os.Args[3:] {
		verify := key.MutualTLS()
		verify.Certificates = nil
		nc, err := nats.Connect("tls://"+ip+":4222", nats.UserInfo("backend", key.BackendPassword()), nats.Secure(verify),
			nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreDiscoveredServers(), nats.IgnoreAuthErrorAbort(),
			nats.ReconnectWait(100*time.Millisecond), nats.ReconnectBufSize(-1), nats.PingInterval(time.Second))
		c.check(err)
		c.backends, c.nodes = append(c.backends, nc), append(c.nodes, &process{name: string(rune('a' + i))})
	}
	m := c.enter(must(c, api.Client.Create, request))
	before, ordered := make([]told, len(m.bots)), 0
	for out := json.NewEncoder(os.Stdout); ; time.Sleep(100 * time.Millisecond) {
		orders, refusal := m.answered()
		var answered, bots []object
		for _, o := range orders[ordered:] {
			answered = append(answered, object{"Data": o.data, "Sent": o.sent, "Tick": o.tick})
		}
		ordered = len(orders)
		for i, b := range m.bots {
			bots = append(bots, b.news(&before[i]))
		}
		c.check(out.Encode(object{"Orders": answered, "Refusal": api.Code(refusal), "Bots": bots}))
	}
}

func (b *bot) news(before *told) object {
	ended, now := b.ended(), b.testimony()
	var fates, events, finals []object
	var wrong []string
	for _, f := range now.fates[len(before.fates):] {
		fates = append(fates, object{"Command": f.command, "Stage": f.stage})
	}
	for _, e := range now.events[len(before.events):] {
		events = append(events, object{"Seq": e.Seq, "Tick": e.Tick, "Kind": e.Kind, "Data": e.Data})
	}
	for r, tick := range now.finals {
		finals = append(finals, object{"Epoch": r.epoch, "Tick": tick})
	}
	for _, err := range now.wrong {
		if err != nil {
			wrong = append(wrong, err.Error())
		}
	}
	*before = now
	b.mu.Lock()
	defer b.mu.Unlock()
	news := object{"Name": b.name, "Fates": fates, "Events": events, "Finals": finals, "Wrong": wrong, "Stats": now.stats,
		"Issued": b.issued, "Settled": b.settled, "LastDone": b.lastDone, "Final": b.info.Final, "EpochAt": b.epochAt}
	if ended != nil {
		news["Ended"] = object{"Reason": ended.Reason, "Detail": ended.Detail}
	}
	return news
}
