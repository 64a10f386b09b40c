package core

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Seats answers the requests that let players and spectators into matches.
type Seats struct {
	clock   scheduler.Clock
	cluster *cluster.Cluster
	calls   *caller
	tokens  *tokenIssuer
	tickets *Tickets
	random  *rand.Rand
}

// Join answers match.join.
func (s *Seats) Join(ctx context.Context, traceparent string, r api.Join) (api.Seat, error) {
	err := cmp.Or(checkName("player", r.Player), checkName("team", cmp.Or(r.Team, "-")), checkData(r.Data, protocol.MaxJoinData))
	if err == nil {
		err = s.checkVia(ctx, r.Via)
	}
	var answer *pb.Answer
	switch {
	case err != nil:
	case (r.ID == "") == (r.Game == ""):
		err = api.Errorf(protocol.Invalid, "id: give either that of a match, or a game")
	case r.Settings != nil && (r.ID != "" || r.Settings.Game != ""):
		err = api.Errorf(protocol.Invalid, "settings: they go with a game beside them, and not with an id")
	case r.Settings != nil && r.Settings.Public != nil && !*r.Settings.Public:
		err = api.Errorf(protocol.Invalid, "settings: the matches of quick play are public; use match.create for a private one")
	case r.ID != "":
		answer, err = s.calls.reserve(ctx, r.ID, r)
	default:
		answer, err = s.tickets.quickPlay(ctx, traceparent, r)
	}
	if err != nil {
		return api.Seat{}, err
	}
	m := answer.Member
	return s.tokens.seat(answer.Match, protocol.Pass{Seat: game.Seat(m.Seat), Ticket: protocol.Ticket(cmp.Or(m.Visitor, m.Ticket)), Zone: m.Zone}, r.Via)
}

// newsWait is how long the news may take that a node is ready, which a backend can have sooner.
const newsWait = 2 * time.Second

// checkVia waits a moment for a node that seems to be starting. One that is not ready then, or
// has fallen silent, is passed over.
func (s *Seats) checkVia(ctx context.Context, via string) error {
	for began := s.clock.Now(); via != ""; {
		members := s.cluster.Members()
		i := slices.IndexFunc(members, named(via))
		if i < 0 && slices.ContainsFunc(s.cluster.Lost(), named(via)) {
			break
		} else if i < 0 {
			return api.Errorf(protocol.NotFound, "via: the cluster has no node %.80q", via)
		}
		if !starting(members[i]) || s.clock.Now()-began > newsWait || !s.clock.Sleep(ctx, askAgain) {
			break
		}
	}
	return nil
}

// reserve gets a player a seat in a match.
func (c *caller) reserve(ctx context.Context, match string, r api.Join) (*pb.Answer, error) {
	want := &pb.Member{Player: r.Player, Team: r.Team, Data: r.Data, Zone: r.Zone, QuickPlay: r.ID == ""}
	for {
		answer, err := c.callLive(ctx, match, "", &pb.Call{Body: &pb.Call_Join{Join: want}})
		m := answer.GetMember()
		if !m.GetReturning() {
			return answer, err
		}
		// The main zone knows the player, but its own zone holds its seat.
		_, err = c.callLive(ctx, match, m.Zone, &pb.Call{Nonce: answer.Match.Spec.Nonce, Body: &pb.Call_Expect{Expect: m.Visitor}})
		switch {
		case err == nil:
			return answer, nil
		case api.Code(err) != protocol.NotFound:
			return nil, err
		}
		if !c.env.Scheduler.Sleep(ctx, askAgain) {
			return nil, api.Errorf(api.Timeout, "the player is between two zones of match %s", match)
		}
	}
}

// Watch answers match.watch.
func (s *Seats) Watch(ctx context.Context, _ string, r api.Watch) (api.Seat, error) {
	delay, err := time.ParseDuration(cmp.Or(r.Delay, "0s"))
	if err != nil || delay < 0 || delay > protocol.MaxDelay {
		return api.Seat{}, api.Errorf(protocol.Invalid, "delay: %.40q is not a duration from 0s to %v", r.Delay, protocol.MaxDelay)
	}
	if err := s.checkVia(ctx, r.Via); err != nil {
		return api.Seat{}, err
	}
	answer, err := s.calls.callLive(ctx, r.ID, r.Zone, confirmedGet)
	if err != nil {
		return api.Seat{}, err
	}
	return s.tokens.seat(answer.Match, protocol.Pass{Seat: game.Nobody, Ticket: protocol.Ticket(s.random.Uint32() | 1), Delay: delay, Zone: answer.Match.Spec.Zone}, r.Via)
}
