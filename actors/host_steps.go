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

// A job does a step beside the host, as it may wait for the store or call a game. It touches nothing of the host's
// that changes; the function that it returns is called by the host, and may.
type job func(ctx context.Context) (apply func(now time.Duration))

func (h *host) carryOut(s takeover.Step) {
	r := h.runs[s.Key]
	r.step++
	var work job
	switch s.Phase {
	case takeover.Making:
		work = h.makeState(s, r)
	case takeover.Creating:
		work = h.createJournal(s, r)
	case takeover.Reading:
		work = h.read(s, r)
	case takeover.Comparing:
		work = h.compare(s, r.state)
	case takeover.Claiming:
		work = h.claim(s, r)
	case takeover.Loading:
		work = h.load(s, r)
	case takeover.Starting:
		work = h.start(s, r)
	case takeover.HandingOver:
		work = h.handOver(s)
	default:
		h.release(s, r)
		return
	}
	step := r.step
	h.Scheduler.Go(func() {
		ctx := h.life
		if s.Timeout != 0 {
			limited, cancel := h.Scheduler.WithTimeout(ctx, s.Timeout)
			defer cancel()
			ctx = limited
		}
		h.handle.send(stepDone{r, step, work(ctx)})
	})
}

func (h *host) makeState(s takeover.Step, r *run) job {
	m := proto.CloneOf(r.create)
	return func(context.Context) func(time.Duration) {
		record, state, err := h.firstState(m)
		return func(time.Duration) {
			r.record, r.state = record, state
			h.machine.Made(s.Key, err)
		}
	}
}

// firstState makes a new zone's game, and completes the request's spec.
func (e *Env) firstState(m *pb.Create) (record []byte, state *master.State, err error) {
	g, _ := e.Games.Find(m.Spec.Game, m.Spec.GameVersion) // the host has checked
	if err := e.FitGame(g, m.Spec, m.Settings); err != nil {
		return nil, nil, err
	}
	record, err = master.FirstRecord(g, m.Spec, &pb.Roster{RequestDigest: m.RequestDigest})
	if err == nil {
		state, err = master.ReadState(e.Games, [][]byte{record})
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s cannot save and restore its first state: %w", g.Name, err)
	}
	return record, state, nil
}

func (h *host) createJournal(s takeover.Step, r *run) job {
	m, record, state := r.create, r.record, r.state
	return func(ctx context.Context) func(time.Duration) {
		var writer *journalwriter.Writer
		var err error
		if s.End != nil { // the game has made no state, so the zone can only be ended
			record = protocol.Marshal(nil, &pb.Record{Version: protocol.Version,
				Checkpoint: &pb.Checkpoint{Spec: m.Spec, Roster: &pb.Roster{RequestDigest: m.RequestDigest}}})
			state, err = master.ReadState(nil, [][]byte{record})
		}
		if err == nil {
			writer, err = h.startJournal(ctx, m, record)
		}
		return func(now time.Duration) {
			r.state, r.writer = state, writer
			h.machine.Created(now, s.Key, err)
		}
	}
}

func (h *host) read(s takeover.Step, r *run) job {
	return func(ctx context.Context) func(time.Duration) {
		history, err := h.Journal.Load(ctx, ZoneID(s.Key))
		if history != nil && history.Closed {
			history, err = nil, schema.ErrClosed
		}
		if history == nil {
			return func(now time.Duration) { h.machine.Read(now, s.Key, takeover.Journal{}, err) }
		}
		state, unreadable := master.ReadState(nil, history.Records)
		if state.Spec == nil { // a blank zone of that name is enough to end it
			id := ZoneID(s.Key)
			state.Spec, state.Roster = &pb.Spec{Match: id.Match}, new(pb.Roster)
			if id.Zone != protocol.MainZone {
				state.Spec.Zone = id.Zone
			}
		}
		_, hasGame := h.Games.Find(state.Spec.Game, state.Spec.GameVersion)
		found := takeover.Journal{Owner: history.Owner, HandedOver: state.HandedOver, Ended: state.Ending != nil, Crashes: state.Crashes,
			Secondary: protocol.SecondaryZone(state.Spec), HasGame: hasGame, Missing: err, Unreadable: unreadable}
		return func(now time.Duration) {
			r.history, r.state = history, state
			h.machine.Read(now, s.Key, found, nil)
		}
	}
}

func (h *host) compare(s takeover.Step, state *master.State) job {
	return func(ctx context.Context) func(time.Duration) {
		damage, err := h.compareWithEvents(ctx, state, s.Err)
		return func(now time.Duration) { h.machine.Compared(now, s.Key, damage, err) }
	}
}

func (h *host) claim(s takeover.Step, r *run) job {
	r.state.HandedOver = !s.Crash
	history, record := r.history, r.state.Claim()
	return func(ctx context.Context) func(time.Duration) {
		writer, err := journalwriter.Claim(ctx, h.Journal, history, h.Self, record)
		return func(now time.Duration) {
			if err == nil && s.Crash {
				h.Log.Info("took a match over", "match", s.Key, "from", history.Owner, "epoch", writer.Epoch(), "tick", r.state.Final)
				h.Telemetry.Takeovers.Inc("failure")
			} else if err == nil {
				h.Telemetry.Takeovers.Inc("handover")
			}
			r.record, r.writer = record, writer
			h.machine.Claimed(now, s.Key, err, errors.Is(err, schema.ErrFenced))
		}
	}
}

func (h *host) load(s takeover.Step, r *run) job {
	records := append(r.history.Records, r.record)
	return func(context.Context) func(time.Duration) {
		played, err := master.ReadState(h.Games, records)
		return func(now time.Duration) {
			if err == nil {
				r.state = played
			}
			h.machine.Loaded(now, s.Key, err)
		}
	}
}

func (h *host) start(s takeover.Step, r *run) job {
	switch game := r.state.Spec.Game; {
	case errors.Is(s.Err, takeover.ErrStuck):
		h.logStuck(s.Key, game)
	case errors.Is(s.Err, takeover.ErrCrashes):
		h.Log.Error("a match has ended, because the nodes that run it die", "match", s.Key, "game", game)
	case s.Err != nil:
		h.Log.Error("a match's journal cannot be followed, so the match ends", "match", s.Key, "error", s.Err)
	}
	from, epoch, idle := matchStart{r.state, r.writer, s.End}, r.writer.Epoch(), !r.state.Started
	return func(ctx context.Context) func(time.Duration) {
		props, description := h.newMatch(ctx, from)
		return func(time.Duration) {
			requester := r.requester
			*r = run{step: r.step, pid: h.spawnMatch(s.Key, props), epoch: epoch}
			h.machine.Started(s.Key, idle)
			if s.Cause == takeover.New {
				h.System.Root.Send(requester, &pb.Answer{Match: description})
			} else if requester != nil {
				h.System.Root.Send(requester, &pb.Answer{})
			}
		}
	}
}

func (h *host) handOver(s takeover.Step) job {
	return func(ctx context.Context) func(time.Duration) {
		answer, err := request.Ask(ctx, h.System, h.Scheduler, HostPID(s.To), &pb.Adopt{Match: s.Key}, s.Timeout)
		return func(now time.Duration) {
			taken := err == nil && answer.Refusal == nil
			if !taken {
				h.Log.Warn("a match was not taken, and stays here", "match", s.Key, "by", s.To, "refusal", answer.GetRefusal().GetDetail(), "error", err)
			}
			h.machine.HandedOver(now, s.Key, taken)
		}
	}
}

func (h *host) release(s takeover.Step, r *run) {
	delete(h.runs, s.Key)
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

// refusalOf tells a requester why its zone has not started.
func refusalOf(s takeover.Step, r *run) *pb.Answer {
	switch {
	case s.Cause != takeover.New || errors.Is(s.Err, takeover.ErrClosing):
		return refusal(protocol.Unavailable, s.Err.Error())
	case r.state == nil:
		return refusal(protocol.Invalid, s.Err.Error())
	case errors.Is(s.Err, schema.ErrExists):
		return refusal(protocol.Conflict, "")
	case errors.Is(s.Err, streams.ErrTooLarge):
		return refusal(protocol.Invalid, "the game's state is "+s.Err.Error())
	}
	return refusal(protocol.Unavailable, "the journal is not taking records: "+s.Err.Error())
}
