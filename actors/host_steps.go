package actors

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/cluster/takeover"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/runtime/request"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// A result is what a step has come to, as a function for the host to call.
type result func(now time.Duration, r *run)

func (h *host) carryOut(s takeover.Step) {
	r := h.runs[s.Key]
	r.step++
	if s.Phase == takeover.Released {
		h.release(s, r)
		return
	}
	copied, job := *r, jobs[s.Phase]
	if s.Key == protocol.QueueKey {
		job = queueJobs[s.Phase]
	}
	h.Scheduler.Go(func() {
		ctx := h.life
		if s.Timeout != 0 {
			limited, cancel := h.Scheduler.WithTimeout(ctx, s.Timeout)
			defer cancel()
			ctx = limited
		}
		h.handle.send(stepDone{r, copied.step, job(h, ctx, s, copied)})
	})
}

// A job does a step beside the host, as it may wait for the store or call a game. It has a copy of the run, and touches
// nothing of the host's that changes; its result may.
type job func(*host, context.Context, takeover.Step, run) result

var jobs = map[takeover.Phase]job{
	takeover.Making:      (*host).makeState,
	takeover.Creating:    (*host).createJournal,
	takeover.Reading:     (*host).read,
	takeover.Comparing:   (*host).compare,
	takeover.Claiming:    (*host).claim,
	takeover.Loading:     (*host).load,
	takeover.Starting:    (*host).start,
	takeover.HandingOver: (*host).handOver,
}

func (h *host) makeState(_ context.Context, s takeover.Step, r run) result {
	record, state, err := h.firstState(proto.CloneOf(r.create))
	return func(_ time.Duration, r *run) {
		r.record, r.state = record, state
		h.machine.Made(s.Key, err)
	}
}

// firstState makes a new zone's game, and completes the request's spec.
func (e *Env) firstState(m *pb.Create) (record []byte, state *master.State, err error) {
	rules, ok := e.Games.Lookup(m.Spec.Game, m.Spec.GameVersion)
	if !ok {
		return nil, nil, fmt.Errorf("version: %s has no version %q any more", m.Spec.Game, m.Spec.GameVersion)
	}
	rules.Game = protocol.RememberLevel(rules.Game)
	g := rules.Game
	rules.Stamp(m.Spec)
	m.Spec.UpgradedFrom, m.Spec.UpgradedAt = nil, 0
	if err := e.FitGame(g, m.Spec, m.Settings); err != nil {
		return nil, nil, err
	}
	record, err = master.FirstRecord(g, m.Spec, &pb.Roster{RequestDigest: m.RequestDigest})
	if err == nil {
		state, err = master.ReadState(protocol.Prefer(rules, e.Games), [][]byte{record})
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s cannot save and restore its first state: %w", g.Name, err)
	}
	if m.Players == nil {
		return record, state, nil
	}
	record, refused := state.WithPlayers(m.Players)
	if refused != nil {
		return nil, nil, refusedPlayer{refused}
	}
	state, err = master.ReadState(e.Games, [][]byte{record})
	return record, state, err
}

// A refusedPlayer is the error of a new match that does not admit one of the players that it is to begin with.
type refusedPlayer struct{ *pb.Refusal }

func (r refusedPlayer) Error() string { return r.Detail }

func (h *host) createJournal(ctx context.Context, s takeover.Step, r run) result {
	m, record, state := r.create, r.record, r.state
	var writer *journalwriter.Writer
	var err error
	if s.End != nil { // the game has made no state, so the zone can only be ended
		record = protocol.Marshal(nil, &pb.Record{Version: protocol.Version,
			Checkpoint: &pb.Checkpoint{Spec: m.Spec, Roster: &pb.Roster{RequestDigest: m.RequestDigest}}})
		state, err = master.ReadState(nil, [][]byte{record})
	}
	if err == nil {
		writer, err = h.startJournal(ctx, m, state.Spec.GameHash, record)
	}
	return func(now time.Duration, r *run) {
		r.state, r.writer = state, writer
		h.machine.Created(now, s.Key, err)
	}
}

func (h *host) read(ctx context.Context, s takeover.Step, _ run) result {
	history, err := h.Journal.Load(ctx, ZoneID(s.Key))
	if history != nil && history.Closed {
		history, err = nil, schema.ErrClosed
	}
	if history == nil {
		return func(now time.Duration, _ *run) { h.machine.Read(now, s.Key, takeover.Journal{}, err) }
	}
	state, unreadable := master.ReadState(nil, history.Records)
	if state.Spec == nil { // a blank zone of that name is enough to end it
		id := ZoneID(s.Key)
		state.Spec, state.Roster = &pb.Spec{Match: id.Match}, new(pb.Roster)
		if id.Zone != protocol.MainZone {
			state.Spec.Zone = id.Zone
		}
	}
	found := takeover.Journal{Owner: history.Owner, HandedOver: state.HandedOver, Ended: state.Ending != nil, Crashes: state.Crashes,
		Secondary: protocol.SecondaryZone(state.Spec), HasGame: state.RunsWith(h.Games), Missing: err, Unreadable: unreadable}
	return func(now time.Duration, r *run) {
		r.history, r.state = history, state
		h.machine.Read(now, s.Key, found, nil)
	}
}

func (h *host) compare(ctx context.Context, s takeover.Step, r run) result {
	damage, err := h.compareWithEvents(ctx, r.state, s.Err)
	return func(now time.Duration, _ *run) { h.machine.Compared(now, s.Key, damage, err) }
}

func (h *host) claim(ctx context.Context, s takeover.Step, r run) result {
	r.state.HandedOver = !s.Crash
	history, record := r.history, r.state.Claim()
	writer, err := journalwriter.Claim(ctx, h.Journal, history, h.Self, record)
	return func(now time.Duration, r *run) {
		if err == nil && s.Crash {
			h.Log.Info("took a match over", "match", s.Key, "from", history.Owner, "epoch", writer.Epoch(), "tick", r.state.Final)
			h.Telemetry.Takeovers.Inc("failure")
		} else if err == nil {
			h.Telemetry.Takeovers.Inc("handover")
		}
		r.record, r.writer, r.crashed = record, writer, s.Crash
		h.machine.Claimed(now, s.Key, err, errors.Is(err, schema.ErrFenced))
	}
}

func (h *host) load(_ context.Context, s takeover.Step, r run) result {
	played, err := master.ReadState(h.Games, append(r.history.Records, r.record))
	return func(now time.Duration, r *run) {
		if err == nil {
			r.state = played
		}
		h.machine.Loaded(now, s.Key, err)
	}
}

func (h *host) start(ctx context.Context, s takeover.Step, r run) result {
	switch game := r.state.Spec.Game; {
	case errors.Is(s.Err, takeover.ErrStuck):
		h.logStuck(s.Key, game)
	case errors.Is(s.Err, takeover.ErrCrashes):
		h.Log.Error("a match has ended, because the nodes that run it die", "match", s.Key, "game", game)
	case s.Err != nil:
		h.Log.Error("a match's journal cannot be followed, so the match ends", "match", s.Key, "error", s.Err)
	}
	from, epoch, idle := matchStart{state: r.state, writer: r.writer, ending: s.End}, r.writer.Epoch(), !r.state.Started
	props, description := h.newMatch(ctx, from)
	return func(_ time.Duration, r *run) {
		requester := r.requester
		h.noteMove(r.history, description, r.crashed)
		*r = run{step: r.step, pid: h.spawnMatch(s.Key, props), epoch: epoch}
		h.machine.Started(s.Key, idle)
		if s.Cause == takeover.New {
			h.System.Root.Send(requester, &pb.Answer{Match: description})
		} else if requester != nil {
			h.System.Root.Send(requester, &pb.Answer{})
		}
	}
}

func (h *host) handOver(ctx context.Context, s takeover.Step, _ run) result {
	answer, err := request.Ask(ctx, h.System, h.Scheduler, HostPID(s.To), &pb.Adopt{Match: s.Key}, s.Timeout)
	return func(now time.Duration, _ *run) {
		taken := err == nil && answer.Refusal == nil
		if !taken {
			h.Log.Warn("a match was not taken, and stays here", "match", s.Key, "by", s.To, "refusal", answer.GetRefusal().GetDetail(), "error", err)
		}
		h.machine.HandedOver(now, s.Key, taken)
	}
}

func (h *host) release(s takeover.Step, r *run) {
	delete(h.runs, s.Key)
	if h.Capacity != nil {
		h.Capacity.Release(s.Key)
	}
	r.state.Release() // if no zone has got it
	switch {
	case r.requester != nil:
		h.System.Root.Send(r.requester, refusalOf(s, r))
	case s.Err == nil || h.life.Err() != nil:
	case s.Cause == takeover.Resumed:
		h.Log.Warn("a match could not go on here, and is left to the cluster", "match", s.Key, "error", s.Err)
	default:
		h.Log.Debug("a match was not taken over", "match", s.Key, "why", s.Err)
	}
}

// invalid refuses a match whose first state cannot be made.
func invalid(err error) *pb.Answer {
	reached, _ := errors.AsType[protocol.LimitError](err)
	return &pb.Answer{Refusal: protocol.RefuseAt(reached.Limit, protocol.Invalid, err.Error())}
}

// refusalOf tells a requester why its zone has not started.
func refusalOf(s takeover.Step, r *run) *pb.Answer {
	switch refused, ok := errors.AsType[refusedPlayer](s.Err); {
	case ok:
		return &pb.Answer{Refusal: refused.Refusal}
	case s.Cause != takeover.New || errors.Is(s.Err, takeover.ErrClosing):
		return refusal(protocol.Unavailable, s.Err.Error())
	case r.state == nil && r.tickets == nil:
		return invalid(s.Err)
	case errors.Is(s.Err, schema.ErrExists):
		return refusal(protocol.Conflict, "")
	case errors.Is(s.Err, streams.ErrTooLarge):
		return refusal(protocol.Invalid, "the game's state is "+s.Err.Error())
	}
	return refusal(protocol.Unavailable, "the journal is not taking records: "+s.Err.Error())
}
