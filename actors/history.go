package actors

import (
	"time"

	"github.com/tickmesh/tickmesh/internal/observe/history"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// noteMove adds a zone that starts from an earlier owner's journal to the history.
func (e *Env) noteMove(from *schema.History, zone *pb.Description, crash bool) {
	if e.History == nil || from == nil {
		return
	}
	entry := history.Entry{Kind: history.Handover, Node: membership.NameOf(e.Self), From: membership.NameOf(from.Owner), Match: zone.Spec.Match}
	if crash {
		entry.Kind = history.Takeover
	}
	if protocol.SecondaryZone(zone.Spec) {
		entry.Zone = zone.Spec.Zone
	}
	// A zone that is not ticking writes seldom, so its last record says nothing of a gap.
	ticking := zone.Status.GetPhase() == pb.Phase_PHASE_RUNNING && !zone.Spec.Turns
	if gap := time.Since(from.Written); ticking && !from.Written.IsZero() && gap > 0 {
		entry.Millis = new(gap.Milliseconds())
	}
	e.History.Add(entry)
}

func (e *Env) noteEnd(state *master.State) {
	e.History.Add(history.Entry{Kind: history.Ended, Node: membership.NameOf(e.Self), Match: state.Spec.Match,
		Reason: state.Ending.Reason, Detail: state.Ending.Detail})
}
