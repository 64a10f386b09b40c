package protocol

import pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"

// Limit says which limit a refusal is for. Programs decide by it, and never by the words of a refusal's detail.
type Limit string

// The limits at which a node is full. A node of 0.1.0 names none.
const (
	LimitMatches Limit = "max-matches"
	LimitPeers   Limit = "max-peers"
	LimitCPU     Limit = "cpu"
	LimitBacklog Limit = "backlog"
)

// The other limits.
const (
	LimitMeasuring Limit = "measuring" // a node starts no more until it knows what the last matches cost
	LimitNodes     Limit = "nodes"     // no node can take the match, and none of them names a limit
	LimitStore     Limit = "store"
	LimitModules   Limit = "modules"
	LimitTickets   Limit = "tickets"
	LimitSeats     Limit = "seats"
	LimitBans      Limit = "bans"
	LimitCommands  Limit = "commands"
	LimitSize      Limit = "size"
)

// Fixed reports whether a node's limit is a setting, and not a measurement.
func (l Limit) Fixed() bool { return l == LimitMatches || l == LimitPeers }

// OfNode reports whether a limit is one at which a node is full.
func (l Limit) OfNode() bool { return l.Fixed() || l == LimitCPU || l == LimitBacklog }

// LimitError is an error that names its limit, for code that does not deal in refusals.
type LimitError struct {
	Limit
	Message string
}

func (e LimitError) Error() string { return e.Message }

// Refuse makes a refusal.
func Refuse(reason, detail string) *pb.Refusal { return &pb.Refusal{Reason: reason, Detail: detail} }

// RefuseAt makes a refusal that names a limit.
func RefuseAt(limit Limit, reason, detail string) *pb.Refusal {
	return &pb.Refusal{Reason: reason, Detail: detail, LimitReached: string(limit)}
}

// RefuseFull makes a refusal with the reason Full.
func RefuseFull(limit Limit, detail string) *pb.Refusal { return RefuseAt(limit, Full, detail) }

// LimitOf returns the limit that a refusal names, if any.
func LimitOf(r *pb.Refusal) Limit { return Limit(r.GetLimitReached()) }
