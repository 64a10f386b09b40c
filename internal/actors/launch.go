package actors

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/journal"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/protocol/roster"
	"github.com/tickmesh/tickmesh/internal/pulse"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func (h *Host) create(m *pb.Create) *pb.Answer {
	spec := m.GetSpec()
	g, ok := h.Games.Find(spec.GetGame(), spec.GetGameVersion())
	if !ok || !protocol.ValidID(spec.Match) {
		return refusal(protocol.Unavailable, "the node does not have the game")
	}
	key := protocol.KeyOf(spec)
	if err := api.FitGame(g, spec, m.Settings); err != nil {
		return refusal(protocol.Invalid, err.Error())
	}
	if !h.reserve(key) {
		return refusal(protocol.Conflict, "")
	}
	if refused := h.admit(); refused != nil {
		h.release(key)
		return &pb.Answer{Refusal: refused}
	}
	ctx, cancel := context.WithTimeout(h.life, api.Patience)
	defer cancel()
	var writer *journal.Writer
	var past *master.Past
	record, err := master.Genesis(g, spec, &pb.Roster{RequestDigest: m.RequestDigest})
	if err == nil {
		past, err = master.ReadPast(h.Games, [][]byte{record})
	}
	if err != nil {
		h.release(key)
		return refusal(protocol.Invalid, fmt.Sprintf("%s cannot save and restore its first state: %v", g.Name, err))
	}
	if writer, err = h.Journal.Create(ctx, ZoneID(key), h.Self, record); err == nil {
		return &pb.Answer{Match: h.launch(past, writer, nil, func() {})}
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

// launch starts the actors of a match that is reserved, and whose journal this node has just written.
// It calls acquit, any number of times, once the match has no strikes in its journal, or has stopped.
func (h *Host) launch(past *master.Past, writer *journal.Writer, ending *end, acquit func()) *pb.Description {
	id, now := protocol.KeyOf(past.Spec), h.Pulse.Now()
	z := &zone{Env: h.Env, key: id, gateway: h.gateway, due: -1,
		master: master.New(past, h.Self, writer.Epoch(), pulse.Align(now)),
		scribe: scribe{writer: writer, outbox: h.Journal.Outbox(id, past.Spec.Nonce), acquit: acquit}}
	if z.publish, z.heard = h.Bus.Publisher(id); !past.Started {
		z.sound.Store(math.MaxInt64)
	}
	z.life, z.stop = context.WithCancel(h.life)
	if ending != nil {
		z.master.End(ending.reason, ending.detail)
	} else if past.Spec.MinPlayers == 0 {
		z.master.Start(pulse.Align(now))
	}
	d := z.master.Describe(now)
	seats := past.Roster
	if past.Spec.Zone != "" {
		seats = new(pb.Roster)
	}
	m := &match{Env: h.Env, id: id, epoch: writer.Epoch(), roster: roster.New(past.Spec, seats, now), child: z,
		outcome: outcome{again: true}}
	m.done = func(o outcome) {
		z.stop()
		acquit()
		h.spawn(func() { h.passOn(id, o) })
	}
	props := actor.PropsFromProducer(func() actor.Actor { return m }, h.bounded("match"), actor.WithSupervisor(h.stopAndLog()))
	h.mu.Lock()
	defer h.mu.Unlock()
	// The name is free: protoactor removes it before it tells an actor that it has stopped.
	pid, _ := h.System.Root.Copy().WithGuardian(h.stopAndLog()).SpawnNamed(props, matchName(id))
	*h.runs[id] = run{spec: past.Spec, epoch: writer.Epoch(), pid: pid, zone: z}
	return d
}

// passOn acts on the outcome of a match whose actor has stopped. The match stays reserved until then,
// so that a drain waits for it.
func (h *Host) passOn(key string, o outcome) {
	h.mu.Lock()
	*h.runs[key] = run{}
	h.mu.Unlock()
	if o.again = o.again && o.moveTo != nowhere; o.again && o.moveTo != "" {
		answer, err := Ask(h.System, HostPID(o.moveTo), &pb.Adopt{Match: key}, handoverPatience)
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
