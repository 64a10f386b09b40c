package core

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// quickPlay has a join by game decided by the one node that serves its queue, so that requests which
// come through different nodes in the same moment are still taken in turn.
func (s *Seats) quickPlay(ctx context.Context, r api.Join) (*pb.Answer, error) {
	key, _ := queueFor(r)
	request, _ := json.Marshal(r) // it has been decoded
	for unreachable := map[string]bool{}; ctx.Err() == nil; {
		server, ok := s.queueServer(key, unreachable)
		if !ok || server.Name == s.cluster.Self().Name {
			return s.queues.fill(ctx, r)
		}
		// A repeat is harmless, and goes to another node if this one has been found dead meanwhile.
		try, cancel := s.clock.WithTimeout(ctx, askTimeout)
		reply, err := s.forward(try, server, request)
		timedOut := try.Err() != nil
		cancel()
		if err != nil {
			unreachable[server.Name] = !timedOut
			continue
		}
		answer := new(pb.Answer)
		if err := answer.UnmarshalVT(reply); err != nil {
			return nil, fmt.Errorf("the answer of node %s: %w", server.Name, err)
		}
		if refusal := answer.Refusal; refusal != nil {
			return nil, &api.Error{Code: refusal.Reason, Message: refusal.Detail}
		}
		return answer, nil
	}
	return nil, api.Errorf(api.Timeout, "the queue of %.80s has not answered", r.Game)
}

// queueServer picks a node by rendezvous hashing, so all nodes pick the same, and few queues move
// when one comes or goes.
func (s *Seats) queueServer(key queueKey, except map[string]bool) (membership.Member, bool) {
	members := slices.DeleteFunc(s.cluster.Ready(), func(m membership.Member) bool { return except[m.Name] })
	if len(members) == 0 {
		return membership.Member{}, false
	}
	weight := func(m membership.Member) uint64 {
		return xxhash.Sum64String(m.Name + " " + key.game + " " + key.prefix)
	}
	return slices.MaxFunc(members, func(a, b membership.Member) int { return cmp.Compare(weight(a), weight(b)) }), true
}

// ServeQueue answers the api.Join that another node's quickPlay has forwarded, with a pb.Answer.
func (s *Seats) ServeQueue(ctx context.Context, request []byte) []byte {
	var r api.Join
	if err := json.Unmarshal(request, &r); err != nil {
		return QueueRefusal(err)
	}
	answer, err := s.queues.fill(ctx, r)
	if err != nil {
		return QueueRefusal(err)
	}
	return protocol.Marshal(nil, &pb.Answer{Member: answer.Member, Match: &pb.Description{Spec: answer.Match.Spec, Node: answer.Match.Node}})
}

// QueueRefusal is the answer to a forwarded request that has failed.
func QueueRefusal(err error) []byte {
	failure := api.AsError(err)
	return protocol.Marshal(nil, &pb.Answer{Refusal: protocol.Refuse(failure.Code, failure.Message)})
}
