package tests

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/sim"
	"github.com/tickmesh/tickmesh/replay"
)

func (r *rig) replay(from replay.Source) (*replay.File, error) {
	var file bytes.Buffer
	if err := replay.Fetch(r.ctx, r.conn, from, &file); err != nil {
		return nil, err
	}
	return replay.Read(bytes.NewReader(file.Bytes()), int64(file.Len()))
}

func (r *rig) verify(from replay.Source) (*replay.Result, error) {
	file, err := r.replay(from)
	if err != nil {
		return nil, err
	}
	return file.Verify(r.ctx, replay.Check{Games: append([]game.Game{sim.Chat}, games...)})
}

func TestTeamChatAcrossZonesAndItsReplay(t *testing.T) {
	t.Parallel()
	r := startCluster(t, 1, node.Config{}, sim.Chat)
	r.create("talk", "chat", `"mode": "bucket", "max_defer": "10s", "zones": [{"name": "east"}]`)
	join := func(name, team, zone string) *player {
		return r.connect(parse[api.Seat](r, r.request("match.join", "%s", text(api.Join{ID: "talk", Player: name, Team: team, Zone: zone}))), loopback)
	}
	line := func(p *player) (e client.Event) {
		for e.Kind != "line" {
			e = r.next(p)
		}
		return e
	}
	ann, bob, cy := join("ann", "red", "east"), join("bob", "red", "main"), join("cy", "blue", "east")
	must(ann.KeyCommand([]byte{sim.ToTeam}))
	if e := line(bob); e.Player != "ann" || e.Zone != "east" || !e.Private || e.Team != "red" || e.Seat != game.Nobody {
		t.Errorf("the team-mate in another zone gets %+v", e)
	}
	must(ann.KeyCommand([]byte{sim.ToAll}))
	if e := line(cy); e.Private || e.Data[0] != sim.ToAll {
		t.Errorf("the opponent in the same zone first gets %+v", e)
	}
	if running, err := r.verify(replay.Source{ID: "talk"}); err != nil || !running.Verified || running.Reason != "" || len(running.Zones) != 1 {
		t.Errorf("the running match replays as %+v, %v", running, err)
	}
	r.end("talk")
	if !slices.ContainsFunc(r.history("talk"), func(e record) bool { return e.To != nil && e.To.Team == "red" && e.Zone == "east" }) {
		t.Errorf("a backend has %s", text(r.history("talk")))
	}

	file := must(r.replay(replay.Source{ID: "talk"}))
	events, east := must(file.KeyEvents("east")), must(file.Play("east", sim.Chat))
	said := events[slices.IndexFunc(events, func(e replay.Event) bool { return e.Kind == "line" })]
	if err := east.Seek(said.Tick); err != nil || !slices.ContainsFunc(east.Events(), func(e replay.Event) bool { return e.To == game.ToTeam("red") }) ||
		east.Zone().Reason != "backend" || len(east.Entities()) == 0 {
		t.Errorf("at tick %d of %+v, the replay has %+v and %v: %v", said.Tick, east.Zone(), east.Events(), east.Entities(), err)
	}
	if _, err := r.replay(replay.Source{ID: "talk", Nonce: "1"}); !errors.Is(err, replay.ErrNotKept) {
		t.Errorf("a match that never was gives %v", err)
	}
	if _, err := r.replay(replay.Source{ID: "a.b"}); err == nil || errors.Is(err, replay.ErrNotKept) {
		t.Errorf("an invalid id gives %v", err)
	}
	r.refused(r.request("match.replay", `{"id": "talk", "limit": 524289}`), "invalid", "limit")
	r.refused(r.request("match.replay", `{"id": "talk", "limit": 1023}`), "invalid", "limit")
	r.refused(r.request("match.replay", `{"id": "talk", "after": "%s"}`, strings.Repeat("x", 40)), "invalid", "after")
	r.refused(r.request("match.replay", `{"id": "talk", "zone": "west"}`), "not_found", "zone")
	r.refused(r.request("match.replay", `{"id": "talk", "nonce": "1"}`), "not_found", "no journal")
	r.refused(r.request("match.replay", `{"id": "a.b"}`), "invalid", "id")
}
