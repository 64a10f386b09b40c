package typescript

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/clocksync"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/entity/entitytest"
	"github.com/tickmesh/tickmesh/internal/protocol/replicate"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

var update = flag.Bool("update", false, "write web/test/vectors from what the Go client does")

type row = map[string]any

func vectorFile(name string) string { return filepath.Join(web, "test", "vectors", name+".jsonl") }

// golden holds a file to the rows given, one a line.
func golden[T any](t *testing.T, name string, rows []T) {
	t.Helper()
	var text bytes.Buffer
	for _, r := range rows {
		check(t, json.NewEncoder(&text).Encode(r))
	}
	if *update || *record {
		check(t, os.WriteFile(vectorFile(name), text.Bytes(), 0o644))
	}
	old, err := os.ReadFile(vectorFile(name))
	check(t, err)
	if !bytes.Equal(bytes.ReplaceAll(old, []byte("\r"), nil), text.Bytes()) {
		t.Errorf("%s is stale: run go test ./tests/typescript -run Vectors -update, and make npm test pass in web and cargo test in sdk/client", vectorFile(name))
	}
}

func noise(r *game.Rand, sizes ...int) []byte {
	b := make([]byte, sizes[r.IntN(len(sizes))])
	for i := range b {
		b[i] = byte(r.Uint64())
	}
	return b
}

func anyEntry(r *game.Rand, tick game.Tick, seats int) zones.Entry {
	e := zones.Entry{Tick: tick, Seat: game.Seat(r.IntN(seats)), Kind: zones.Kind(max(r.IntN(10)-3, 0))}
	switch e.Kind {
	case zones.Input:
		e.Buttons, e.Data = uint32(r.Uint64()>>r.IntN(64)), noise(r, 0, 3, 6, 7, 64)
	case zones.Command:
		e.Key, e.Rewind, e.Data = r.IntN(2) == 0, uint8(r.Uint64()), noise(r, 0, 1, 130)
		if r.IntN(4) == 0 {
			e.Seat = game.Nobody
		}
	case zones.Dropped:
		e.Reason = zones.Drop(1 + r.IntN(3))
	case zones.Join:
		e.Ticket, e.Player, e.Team, e.Data = uint32(r.Uint64()), "Zoë", string(noise(r, 0, 4)), noise(r, 0, 9)
	}
	return e
}

func entryRow(e zones.Entry) []any {
	text := func(s string) []byte { return append([]byte{}, s...) }
	return []any{e.Tick, e.Seat, e.Kind, e.Key, e.Rewind, e.Reason, e.Buttons, e.Ticket, text(e.Player), text(e.Team), text(string(e.Data))}
}

func TestPackingVectors(t *testing.T) {
	r := game.Rand(1)
	var rows []row
	for i := range 240 {
		const base = 1000
		e := anyEntry(&r, base-game.Tick([]int{0, 14, 15, 999}[r.IntN(4)]), 256)
		packed := protocol.AppendEntry(nil, base, &e)
		if i%3 == 1 {
			packed[r.IntN(min(len(packed), 4))] ^= 1 << r.IntN(8)
		}
		v := row{"base": base, "packed": packed}
		if entries, err := protocol.ParseEntries(nil, base, packed); err == nil {
			var want [][]any
			for _, e := range entries {
				want = append(want, entryRow(e))
			}
			v["entries"] = want
		}
		if age := r.Uint64() >> (24 + r.IntN(40)); i%3 != 1 && e.Kind <= zones.Command {
			v["age"], v["action"] = age, protocol.AppendAction(nil, &e, protocol.Micros(int64(age)))
		}
		rows = append(rows, v)
	}
	golden(t, "packing", rows)
}

func TestStreamVectors(t *testing.T) {
	r := game.Rand(2)
	var sender protocol.StreamSender
	for range 40 {
		sender.Write(&pb.Update{Entries: noise(&r, 0, 5, 20, 200)})
	}
	_, whole := sender.Fresh(0, 1<<20)
	var receiver protocol.StreamReceiver
	var rows []row
	for received := 0; received < len(whole); {
		offset := min(max(received-20+r.IntN([]int{30, 900}[r.IntN(2)]), 0), len(whole))
		data := whole[offset:min(offset+r.IntN(30), len(whole))]
		receiver.Add(uint64(offset), data)
		messages := [][]byte{}
		for m, ok, _ := receiver.Next(); ok; m, ok, _ = receiver.Next() {
			messages = append(messages, slices.Clone(m))
		}
		ack, runs := receiver.Ack([]uint32{})
		received = int(ack)
		rows = append(rows, row{"offset": offset, "data": data, "messages": messages, "received": ack, "runs": runs})
	}
	golden(t, "stream", rows)
}

// The remote clock drifts, and steps once. The link has jitter, and stalls once.
func TestClockVectors(t *testing.T) {
	r := game.Rand(3)
	var clock clocksync.Estimator
	var slew clocksync.Slew
	var rows [][]any
	const ms = time.Millisecond
	for i := range 300 {
		remote := func(at time.Duration) time.Duration {
			return at + at/4000 + time.Hour - time.Duration(i/260*2)*time.Second
		}
		s := clocksync.Sample{Sent: time.Duration(i*300) * ms}
		there := s.Sent + 20*ms + time.Duration(r.IntN(int(15*ms)))
		s.Received, s.Replied, s.Returned = remote(there), remote(there+7*ms), there+30*ms+time.Duration(r.IntN(int(15*ms)))
		if i/5 == 20 {
			s.Returned = 31400 * ms
		}
		if i == 50 {
			s.Replied += time.Second
		}
		clock.Add(s)
		at := clock.Remote(s.Returned + 9*ms)
		rows = append(rows, []any{s.Sent, s.Received, s.Replied, s.Returned, at, slew.At(s.Returned+9*ms, at), clock.RTT(), clock.Uncertainty(), clock.Settled()})
	}
	golden(t, "clock", rows)
}

func entityRow(e game.Entity) []any {
	return []any{e.ID, e.Kind, e.Owner, e.Pos.X, e.Pos.Y, e.Pos.Z, e.Vel.X, e.Vel.Y, e.Vel.Z, e.Acc.X, e.Acc.Y, e.Acc.Z, e.Angle, e.Teleports, e.Avatar, e.Fields}
}

// Updates are lost, overtaken and damaged, and for a while no acknowledgement gets through.
func TestReplicationVectors(t *testing.T) {
	golden(t, "replication", replicationRows(300, 120, false))
	golden(t, "extras", replicationRows(130, 250, true))
}

func replicationRows(ticks game.Tick, budget int, extras bool) (rows []row) {
	var view entitytest.Decorated
	r := game.Rand(4)
	sender := replicate.NewSender(game.Reckoning{Threshold: 8}, entitytest.Tick)
	var receiver replicate.Receiver
	var flying [][]byte
	for tick := range ticks {
		if extras {
			view.Churn(&r)
		} else {
			view.Table = entitytest.Churn(&r, view.Table)
		}
		sender.SetGlobals(view.Globals)
		if u := sender.Append(nil, tick+1, view.Table, 0, budget, view.Extras...); len(u) > 0 && r.IntN(6) > 0 {
			flying = slices.Insert(flying, max(len(flying)-r.IntN(9)/8, 0), u)
		}
		if len(flying) < 3 {
			continue
		}
		u := flying[0]
		flying = flying[1:]
		if r.IntN(20) == 0 {
			u[len(u)-1-r.IntN(len(u)-3)] ^= 1 << r.IntN(8)
		}
		at, got, err := receiver.Decode(u)
		v := row{"update": u, "tick": at, "result": verdict(err), "ack": strconv.FormatUint(receiver.Ack(), 10), "count": len(got)}
		if err == nil && tick%10 == 0 {
			entities := [][]any{}
			for _, e := range got {
				entities = append(entities, entityRow(e))
			}
			v["entities"] = entities
			if extras {
				g := receiver.Globals()
				all := [][]any{{g.Fields, game.Numbers{}, []byte(g.Text)}}
				for _, e := range got {
					x := game.FindExtras(receiver.Extras(), e.ID)
					all = append(all, []any{x.More, x.Private, []byte(x.Text)})
				}
				v["extras"] = all
			}
		}
		rows = append(rows, v)
		if tick/60 != 2 {
			sender.Ack(receiver.Ack())
		}
	}
	return rows
}

func TestRelayVectors(t *testing.T) {
	r := game.Rand(5)
	sim, err := protocol.Simulate(relay.Game, &pb.Spec{Seed: 1<<63 + 5})
	check(t, err)
	rows := []row{{"snapshot": slices.Clone(sim.Snapshot())}}
	for tick := game.Tick(1); tick <= 120; tick++ {
		packed := []byte{}
		for range r.IntN(8) {
			e := anyEntry(&r, tick, 4)
			sim.Add(e)
			packed = protocol.AppendEntry(packed, tick, &e)
		}
		check(t, sim.Seal(tick, nil))
		_, hash := sim.Sealed()
		rows = append(rows, row{"entries": packed, "hash": hash})
	}
	golden(t, "relay", rows)
}

func verdict(err error) string {
	switch {
	case err == nil:
		return "applied"
	case errors.Is(err, replicate.ErrStale):
		return "stale"
	case errors.Is(err, replicate.ErrMismatch):
		return "mismatch"
	}
	return "malformed"
}
