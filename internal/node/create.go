package node

import (
	"cmp"
	"context"
	"crypto/rand"
	mathrand "math/rand/v2"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func newID() string { return strings.ToLower(rand.Text()[:16]) }

func (s *service) create(ctx context.Context, _ string, r api.Create) (api.Match, error) {
	id := cmp.Or(r.ID, newID())
	spec, err := r.Spec()
	if err = cmp.Or(err, protocol.CheckID("id", id)); err != nil {
		return api.Match{}, api.Errorf(protocol.Invalid, "%v", err)
	}
	if len(r.Key) > protocol.MaxName || r.Key != "" && r.ID == "" {
		return api.Match{}, api.Errorf(protocol.Invalid, "key: it goes with an id, and has at most %d bytes", protocol.MaxName)
	}
	spec.Match = id
	canonical, _ := r.Canonical()
	if spec.Nonce = mathrand.Uint64(); r.Seed == nil {
		spec.Seed = mathrand.Uint64() >> 11 // a JSON number holds 53 bits
	}
	request := &pb.Create{Spec: spec, RequestDigest: r.Digest(), Settings: canonical}
	for {
		d, err := s.place(ctx, request)
		if c := api.Code(err); c == protocol.Conflict || c == protocol.Full && r.ID != "" {
			earlier, again := s.earlier(ctx, request)
			if earlier != nil || again != nil && api.Code(again) != protocol.NotFound {
				d, err = earlier, again
			} else if c == protocol.Conflict { // the next try takes the id over; or another request is making it, or has failed to
				err = api.Errorf(protocol.Unavailable, "match %s is being made", spec.Match)
			}
		}
		if err == nil {
			return describe(d), nil
		}
		if api.Code(err) != protocol.Unavailable || !retry.Sleep(ctx, askAgain) {
			return api.Match{}, err
		}
	}
}

// place offers a new match to the nodes that have its game, least loaded first.
func (s *service) place(ctx context.Context, request *pb.Create) (*pb.Description, error) {
	spec := request.Spec
	<-s.gathered
	if _, _, listed := s.cluster.Find(spec.Match); listed {
		return nil, api.Errorf(protocol.Conflict, "")
	}
	if err := s.env.Journal.Full(); err != nil {
		return nil, api.Errorf(protocol.Full, "%v", err)
	}
	var err error = api.Errorf(protocol.Full, "every node that has %s is full or draining", spec.Game)
	for _, m := range s.cluster.Place(spec.Game, "", journal.Shard(spec.Match)) {
		offer := proto.CloneOf(request)
		offer.Spec.GameVersion = m.Games[spec.Game][0]
		var answer *pb.Answer
		answer, err = s.ask(ctx, actors.HostPID(m.Address()), offer)
		if api.Code(err) == protocol.Unavailable && !s.cluster.Alive(m.Address()) {
			// Starting this very match may be what killed it, so no other node is offered it unasked.
			return nil, api.Errorf(api.Timeout, "node %s died while it was making the match", m.Name)
		}
		if api.Code(err) != protocol.Full {
			return answer.GetMatch(), err
		}
	}
	var games []string
	for _, m := range s.cluster.Members() {
		if m.Has(spec.Game, "") {
			return nil, err
		}
		for name := range m.Games {
			games = append(games, name)
		}
	}
	if s.silent(func(m membership.Member) bool { return m.Has(spec.Game, "") }) {
		return nil, api.Errorf(protocol.Unavailable, "every node that has %s has fallen silent", spec.Game)
	}
	slices.Sort(games)
	return nil, api.Errorf(protocol.Invalid, "game: no node has %q; there are %q", spec.Game, slices.Compact(games))
}
