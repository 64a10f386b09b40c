package node

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// queueSubject takes an api.Join to the node that serves its queue. The reply is a pb.Answer.
func queueSubject(m membership.Member) string {
	return fmt.Sprintf("tickmesh.queue.%016x", m.Incarnation)
}

// quickPlay has a join by game decided by the one node that serves its queue, so that requests which
// come through different nodes in the same moment are still taken in turn.
func (s *service) quickPlay(ctx context.Context, r api.Join) (*pb.Answer, error) {
	key, _ := queueFor(r)
	request, _ := json.Marshal(r) // it has been decoded
	for deaf := map[string]bool{}; ctx.Err() == nil; {
		server, ok := s.queueServer(key, deaf)
		if !ok || server.Name == s.config.Name {
			return s.fill(ctx, r)
		}
		// A repeat is harmless, and goes to another node if this one has been found dead meanwhile.
		try, cancel := context.WithTimeout(ctx, askPatience)
		reply, err := s.conn.RequestWithContext(try, queueSubject(server), request)
		cancel()
		if err != nil {
			deaf[server.Name] = !errors.Is(err, context.DeadlineExceeded)
			continue
		}
		answer := new(pb.Answer)
		if err := answer.UnmarshalVT(reply.Data); err != nil {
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
func (s *service) queueServer(key queueKey, except map[string]bool) (membership.Member, bool) {
	members := slices.DeleteFunc(s.readyMembers(), func(m membership.Member) bool { return except[m.Name] })
	if len(members) == 0 {
		return membership.Member{}, false
	}
	weight := func(m membership.Member) uint64 {
		return xxhash.Sum64String(m.Name + " " + key.game + " " + key.prefix)
	}
	return slices.MaxFunc(members, func(a, b membership.Member) int { return cmp.Compare(weight(a), weight(b)) }), true
}

// serveQueue answers another node's quickPlay.
func (s *service) serveQueue(m *nats.Msg) {
	respond := func(answer *pb.Answer, err error) {
		if err != nil {
			failure := api.AsError(err)
			answer = &pb.Answer{Refusal: protocol.Refuse(failure.Code, failure.Message)}
		}
		_ = m.Respond(protocol.Marshal(nil, answer)) // without it, the other node asks again
	}
	var r api.Join
	if err := json.Unmarshal(m.Data, &r); err != nil {
		respond(nil, err)
		return
	}
	select {
	case s.slots <- struct{}{}:
	default:
		respond(nil, api.Errorf(protocol.Busy, "the queue's node is working on %d requests, or is stopping", maxServing))
		return
	}
	go func() {
		defer func() { <-s.slots }()
		ctx, cancel := context.WithTimeout(s.life, protocol.RequestTimeout)
		defer cancel()
		answer, err := s.fill(ctx, r)
		if err == nil {
			answer = &pb.Answer{Member: answer.Member, Match: &pb.Description{Spec: answer.Match.Spec, Node: answer.Match.Node}}
		}
		respond(answer, err)
	}()
}
