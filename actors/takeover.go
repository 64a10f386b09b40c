package actors

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// maxLoading bounds the takeovers that are reading at once.
	maxLoading = 32
	// claimPatience ends a claim that the store does not take. The cluster asks again if it is still
	// needed, so a node that was cut off does not act on an old verdict when it comes back.
	claimPatience = 3 * time.Second
	// handoverPatience is how long the old owner waits for the new one.
	handoverPatience = time.Second
	// A match that was running when two nodes died is on probation. Such matches start one at a time,
	// each when all others on the node have proved themselves, so that one which takes the node down
	// does not cost the others their last chance. A slot outlasts the election that those deaths have caused.
	probationSlot = 15 * time.Second
	probationWait = 40 * time.Second
	// A match gets its later strikes only if its owner stays silent for this long, as a node that is
	// short of CPU may be taken for dead again and again.
	lastAppeal = 3 * time.Second
)

var (
	errOwned  = errors.New("its owner is alive")
	errNoGame = errors.New("this node does not have its version of the game")
)

// A takeover says why a node reads a match's journal.
type takeover struct {
	handedOver bool // its owner has asked for this
	mine       bool // it was running here
	end        *end
}

// Adopt takes a match over in the background, if its journal shows that it has no living owner.
func (h *Host) Adopt(key string) {
	if !h.reserve(key) {
		return
	}
	h.spawn(func() {
		if err := h.adopt(key, takeover{}); err != nil && h.life.Err() == nil {
			h.Log.Debug("a match was not taken over", "match", key, "why", err)
		}
	})
}

func (h *Host) adoptHandedOver(key string) *pb.Answer {
	if id := ZoneID(key); !protocol.ValidID(id.Match) || !protocol.ValidID(id.Zone) || !h.reserve(key) {
		return refusal(protocol.Conflict, "the match is here already")
	}
	// A full node may still take a running match. One that is draining would only drop it.
	if refused := h.admit(); refused.GetReason() == protocol.Unavailable {
		h.release(key)
		return &pb.Answer{Refusal: refused}
	}
	if err := h.adopt(key, takeover{handedOver: true}); err != nil {
		return refusal(protocol.Unavailable, err.Error())
	}
	return &pb.Answer{}
}

// adopt starts a reserved match from its journal, or releases it. Any replica may answer a read, so
// one can be stale; the claim is then fenced, and the journal is read again.
func (h *Host) adopt(key string, t takeover) (err error) {
	for try := range 8 {
		if err = h.claim(key, t); err == nil {
			return nil
		}
		if !errors.Is(err, journal.ErrFenced) && (!errors.Is(err, errOwned) || !t.handedOver) {
			break
		}
		time.Sleep(time.Millisecond << try)
	}
	h.release(key)
	return err
}

func (h *Host) claim(key string, t takeover) error {
	history, past, damage, err := h.load(key, t)
	if err != nil {
		return err
	}
	cause := "failure"
	if past.HandedOver {
		cause = "handover"
	}
	record, acquit := past.Claim(), func() {}
	if damage == nil && t.end == nil && past.Ending == nil && cause == "failure" {
		if past.Crashes >= master.MaxCrashes && h.revives(history.Owner) {
			return errOwned
		} else if past.Crashes > master.MaxCrashes {
			h.Log.Error("a match has ended, because the nodes that run it die", "match", key, "game", past.Spec.Game)
			t.end = &end{protocol.EndCrash, fmt.Sprintf("its node died after each of %d takeovers, before the match got anywhere", master.MaxCrashes)}
		} else if past.Crashes == master.MaxCrashes {
			acquit = h.awaitProbation()
		}
	}
	ctx, cancel := context.WithTimeout(h.life, claimPatience)
	defer cancel()
	writer, err := journalwriter.Claim(ctx, h.Journal, history, h.Self, record)
	if err != nil {
		acquit()
		return err
	}
	if cause == "failure" {
		h.Log.Info("took a match over", "match", key, "from", history.Owner, "epoch", writer.Epoch(), "tick", past.Final)
	}
	h.Telemetry.Takeovers.Inc(cause)
	if damage != nil { // which the claim has shown not to be a stale read
		t.end = h.damaged(key, damage)
	}
	// The game runs only now that the claim has its strike in the journal: loading may be what kills.
	if t.end == nil && past.Ending == nil {
		records := append(history.Records, record)
		played, err := watched(h, key, past.Spec.Game, func() (*master.State, error) { return master.ReadState(h.Games, records) })
		switch {
		case h.life.Err() != nil:
			acquit()
			return h.life.Err()
		case errors.Is(err, errStuck):
			t.end = stuckEnd
		case err != nil:
			t.end = h.damaged(key, err)
		default:
			past = played
		}
	}
	h.launch(past, writer, t.end, acquit)
	return nil
}

func (h *Host) damaged(key string, err error) *end {
	h.Log.Error("a match's journal cannot be followed, so the match ends", "match", key, "error", err)
	return &end{protocol.EndJournal, "its journal cannot be followed: " + err.Error()}
}

// load reads a match that may be taken, without running its game. Damage to its journal costs that match, and no more: what
// can be read of it is returned, to be ended.
func (h *Host) load(key string, t takeover) (history *journal.History, past *master.State, damage, err error) {
	select {
	case h.loading <- struct{}{}:
		defer func() { <-h.loading }()
	case <-h.life.Done():
		return nil, nil, nil, h.life.Err()
	}
	ctx, cancel := context.WithTimeout(h.life, claimPatience)
	defer cancel()
	if history, err = h.Journal.Load(ctx, ZoneID(key)); history != nil {
		damage, err = err, nil
	}
	switch {
	case err != nil:
		return nil, nil, nil, err
	case history.Closed:
		return nil, nil, nil, journal.ErrClosed
	case t.mine && history.Owner != h.Self:
		return nil, nil, nil, errOwned
	}
	past, err = master.ReadState(nil, history.Records)
	if history.Owner != h.Self && h.Directory.Alive(history.Owner) && (err != nil || !past.HandedOver) {
		return nil, nil, nil, errOwned
	}
	if errors.Is(err, master.ErrFormat) {
		return nil, nil, nil, err
	}
	if damage = errors.Join(damage, err); damage != nil || !t.handedOver && !protocol.SecondaryZone(past.Spec) {
		past = wreck(key, past)
		if damage, err = h.compareWithEvents(ctx, past, damage); damage != nil || err != nil {
			return history, past, damage, err
		}
	}
	// A claim of this node's that was given up, and stored all the same, is no sign of a crash.
	retried := history.Owner == h.Self && !t.mine && past.Crashes <= master.MaxCrashes
	past.HandedOver = past.HandedOver || retried
	if past.Ending != nil || t.end != nil || past.Crashes >= master.MaxCrashes && !past.HandedOver {
		return history, past, nil, nil
	}
	if _, ok := h.Games.Find(past.Spec.Game, past.Spec.GameVersion); !ok {
		return nil, nil, nil, errNoGame
	}
	return history, past, nil, nil
}

// wreck returns what could be read of a journal, or else a blank match of that name.
func wreck(key string, past *master.State) *master.State {
	if past.Spec == nil {
		id := ZoneID(key)
		if past.Spec, past.Roster = (&pb.Spec{Match: id.Match}), new(pb.Roster); id.Zone != protocol.MainZone {
			past.Spec.Zone = id.Zone
		}
	}
	return past
}

// awaitProbation waits for the node's one slot, and returns what frees it.
func (h *Host) awaitProbation() (acquit func()) {
	select {
	case h.probation <- struct{}{}:
		// A node can take seconds to die of a stack overflow, and hear of a takeover meanwhile.
		for since := h.Scheduler.Now(); !h.soundSince(since) && h.Scheduler.Now()-since < probationSlot && h.life.Err() == nil; {
			time.Sleep(20 * time.Millisecond)
		}
		acquit = sync.OnceFunc(func() { <-h.probation })
		time.AfterFunc(probationSlot, acquit)
		return acquit
	case <-time.After(probationWait):
	case <-h.life.Done():
	}
	return func() {}
}

// soundSince reports whether every match that runs here has journaled play since then, with no strikes.
func (h *Host) soundSince(t time.Duration) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range h.runs {
		if r.pid != nil && !r.progress.idle && r.progress.at < t {
			return false
		}
	}
	return true
}

// revives reports whether another node that was taken for dead is heard again in time.
func (h *Host) revives(owner string) bool {
	if owner == h.Self {
		return false
	}
	retry.Sleep(h.life, lastAppeal)
	return h.Directory.Alive(owner)
}
