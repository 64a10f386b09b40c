package capacity

import (
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// A match may cost more than its estimate, and once it is being played it cannot be turned away. So a node fills up in
// rounds, as in TCP's slow start: it starts only as many matches at a time as it could bear if they all did, and the
// next wait until those have been measured.
const (
	// A match may cost knownError times its estimate, or unknownError times if its game has not been measured here.
	knownError, unknownError = 2, 16
	// A match's cost is known after settleFor of play, once its players have begun to act.
	settleFor = 1500 * time.Millisecond
	// probeFor is how long it is waited for to start. Its players may never come.
	probeFor = 4 * time.Second
)

// A probe is the wait for a kind's first measurement: that of new matches, or that of players.
type probe struct {
	Kind
	seated bool
}

// trusts reports whether a kind has been measured with about so many seats, or has been waited for in vain.
func (l *Ledger) trusts(now time.Duration, kind Kind, seats int, seated bool) bool {
	s := l.kinds[kind]
	since, waited := l.probing[probe{kind, seated}]
	return s.zones > 0 && s.players*maxStretch >= seats*s.zones || waited && now-since >= probeFor
}

// doubtOf returns how much more than its estimate a match may turn out to need.
func (l *Ledger) doubtOf(now time.Duration, kind Kind, seats int, seated bool, work time.Duration) time.Duration {
	if l.trusts(now, kind, seats, seated) {
		return (knownError - 1) * work
	}
	return (unknownError - 1) * work
}

// mustWait returns a refusal if a match has to wait, given the forecast and the doubt about the others.
func (l *Ledger) mustWait(now time.Duration, kind Kind, seats int, seated bool, work time.Duration, forecast float64, doubt time.Duration) *pb.Refusal {
	if doubt == 0 || l.seats+seats <= FewSeats || forecast+l.LoadOf(doubt+work+l.doubtOf(now, kind, seats, seated, work)) <= DrainUpTo {
		return nil
	}
	if _, waited := l.probing[probe{kind, seated}]; !waited {
		l.probing[probe{kind, seated}] = now
	}
	return protocol.RefuseAt(protocol.LimitMeasuring, protocol.Unavailable, "node "+l.name+" is measuring the matches that have just started")
}
