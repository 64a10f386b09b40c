package node

import (
	"cmp"
	"context"
	"sync"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/observe/telemetry"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// describe makes a call that a match which is over answers too.
func (s *service) describe(ctx context.Context, match string, c *pb.Call) (*pb.Description, error) {
	answer, past, err := s.call(ctx, match, c)
	if past != nil {
		return past.Describe(), nil
	}
	return answer.GetMatch(), err
}

func (s *service) get(ctx context.Context, _ string, r api.Ref) (api.Match, error) {
	nonce, err := api.ParseNonce(r.Nonce)
	if err != nil {
		return api.Match{}, err
	}
	d, err := s.describe(ctx, r.ID, getOf(nonce))
	if err != nil {
		return api.Match{}, err
	}
	// A zone that is between owners does not hold the answer up.
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	zones := make([]*pb.Description, len(d.Spec.Zones))
	var asking sync.WaitGroup
	for i, z := range d.Spec.Zones {
		if zones[i] = d; z.Name != protocol.MainZone {
			asking.Go(func() {
				answer, past, _ := s.callZone(ctx, r.ID, z.Name, getOf(nonce))
				if zones[i] = answer.GetMatch(); past != nil {
					zones[i] = past.Describe()
				}
			})
		}
	}
	asking.Wait()
	m := describe(d)
	for i, z := range d.Spec.Zones {
		m.AddZone(z, zones[i], membership.NameOf(zones[i].GetNode()))
	}
	return m, nil
}

func (s *service) end(ctx context.Context, _ string, r api.Ref) (api.Match, error) {
	nonce, err := api.ParseNonce(r.Nonce)
	if err != nil {
		return api.Match{}, err
	}
	return asMatch(s.describe(ctx, r.ID, &pb.Call{Nonce: nonce, Body: &pb.Call_End{End: true}}))
}

func asMatch(d *pb.Description, err error) (api.Match, error) {
	if err != nil {
		return api.Match{}, err
	}
	return describe(d), nil
}

func (s *service) kick(ctx context.Context, _ string, r api.Kick) (api.Match, error) {
	if err := checkName("player", r.Player); err != nil {
		return api.Match{}, err
	}
	nonce, err := api.ParseNonce(r.Nonce)
	if err != nil {
		return api.Match{}, err
	}
	answer, past, err := s.call(ctx, r.ID, &pb.Call{Nonce: nonce, Body: &pb.Call_Kick{Kick: r.Player}})
	if past != nil {
		err = over(past)
	}
	return asMatch(answer.GetMatch(), err)
}

func (s *service) command(ctx context.Context, traceparent string, r api.Command) (api.Executed, error) {
	if err := cmp.Or(checkName("key", r.Key), checkData(r.Data, protocol.MaxCommand)); err != nil {
		return api.Executed{}, err
	}
	nonce, err := api.ParseNonce(r.Nonce)
	if err != nil {
		return api.Executed{}, err
	}
	answer, past, err := s.callZone(ctx, r.ID, r.Zone, &pb.Call{Nonce: nonce, Traceparent: traceparent, Tracestate: telemetry.Tracestate(ctx),
		Body: &pb.Call_Command{Command: &pb.BackendCommand{Key: r.Key, Data: r.Data}}})
	if past == nil {
		return api.Executed{Tick: answer.GetTick()}, err
	}
	key := master.KeyOf(r.Key)
	if earlier := past.EarlierKey(key); earlier != nil {
		if err := actors.ReadKeys(ctx, s.env.Journal, protocol.KeyOf(past.Spec), earlier); err != nil {
			return api.Executed{}, api.Errorf(api.Timeout, "match %s is over, and the keys of its commands cannot be read: %v", r.ID, err)
		}
		past.Recall(earlier)
	}
	switch tick, refused, final := past.Outcome(key, r.Data); {
	case refused != nil:
		return api.Executed{}, &api.Error{Code: refused.Reason, Message: refused.Detail}
	case final:
		return api.Executed{Tick: uint32(tick)}, nil
	}
	return api.Executed{}, over(past)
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
