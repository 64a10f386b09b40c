package master

import (
	"time"

	"github.com/tickmesh/tickmesh/clocksync"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// recordWaitEvery is how much of a start timeout a crash can give back.
const recordWaitEvery = time.Second

// Verdict is what a Review calls for.
type Verdict struct {
	// CanStart is set when the match waits, and enough players are there with good clocks, or it has waited long
	// enough for the others. If it begins Lead after the announcement, which is their average one-way lag, the
	// zone and they begin together.
	CanStart bool
	Lead     time.Duration
	// NoShow is set when the match has waited long enough, and is to end.
	NoShow bool
	// Idle is set when the match has had no player and no command for its idle timeout.
	Idle bool
}

// Review frees the seats of those who have left or been silent for too long, and says what is due.
func (m *Master) Review(now time.Duration) Verdict {
	if m.stage.halted() {
		return Verdict{}
	}
	s, spec := &m.seats, m.State.Spec
	enough := func() bool { return len(m.State.Roster.Members) >= int(spec.MinPlayers) }
	hadEnough := enough()
	lapsed := s.review(now)
	if protocol.SecondaryZone(spec) || len(m.State.Players().Members) > 0 {
		s.activeAt = now
	}
	v := Verdict{Idle: now-s.activeAt > protocol.Micros(spec.IdleTimeout)}
	if m.stage != waiting {
		return v
	}
	connected, lags := s.present(now)
	v.Lead = min(clocksync.StartDelay(lags), time.Second) // the lags are the clients' claims
	timedOut := spec.StartTimeout > 0 && m.waited(now) >= protocol.Micros(spec.StartTimeout)
	// Without a timeout, a match that is still looking for players goes on waiting, and so does one that quick play fills.
	// One that was made with its players looks for no others, so it waits only for those who still have a seat.
	m.State.abandoned = !enough() && (m.State.abandoned || hadEnough && lapsed)
	allCame := (spec.Pool != 0 || spec.Previous != 0) && len(lags) > 0 && len(lags) == len(m.State.Roster.Members)
	abandoned := spec.StartTimeout == 0 && !protocol.Public(spec) && (m.State.abandoned || allCame)
	switch {
	case len(lags) >= int(spec.MinPlayers):
		v.CanStart = true
	case timedOut || abandoned:
		v.CanStart = connected > 0 && !spec.NoShowEnds
		v.NoShow = spec.NoShowEnds || timedOut && connected == 0
	case spec.StartTimeout > 0 && now-m.record.builtAt >= recordWaitEvery:
		m.record.urgent = true
	}
	return v
}

// waited returns for how long the match has waited for its players, in all its epochs.
func (m *Master) waited(now time.Duration) time.Duration {
	if m.State.Started || m.State.Spec.StartTimeout <= 0 {
		return 0
	}
	return m.State.waited + now - m.record.beganAt
}

// StartEarly is Start for a backend. That holds once the Mark is Written.
func (m *Master) StartEarly(origin time.Duration) (Mark, *pb.Refusal) {
	if refusal := m.Players.refuseChange(); refusal != nil {
		return 0, refusal
	}
	m.Start(origin)
	return m.record.hurry(), nil
}
