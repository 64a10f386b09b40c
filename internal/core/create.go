package core

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// otherNodesWait is the longest that a node's first new matches wait for other nodes to finish starting.
const otherNodesWait = 3 * time.Second

// maxOffers is how many nodes may refuse a match before the cluster counts as full.
const maxOffers = 16

// awaitOtherNodes keeps the first matches from all going to whichever node is ready first.
func (m *Matches) awaitOtherNodes(ctx context.Context) {
	ctx, cancel := m.env.Scheduler.WithTimeout(ctx, otherNodesWait)
	defer cancel()
	for ctx.Err() == nil && slices.ContainsFunc(m.cluster.Members(), starting) {
		m.env.Scheduler.Sleep(ctx, askAgain)
	}
	m.placing.Store(true)
}

func (m *Matches) newID() string {
	id := make([]byte, 16)
	for i := range id {
		id[i] = "abcdefghijklmnopqrstuvwxyz234567"[m.random.IntN(32)]
	}
	return string(id)
}

func (m *Matches) newSeed() uint64 { return m.random.Uint64() >> 11 } // a JSON number holds 53 bits

// Create answers match.create.
func (m *Matches) Create(ctx context.Context, _ string, r api.Create) (api.Match, error) {
	return asMatch(m.createAsked(ctx, r))
}

func (m *Matches) createAsked(ctx context.Context, r api.Create) (*pb.Description, error) {
	id := cmp.Or(r.ID, m.newID())
	spec, err := r.Spec()
	if err = cmp.Or(err, protocol.CheckID("id", id)); err != nil {
		return nil, api.Errorf(protocol.Invalid, "%v", err)
	}
	if len(r.Key) > protocol.MaxName || r.Key != "" && r.ID == "" {
		return nil, api.Errorf(protocol.Invalid, "key: it goes with an id, and has at most %d bytes", protocol.MaxName)
	}
	spec.Match, spec.GameVersion, spec.Pool, spec.Rating = id, r.Version, r.Pool, r.Rating
	canonical, _ := r.Canonical()
	spec.Nonce = m.random.Uint64()
	if r.Seed == nil {
		spec.Seed = m.newSeed()
	}
	request := &pb.Create{Spec: spec, RequestDigest: r.Digest(), Settings: canonical}
	if len(r.Seated) > 0 {
		request.Players = &pb.Roster{Members: r.Seated}
	}
	return m.create(ctx, request, r.ID != "")
}

// create makes a match, unless the same request has made it already, which takes an id of its own.
// Without a version in its spec, it gets the default one.
func (m *Matches) create(ctx context.Context, request *pb.Create, ownID bool) (*pb.Description, error) {
	spec, doubt := request.Spec, false
	for {
		d, err := m.place(ctx, request)
		doubt = doubt || errors.As(err, new(unsettled))
		// A repeat finds its match, though there may be no room for another, or its version or region may have gone.
		if c := api.Code(err); c == protocol.Conflict || (ownID || doubt) && (c == protocol.Full || c == protocol.Invalid && (spec.GameVersion != "" || spec.Region != "" || m.games.hasRemoved(spec.Game))) {
			earlier, again := m.earlier(ctx, request)
			if earlier != nil || again != nil && api.Code(again) != protocol.NotFound {
				d, err = earlier, again
			} else if c == protocol.Conflict { // the next try takes the id over; or another request is making it, or has failed to
				err, doubt = api.Errorf(protocol.Unavailable, "match %s is being made", spec.Match), true
			}
		}
		if err == nil {
			return d, nil
		}
		code := api.Code(err)
		if code == protocol.Unavailable && m.env.Scheduler.Sleep(ctx, m.calls.pauseAfter(err)) {
			continue
		}
		if doubt && (code == protocol.Unavailable || code == protocol.Full) { // which would say that there is no match
			return nil, api.Errorf(api.Timeout, "match %s may yet be made by a node that was asked for it: %s", spec.Match, api.AsError(err).Message)
		}
		return nil, err
	}
}

// An unsettled error is that of an offer which may still work: the node or the store may only be slow.
type unsettled struct{ error }

func (u unsettled) Unwrap() error { return u.error }

// place offers a new match to the nodes that have its game's version, least loaded first.
func (m *Matches) place(ctx context.Context, request *pb.Create) (*pb.Description, error) {
	spec := request.Spec
	for !m.placing.Load() {
		if !m.env.Scheduler.Sleep(ctx, askAgain) {
			return nil, api.Errorf(protocol.Unavailable, "the cluster is starting")
		}
	}
	if _, listed := m.cluster.Find(spec.Match); listed {
		return nil, api.Errorf(protocol.Conflict, "")
	}
	if err := m.env.Journal.Full(); err != nil {
		return nil, api.Fullf(protocol.LimitStore, "%v", err)
	}
	offer := proto.CloneOf(request)
	var err error
	if spec.Previous == 0 || spec.GameVersion != "" { // a rematch keeps even an empty version
		offer.Spec.GameVersion, err = m.version(spec.Game, spec.GameVersion)
	}
	if err != nil {
		return nil, err
	}
	if err := m.placer.checkRegion(offer.Spec); err != nil {
		return nil, err
	}
	nodes := m.placer.rank(spec.Match, spec.Region, seatsOf(offer), func(node membership.Member) bool {
		return !node.Full && inRegion(node, spec.Region) && canRun(node, offer.Spec) && (offer.Players == nil || node.Revision > 0)
	})
	if len(nodes) == 0 {
		err = m.placer.noRoom(offer.Spec)
	}
	var later error
	for _, node := range nodes[:min(len(nodes), maxOffers)] {
		var answer *pb.Answer
		answer, err = m.calls.ask(ctx, actors.HostPID(node.Address()), offer)
		if api.Code(err) == protocol.Unavailable && !m.cluster.Alive(node.Address()) {
			// Starting this very match may be what killed it, so no other node is offered it unasked.
			return nil, api.Errorf(api.Timeout, "node %s died while it was making the match", node.Name)
		}
		if api.LimitOf(err) == protocol.LimitMeasuring {
			later = err
		} else if api.Code(err) == protocol.Unavailable {
			return nil, unsettled{err}
		} else if api.Code(err) != protocol.Full {
			return answer.GetMatch(), err
		}
	}
	if later != nil {
		return nil, later
	}
	if !m.anyInService(offer.Spec) {
		return nil, api.Errorf(protocol.Unavailable, "every node that has %s is starting, is draining or has fallen silent", spec.Game)
	}
	return nil, err
}

// anyInService reports whether a node that could run a match is heard, and is in service. If none is, it is not room
// that is lacking.
func (m *Matches) anyInService(spec *pb.Spec) bool {
	heard := append(m.cluster.Heard(), membership.NameOf(m.env.Self))
	return slices.ContainsFunc(m.cluster.Members(), func(node membership.Member) bool {
		return inService(node) && node.Has(spec.Game, spec.GameVersion) && inRegion(node, spec.Region) && slices.Contains(heard, node.Name)
	})
}
