package journal

import (
	"cmp"

	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// EventBody is the JSON of a key event, as the event stream keeps it and backends read it.
type EventBody struct {
	Match  string `json:"match"`
	Seq    uint64 `json:"seq"`
	Zone   string `json:"zone,omitempty"` // in a match of many: the one whose tick it is
	Tick   uint32 `json:"tick"`
	Kind   string `json:"kind"`
	Player string `json:"player,omitempty"`
	Data   []byte `json:"data,omitempty"`
	Reason string `json:"reason,omitempty"` // of the kinds "ended" and "cheat"
	Detail string `json:"detail,omitempty"`
}

// EventOf converts a key event of a zone, whose name is empty in a match that has only one.
func EventOf(match, zone string, e *pb.Event) EventBody {
	return EventBody{Match: match, Seq: e.Seq, Zone: cmp.Or(e.Zone, zone), Tick: e.Tick, Kind: e.Kind, Player: e.Player, Data: e.Data, Reason: e.Reason, Detail: e.Detail}
}
