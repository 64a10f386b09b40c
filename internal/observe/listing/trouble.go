package listing

import (
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// Counts are judged over one to two of these.
	window = 5 * time.Second
	// silentAfter is three reports that have not come.
	silentAfter = 3500 * time.Millisecond
	// The most that is normal: a round trip, the age of the last final tick, and a share of ticks or of actions.
	slowTrip    = 150 * time.Millisecond
	slowJournal = 2 * time.Second
	fewPercent  = 5
)

// The causes of trouble, with the least score of each. A worse case scores up to 9 more.
var (
	causeLost         = cause{"lost", 100}
	causeStuck        = cause{"stuck", 90}
	causePaused       = cause{"paused", 80}
	causeDesync       = cause{"desync", 70}
	causeJournal      = cause{"journal", 60}
	causeOverrun      = cause{"overrun", 50}
	causeDropped      = cause{"dropped", 40}
	causeSlow         = cause{"slow", 30}
	causeLate         = cause{"late", 20}
	causeDisconnected = cause{"disconnected", 10}
)

type cause struct {
	word  string
	score int
}

func (c cause) trouble(worse int, format string, args ...any) *pb.Trouble {
	return &pb.Trouble{Score: uint32(c.score + min(max(worse, 0), 9)), Cause: c.word, Detail: fmt.Sprintf(format, args...)}
}

// Sample is what a zone has counted in its epoch, and its slowest connected player.
type Sample struct {
	Ticks, Overruns        int
	Actions, Late, Dropped int
	Desyncs                int

	Slowest string
	RTT     time.Duration
}

// A meter remembers earlier samples, so that trouble passes.
type meter struct {
	older, old Sample
	oldAt      time.Duration
}

// assess returns nil if all is well.
func (m *meter) assess(now time.Duration, zone *pb.Description, s Sample) *pb.Trouble {
	if now-m.oldAt >= window {
		m.older, m.old, m.oldAt = m.old, s, now
	}
	actions, ticks := s.Actions-m.older.Actions, s.Ticks-m.older.Ticks
	dropped, late, overruns := s.Dropped-m.older.Dropped, s.Late-m.older.Late, s.Overruns-m.older.Overruns
	unstored := time.Duration(zone.Sealed-zone.Final) * protocol.Micros(zone.Spec.Tick)
	seated := len(zone.Roster.GetMembers())
	switch phase, absent := zone.Status.GetPhase(), seated-len(zone.Connected); {
	case phase == pb.Phase_PHASE_PAUSED:
		return causePaused.trouble(0, "paused: %s", zone.Status.Detail)
	case phase != pb.Phase_PHASE_RUNNING:
		return nil
	case s.Desyncs > m.older.Desyncs:
		return causeDesync.trouble(s.Desyncs-m.older.Desyncs-1, "desyncs reported by clients: %d", s.Desyncs-m.older.Desyncs)
	case unstored > slowJournal && zone.Sealed > zone.Final+1:
		return causeJournal.trouble(int(unstored/time.Second)-2, "the journal is %v behind", unstored.Round(100*time.Millisecond))
	case percent(overruns, ticks) > fewPercent:
		return causeOverrun.trouble(percent(overruns, ticks)/10, "%d of %d ticks overran", overruns, ticks)
	case dropped > 0:
		return causeDropped.trouble(percent(dropped, actions)/10, "%d of %d actions were dropped", dropped, actions)
	case s.RTT > slowTrip:
		return causeSlow.trouble(int((s.RTT-slowTrip)/(50*time.Millisecond)), "%s has a round trip of %d ms", s.Slowest, s.RTT.Milliseconds())
	case percent(late, actions) > fewPercent:
		return causeLate.trouble(percent(late, actions)/10, "%d of %d actions were deferred", late, actions)
	case absent > 0 && zone.Spec.Zone == "": // among many zones, a player may only be crossing a border
		return disconnected(absent, seated)
	}
	return nil
}

func percent(part, whole int) int { return 100 * part / max(whole, 1) }

func disconnected(absent, seated int) *pb.Trouble {
	return causeDisconnected.trouble(percent(absent, seated)/10, "players not connected: %d of %d", absent, seated)
}

// worst returns the trouble of a main zone's whole match, and whether all its zones have reported lately.
func (r *Row) worst(now time.Duration) (_ *pb.Trouble, complete bool) {
	if silent := now - r.at; silent > silentAfter {
		return causeStuck.trouble(int(silent/(4*time.Second)), "it has not run for %d s", silent/time.Second), false
	}
	if r.reports == nil {
		return r.trouble, true
	}
	var worst *pb.Trouble
	complete = true
	for _, z := range r.zone.Spec.Zones {
		last, heard := r.reports[z.Name]
		trouble := last.trouble
		if silent := now - max(last.at, r.added); silent > silentAfter {
			trouble, heard = causeStuck.trouble(int(silent/(4*time.Second)), "no report for %d s", silent/time.Second), false
		}
		if trouble.GetScore() > worst.GetScore() {
			worst = &pb.Trouble{Score: trouble.Score, Cause: trouble.Cause, Detail: "zone " + z.Name + ": " + trouble.Detail}
		}
		complete = complete && heard
	}
	if census := r.zone.Census.GetMembers(); worst == nil && complete {
		if absent := len(census) - r.connected(); absent > 0 {
			worst = disconnected(absent, len(census))
		}
	}
	return worst, complete
}

func (r *Row) connected() (n int) {
	if r.reports == nil {
		return len(r.zone.Connected)
	}
	for _, m := range r.zone.Census.GetMembers() {
		if r.players[m.Visitor].GetConnected() {
			n++
		}
	}
	return n
}
