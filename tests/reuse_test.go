package tests

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game/plaza"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/replay"
)

func keyed(key string) string { return fmt.Sprintf(`"key": %q, %s`, key, quick) }

func TestARoomCodeIsUsedAgain(t *testing.T) {
	t.Parallel()
	r := startCluster(t, 3, node.Config{}, plaza.Game)
	r.run("one zone", reusesOneZone)
	r.run("many zones", reusesManyZones)
	r.run("a zone that only the earlier match had", replaysNoEarlierZone)
	r.run("a player who missed the end", missesTheEnd)
}

func reusesOneZone(r *rig) {
	reader := must(must(jetstream.New(r.conn)).CreateConsumer(r.ctx, schema.EventStream,
		jetstream.ConsumerConfig{Durable: "late", FilterSubject: "tickmesh.event.ABCD.message"}))
	create := func(settings string) *nats.Msg {
		return r.request("match.create", `{"id": "ABCD", "game": "relay", %s}`, settings)
	}
	first := r.create("ABCD", "relay", quick)
	oldSeat, oldTick := r.join("ABCD", "ann"), r.command("ABCD", "welcome", "first")
	r.refused(create(keyed("2")), "conflict", "has not ended")
	r.end("ABCD")
	r.refused(create(`"max_players": 3`), "conflict", "a new key")

	// The request and its retries arrive together, while the first match is still closing.
	replies := make([]*nats.Msg, 6)
	var all sync.WaitGroup
	for i := range replies {
		all.Go(func() { replies[i] = create(keyed("2")) })
	}
	all.Wait()
	second := r.get("ABCD")
	for _, reply := range replies {
		if m := parse[api.Match](r, reply); m.Nonce != second.Nonce || m.Nonce == first.Nonce || m.Status == "ended" || len(m.Players) != 0 {
			r.Fatalf("after %+v, the second request gives %+v", first, m)
		}
	}
	r.refused(create(`"key": "2", "max_players": 3`), "conflict", "with this key")

	// What is meant for the first match does not touch the second.
	late := fmt.Sprintf(`"id": "ABCD", "nonce": %q`, first.Nonce)
	if tick := parse[api.Executed](r, r.request("match.command", `{%s, "key": "welcome", "data": "Zmlyc3Q="}`, late)).Tick; tick != oldTick {
		r.Errorf("the command of tick %d is now in %d", oldTick, tick)
	}
	r.refused(r.request("match.command", `{%s, "key": "other"}`, late), "ended", "is over")
	r.refused(r.request("match.kick", `{%s, "player": "bob"}`, late), "ended", "is over")
	r.refused(r.request("match.end", `{"id": "ABCD", "nonce": "1"}`), "ended", "is not kept")
	r.refused(r.request("match.end", `{"id": "ABCD", "nonce": "z"}`), "invalid", "nonce")
	if m := parse[api.Match](r, r.request("match.end", `{%s}`, late)); m.Nonce != first.Nonce {
		r.Errorf("the end of the first match gives %+v", m)
	}
	bob := r.join("ABCD", "bob")
	if p, err := r.tryConnect(oldSeat, loopback); err == nil || !strings.Contains(err.Error(), "ended") {
		r.Errorf("a token of the first match gives %v, %v", p, err)
	}
	r.command("ABCD", "welcome", "second")
	r.ticks("ABCD")
	r.connect(bob, loopback)
	r.end("ABCD")

	third := r.create("ABCD", "relay", keyed("3"))
	for settings, want := range map[string]api.Match{quick: first, keyed("2"): second} {
		if m := parse[api.Match](r, create(settings)); m.Nonce != want.Nonce || m.Status != "ended" {
			r.Errorf("a retry of %s gives %+v", settings, m)
		}
	}
	r.ticks("ABCD")
	if m := r.get("ABCD"); m.Nonce != third.Nonce || m.Status == "ended" {
		r.Errorf("the third match is now %+v", m)
	}
	for i, want := range []api.Match{first, second} {
		m := must(reader.Next(jetstream.FetchMaxWait(testkit.Patience)))
		var e api.Event
		must(0, json.Unmarshal(m.Data(), &e))
		if string(e.Data) != []string{"first", "second"}[i] || e.Seq != 1 || m.Headers().Get("Tickmesh-Nonce") != want.Nonce {
			r.Errorf("the event of match %s is %+v, with %v", want.Nonce, e, m.Headers())
		}
	}
	for nonce, reason := range map[string]string{first.Nonce: "backend", second.Nonce: "backend", third.Nonce: "", "": ""} {
		got, err := r.verify(replay.Source{ID: "ABCD", Nonce: nonce})
		if err != nil || !got.Verified || got.FirstTick != 0 || got.Reason != reason {
			r.Errorf("match %q replays as %+v, %v", nonce, got, err)
		}
	}
}

func reusesManyZones(r *rig) {
	for _, key := range []string{"1", "2"} {
		made := r.create("town", "plaza", keyed(key))
		r.connect(r.join("town", "ann"), loopback)
		var m api.Match
		r.await("every zone to run", func() bool {
			m = r.get("town")
			return m.Status == "ended" || len(m.Zones) > 1 && strings.Count(text(m.Zones), `"running"`) == len(m.Zones)
		})
		if m.Status == "ended" || m.Nonce != made.Nonce {
			r.Fatalf("match %s is %+v", key, m)
		}
		r.end("town")
	}
}

func replaysNoEarlierZone(r *rig) {
	first := r.create("inn", "relay", keyed("1")+`, "zones": [{"name": "hall"}]`)
	parse[api.Executed](r, r.request("match.command", `{"id": "inn", "zone": "hall", "key": "k"}`))
	r.end("inn")
	r.create("inn", "relay", keyed("2"))
	verify := func(nonce string) error {
		_, err := r.verify(replay.Source{ID: "inn", Zone: "hall", Nonce: nonce})
		return err
	}
	if err := verify(first.Nonce); err != nil {
		r.Error(err)
	}
	if err := verify(""); err == nil || !strings.Contains(err.Error(), "not_found: zone: match inn has no hall") {
		r.Errorf("the zone that the latest match lacks gives %v", err)
	}
}

// missesTheEnd has a player's network fail just before the end, and return once the next match is there.
func missesTheEnd(r *rig) {
	for id, nextEnds := range map[string]bool{"rematch": false, "brief": true} {
		var changes atomic.Int32 // a socket works only on the network that it was opened on
		r.create(id, "relay", quick)
		ann := r.connect(r.join(id, "ann"), func() (net.PacketConn, error) {
			opened := changes.Load()
			return link.Wrap(must(loopback()), func(_ link.Direction, dst []time.Duration) []time.Duration {
				if opened == 1 || changes.Load() != opened {
					return dst
				}
				return append(dst, 0)
			}), nil
		})
		r.echo(ann, "hello")
		changes.Add(1)
		r.command(id, "k", "result")
		r.end(id)
		r.create(id, "relay", keyed("2"))
		if nextEnds {
			r.end(id)
		}
		changes.Add(1)
		r.await("the player to be told", func() bool { return ann.Err() != nil })
		if len(ann.events) != 2 || string(r.next(ann).Data) != "result" || r.next(ann).Reason != "backend" || !errors.Is(ann.Err(), client.Ended) {
			r.Errorf("%s: the player lacks the last key events, and is told %v", id, ann.Err())
		}
	}
}
