package actors

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/runtime/request"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func (h *Host) create(m *pb.Create) *pb.Answer {
	spec := m.GetSpec()
	g, ok := h.Games.Find(spec.GetGame(), spec.GetGameVersion())
	if !ok || !protocol.ValidID(spec.Match) {
		return refusal(protocol.Unavailable, "the node does not have the game")
	}
	key := protocol.KeyOf(spec)
	if !h.reserve(key) {
		return refusal(protocol.Conflict, "")
	}
	if refused := h.admit(); refused != nil {
		h.release(key)
		return &pb.Answer{Refusal: refused}
	}
	first, err := watched(h, key, g.Name, func() (genesis, error) { return h.begin(g, proto.CloneOf(m)) })
	var ending *end
	if errors.Is(err, errStuck) { // its request has timed out, so only the match's end can tell the backend why
		first, err = unplayable(m)
		ending = stuckEnd
	}
	if err != nil {
		if h.release(key); h.life.Err() != nil {
			return refusal(protocol.Unavailable, "the node is closing")
		}
		return refusal(protocol.Invalid, err.Error())
	}
	ctx, cancel := context.WithTimeout(h.life, protocol.RequestTimeout)
	defer cancel()
	writer, err := h.startJournal(ctx, m, first.record)
	if err == nil {
		return &pb.Answer{Match: h.launch(first.past, writer, ending, func() {})}
	}
	h.release(key)
	switch {
	case errors.Is(err, journal.ErrExists):
		return refusal(protocol.Conflict, "")
	case errors.Is(err, journal.ErrTooLarge):
		return refusal(protocol.Invalid, "the game's state is "+err.Error())
	}
	return refusal(protocol.Unavailable, "the journal is not taking records: "+err.Error())
}

// A genesis is the first record of a journal, and what it says.
type genesis struct {
	record []byte
	past   *master.State
}

// begin makes a new match's game, and completes the request's spec.
func (h *Host) begin(g game.Game, m *pb.Create) (first genesis, err error) {
	if err := h.FitGame(g, m.Spec, m.Settings); err != nil {
		return first, err
	}
	if first.record, err = master.FirstRecord(g, m.Spec, &pb.Roster{RequestDigest: m.RequestDigest}); err == nil {
		first.past, err = master.ReadState(h.Games, [][]byte{first.record})
	}
	if err != nil {
		return first, fmt.Errorf("%s cannot save and restore its first state: %w", g.Name, err)
	}
	return first, nil
}

// unplayable is begin for a match that has no state, and can only be ended.
func unplayable(m *pb.Create) (first genesis, err error) {
	first.record = protocol.Marshal(nil, &pb.Record{Version: protocol.Version,
		Checkpoint: &pb.Checkpoint{Spec: m.Spec, Roster: &pb.Roster{RequestDigest: m.RequestDigest}}})
	first.past, err = master.ReadState(nil, [][]byte{first.record})
	return first, err
}

// launch starts the actors of a match that is reserved, and whose journal this node has just written.
// It calls acquit, any number of times, once the match has no strikes in its journal, or has stopped.
func (h *Host) launch(past *master.State, writer *journalwriter.Writer, ending *end, acquit func()) *pb.Description {
	key := protocol.KeyOf(past.Spec)
	progress := matchProgressed{idle: !past.Started}
	props, description := h.newMatch(h.life, matchStart{past, writer, ending})
	h.mu.Lock()
	defer h.mu.Unlock()
	*h.runs[key] = run{spec: past.Spec, epoch: writer.Epoch(), pid: h.spawnMatch(key, props), acquit: acquit, progress: progress}
	return description
}

// passOn acts on the outcome of a match whose actor has stopped. The match stays reserved until then,
// so that a drain waits for it.
func (h *Host) passOn(key string, o outcome) {
	h.mu.Lock()
	h.runs[key].acquit()
	*h.runs[key] = run{}
	h.mu.Unlock()
	if o.again = o.again && o.moveTo != nowhere; o.again && o.moveTo != "" {
		answer, err := request.Ask(h.life, h.System, h.Scheduler, HostPID(o.moveTo), &pb.Adopt{Match: key}, handoverPatience)
		if o.again = err != nil || answer.Refusal != nil; o.again {
			h.Log.Warn("a match was not taken, and stays here", "match", key, "by", o.moveTo, "refusal", answer.GetRefusal().GetDetail(), "error", err)
		}
	}
	if !o.again {
		h.release(key)
	} else if err := h.adopt(key, takeover{mine: true, end: o.end}); err != nil && h.life.Err() == nil {
		h.Log.Warn("a match could not go on here, and is left to the cluster", "match", key, "error", err)
	}
}
