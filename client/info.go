package client

import (
	"net/netip"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Phase is the stage of a match's life cycle.
type Phase string

// The phases, named as in match.get.
const (
	PhaseWaiting Phase = "waiting" // for enough players
	PhaseRunning Phase = "running"
	PhasePaused  Phase = "paused"
	PhaseEnded   Phase = "ended"
)

var phases = map[pb.Phase]Phase{
	pb.Phase_PHASE_WAITING: PhaseWaiting, pb.Phase_PHASE_RUNNING: PhaseRunning,
	pb.Phase_PHASE_PAUSED: PhasePaused, pb.Phase_PHASE_ENDED: PhaseEnded,
}

// Info is a snapshot of a client's status.
type Info struct {
	Match, Game, Mode string
	Version           string        // of the game; it changes when the match is upgraded
	Tick              time.Duration // the length of a tick
	Seat              game.Seat
	// Zone is the player's current zone, in a match of many zones. The seat, mode, tick and match time
	// belong to that zone. Visitor identifies the player throughout the match, as in game.Join.
	Zone    string
	Visitor uint32

	Phase          Phase
	Reason, Detail string      // why the match is paused or has ended
	WaitingFor     []game.Seat // in lockstep

	Epoch                uint32 // the zone's; it rises when that moves to another node
	Shown, Sealed, Final game.Tick
	Pending              int // actions that are not final

	Gateway          netip.AddrPort
	Reconnecting     bool // the gateway has gone silent
	Reconnects       int
	RTT, Uncertainty time.Duration // the round trip to the gateway, and the error bound of Time
	Sent, Received   uint64        // bytes of UDP payload

	Rollbacks, HashesChecked, Desyncs int
}

// Info returns the client's current status.
func (c *Client) Info() (info Info) {
	c.conn.Do(func(m *connection.Machine, _ time.Duration) {
		i, stats := m.Session.Info(), m.Session.Stats
		info = Info{
			Match: i.Spec.GetMatch(), Game: i.Spec.GetGame(), Mode: i.Spec.GetMode(), Tick: protocol.Micros(i.Spec.GetTick()), Seat: i.Seat,
			Version: i.Spec.GetGameVersion(), Zone: i.Spec.GetZone(), Visitor: i.Visitor,
			Phase: phases[i.Status.GetPhase()], Reason: i.Status.GetReason(), Detail: i.Status.GetDetail(),
			Epoch: uint32(i.Epoch), Shown: i.Shown, Sealed: i.Sealed, Final: i.Final, Pending: i.Pending,
			Gateway: m.Gateway(), Reconnecting: m.Reconnecting(), Reconnects: m.Stats.Reconnects,
			RTT: i.RTT, Uncertainty: i.Uncertainty, Sent: m.Stats.Up, Received: m.Stats.Down,
			Rollbacks: stats.Rollbacks, HashesChecked: stats.HashesChecked, Desyncs: stats.Desyncs,
		}
		for _, seat := range i.Status.GetWaitingFor() {
			info.WaitingFor = append(info.WaitingFor, game.Seat(seat))
		}
	})
	return info
}
