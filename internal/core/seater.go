package core

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/queue"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// insistFor is how long a plan is repeated once an attempt at it may have worked. To give it up might leave its players
	// with seats in two matches, of which they are told of one.
	insistFor   = time.Minute
	insistEvery = 250 * time.Millisecond
	// maxDeaths is how many nodes may die with a plan's match before no other is offered it.
	maxDeaths = 2
)

// A seater carries out the queue's plans, with the requests that a backend would use.
type seater struct {
	env     *actors.Env
	cluster *cluster.Cluster
	calls   *caller
	matches *Matches

	quietUntil atomic.Int64
}

func (*seater) Outcome(t *pb.QueueTicket) (string, []byte) {
	data, _ := json.Marshal(api.TicketOf(t)) // it has only strings
	return api.TicketSubject(t.Id), data
}

func (s *seater) Seat(ctx context.Context, plan *queue.Plan) (r queue.Result) {
	var err error
	if plan.Pool.Teams == 0 {
		r.Seats, err = s.seatEach(ctx, plan)
	} else {
		r.Match, err = s.seatAll(ctx, plan)
	}
	if err == nil {
		return r
	}
	r = queue.Result{Refusal: api.AsError(err).Refusal()}
	now := int64(s.env.Scheduler.Now())
	if plan.Creates && plan.Pool.Teams > 0 && r.Refusal.Player == "" && ctx.Err() == nil && now >= s.quietUntil.Load() {
		s.quietUntil.Store(now + int64(time.Minute))
		s.env.Log.Warn("tickets are waiting for a match that cannot be made", "game", plan.Pool.Game, "error", err)
	}
	return r
}

// seatAll holds the seats of all of a plan's players, or of none.
func (s *seater) seatAll(ctx context.Context, plan *queue.Plan) (*pb.Description, error) {
	clock := s.env.Scheduler
	began, doubt, deaths := clock.Now(), plan.Resumed, 0
	for {
		lost := len(s.cluster.Lost())
		d, err := s.try(ctx, plan, doubt, plan.Suspect || deaths >= maxDeaths)
		if api.Code(err) == api.Timeout && len(s.cluster.Lost()) > lost {
			deaths++
		}
		again := api.Transient(err) || doubt && plan.Creates && api.Code(err) == protocol.Full
		if !again || clock.Now()-began > insistFor || !clock.Sleep(ctx, insistEvery) {
			return d, err
		}
		doubt = true
	}
}

// try makes one attempt. In doubt, it looks for the work of an earlier one first.
func (s *seater) try(ctx context.Context, plan *queue.Plan, doubt, onlyLook bool) (*pb.Description, error) {
	ctx, cancel := s.env.Scheduler.WithTimeout(ctx, protocol.RequestTimeout)
	defer cancel()
	members, rating := membersOf(plan)
	if onlyLook {
		answer, err := s.calls.callLive(ctx, plan.Match, "", getOf(plan.Nonce))
		unseated := func(m *pb.Member) bool { return !seated(answer.Match, m.Player) }
		if api.Code(err) == protocol.NotFound || err == nil && slices.ContainsFunc(members, unseated) {
			return nil, errSuspect
		} else if err != nil {
			return nil, err
		}
	}
	if doubt || !plan.Creates {
		d, err := s.calls.holdSeats(ctx, plan.Match, plan.Nonce, &pb.Party{Members: members, TeamSize: plan.Pool.TeamSize})
		if api.Code(err) != protocol.NotFound || !plan.Creates {
			return d, err
		}
	}
	return s.create(ctx, plan, api.Create{Seated: members, Pool: plan.Pool.Id, Rating: rating})
}

var errSuspect = api.Errorf(protocol.EndCrash, "nodes keep dying while its players are seated")

func membersOf(plan *queue.Plan) (members []*pb.Member, meanRating float64) {
	for _, t := range plan.Tickets {
		for i, player := range t.Players {
			members, meanRating = append(members, &pb.Member{Player: player, Team: t.Team, Data: t.Data[i]}), meanRating+t.Rating
		}
	}
	return members, meanRating / float64(len(members))
}

func (s *seater) create(ctx context.Context, plan *queue.Plan, r api.Create) (*pb.Description, error) {
	if err := json.Unmarshal(plan.Pool.Settings, &r.Settings); err != nil {
		return nil, api.Errorf(protocol.Invalid, "settings: %v", err)
	}
	r.ID = plan.Match
	d, err := s.matches.createAsked(ctx, r)
	if d.GetStatus().GetPhase() == pb.Phase_PHASE_ENDED {
		return nil, api.Errorf(protocol.Ended, "match %s is over: %s", r.ID, d.Status.Detail)
	}
	return d, err
}

// seatEach is for quick play, whose players do not depend on each other, and whose callers do not wait for long.
func (s *seater) seatEach(ctx context.Context, plan *queue.Plan) ([]*pb.Answer, error) {
	ctx, cancel := s.env.Scheduler.WithTimeout(ctx, protocol.RequestTimeout)
	defer cancel()
	if plan.Suspect {
		return nil, api.Errorf(protocol.Unavailable, "%s", errSuspect.Message)
	}
	if plan.Creates {
		if _, err := s.create(ctx, plan, api.Create{}); err != nil {
			return nil, err
		}
	}
	seats := make([]*pb.Answer, len(plan.Tickets))
	var asking scheduler.Group
	for i, t := range plan.Tickets {
		asking.Go(s.env.Scheduler, func() {
			var err error
			seats[i], err = s.calls.reserve(ctx, plan.Match, api.Join{Player: t.Players[0], Team: t.Team, Data: t.Data[0], Zone: t.Seat.GetZone()})
			if _, listed := s.cluster.Find(plan.Match); api.Code(err) == protocol.NotFound && !listed {
				err = &api.Error{Code: protocol.Ended, Message: fmt.Sprintf("match %s is gone", plan.Match)}
			}
			if err != nil {
				seats[i] = &pb.Answer{Refusal: api.AsError(err).Refusal()}
			}
		})
	}
	asking.Wait(s.env.Scheduler)
	return seats, nil
}

func seated(d *pb.Description, player string) bool {
	return slices.ContainsFunc(cmp.Or(d.Census, d.Roster).GetMembers(), func(m *pb.Member) bool { return m.Player == player })
}
