package core

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync/atomic"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/observe/telemetry"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Matches answers the requests that make, read, command and end matches.
type Matches struct {
	placer  *placer
	env     *actors.Env
	cluster *cluster.Cluster
	calls   *caller
	games   *Games
	random  *rand.Rand
	placing atomic.Bool // new matches no longer wait for nodes that are starting
}

// Get answers match.get.
func (m *Matches) Get(ctx context.Context, _ string, r api.Ref) (api.Match, error) {
	nonce, err := api.ParseNonce(r.Nonce)
	if err != nil {
		return api.Match{}, err
	}
	d, err := m.calls.describe(ctx, r.ID, "", getOf(nonce))
	if err != nil {
		return api.Match{}, err
	}
	// A zone that is between owners does not hold the answer up.
	ctx, cancel := m.env.Scheduler.WithTimeout(ctx, askTimeout)
	defer cancel()
	zones := make([]*pb.Description, len(d.Spec.Zones))
	var asking scheduler.Group
	for i, z := range d.Spec.Zones {
		if z.Name == protocol.MainZone {
			zones[i] = d
		} else {
			asking.Go(m.env.Scheduler, func() { zones[i], _ = m.calls.describe(ctx, r.ID, z.Name, getOf(nonce)) })
		}
	}
	asking.Wait(m.env.Scheduler)
	match := describe(d)
	for i, z := range d.Spec.Zones {
		match.AddZone(z, zones[i], membership.NameOf(zones[i].GetNode()))
	}
	return match, nil
}

// End answers match.end.
func (m *Matches) End(ctx context.Context, _ string, r api.Ref) (api.Match, error) {
	return m.EndWith(ctx, r, "")
}

// EndWith is End with a detail of the caller's own, unless that is empty.
func (m *Matches) EndWith(ctx context.Context, r api.Ref, detail string) (api.Match, error) {
	nonce, err := api.ParseNonce(r.Nonce)
	if err != nil {
		return api.Match{}, err
	}
	return asMatch(m.calls.describe(ctx, r.ID, "", &pb.Call{Nonce: nonce, Body: &pb.Call_End{End: true}, Reason: detail}))
}

func asMatch(d *pb.Description, err error) (api.Match, error) {
	if err != nil {
		return api.Match{}, err
	}
	return describe(d), nil
}

// Start answers match.start.
func (m *Matches) Start(ctx context.Context, _ string, r api.Ref) (api.Match, error) {
	nonce, err := api.ParseNonce(r.Nonce)
	if err != nil {
		return api.Match{}, err
	}
	return asMatch(m.calls.callRevised(ctx, r.ID, "match.start", &pb.Call{Nonce: nonce, Body: &pb.Call_Start{Start: true}}))
}

// Kick answers match.kick.
func (m *Matches) Kick(ctx context.Context, _ string, r api.Kick) (api.Match, error) {
	if err := checkName("player", r.Player); err != nil {
		return api.Match{}, err
	}
	if len(r.Reason) > game.MaxReason {
		return api.Match{}, api.Errorf(protocol.Invalid, "reason: %d bytes, and the limit is %d", len(r.Reason), game.MaxReason)
	}
	nonce, err := api.ParseNonce(r.Nonce)
	if err != nil {
		return api.Match{}, err
	}
	call := &pb.Call{Nonce: nonce, Body: &pb.Call_Kick{Kick: r.Player}, Reason: r.Reason, Ban: r.Ban}
	if r.Ban {
		return asMatch(m.calls.callRevised(ctx, r.ID, "ban", call))
	}
	answer, err := m.calls.callLive(ctx, r.ID, "", call)
	return asMatch(answer.GetMatch(), err)
}

// Command answers match.command.
func (m *Matches) Command(ctx context.Context, traceparent string, r api.Command) (api.Executed, error) {
	if err := cmp.Or(checkName("key", r.Key), checkData(r.Data, protocol.MaxCommand)); err != nil {
		return api.Executed{}, err
	}
	nonce, err := api.ParseNonce(r.Nonce)
	if err != nil {
		return api.Executed{}, err
	}
	answer, ended, err := m.calls.call(ctx, r.ID, r.Zone, &pb.Call{Nonce: nonce, Traceparent: traceparent, Tracestate: telemetry.Tracestate(ctx),
		Body: &pb.Call_Command{Command: &pb.BackendCommand{Key: r.Key, Data: r.Data}}})
	if ended == nil {
		return api.Executed{Tick: answer.GetTick()}, err
	}
	key := master.KeyOf(r.Key)
	if earlier := ended.EarlierKey(key); earlier != nil {
		if err := actors.ReadKeys(ctx, m.env.Scheduler, m.env.Journal, protocol.KeyOf(ended.Spec), earlier); err != nil {
			return api.Executed{}, api.Errorf(api.Timeout, "match %s is over, and the keys of its commands cannot be read: %v", r.ID, err)
		}
		ended.MergeKeys(earlier)
	}
	switch tick, refused, final := ended.Outcome(key, r.Data); {
	case refused != nil:
		return api.Executed{}, api.ErrorOf(refused)
	case final:
		return api.Executed{Tick: uint32(tick)}, nil
	}
	return api.Executed{}, over(ended)
}

func checkName(field, name string) error {
	if name == "" || len(name) > protocol.MaxName {
		return api.Errorf(protocol.Invalid, "%s: give 1 to %d bytes, not %d", field, protocol.MaxName, len(name))
	}
	return nil
}

func checkData(data []byte, limit int) error {
	if len(data) > limit {
		return api.Errorf(protocol.Invalid, "data: %d bytes, and the limit is %d", len(data), limit)
	}
	return nil
}
