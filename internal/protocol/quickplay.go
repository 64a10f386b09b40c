package protocol

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// The queue of tickets is hosted as if it were a zone, of a game that every node with a queue has. No match can have its
// id, and nodes that have no queue pass it over for that.
const (
	QueueID   = "~queue"
	QueueZone = "tickets"
	QueueKey  = QueueID + "." + QueueZone
)

// PlayerHash stands for a player's name in the directory. Two names may share one.
func PlayerHash(player string) uint32 { return uint32(xxhash.Sum64String(player)) }

// MaxKicked is how many kicked players a match that matchmaking fills remembers. With so many, it is filled no more.
const MaxKicked = 1024

// QueueOf returns the start of a match's id if quick play opened it for particular settings.
func QueueOf(match string) string {
	rest, queued := strings.CutPrefix(match, "queue-")
	hash, _, cut := strings.Cut(rest, "-")
	if !queued || !cut || len(hash) != 16 || strings.Trim(hash, "0123456789abcdef") != "" {
		return ""
	}
	return match[:len("queue-")+len(hash)+1]
}

// Public reports whether quick play may fill a match.
func Public(s *pb.Spec) bool { return s.Public || QueueOf(s.Match) != "" }

func digest(player string) uint64 {
	sum := sha256.Sum256([]byte(player))
	return binary.BigEndian.Uint64(sum[:])
}

// WasKicked reports whether matchmaking must keep a player out of a match, which may have kicked it.
func WasKicked(r *pb.Roster, player string) bool {
	return len(r.Kicked) >= MaxKicked || slices.Contains(r.Kicked, digest(player))
}

// NoteKick returns a roster's list of kicked players, with one more. It does not change the roster.
func NoteKick(s *pb.Spec, r *pb.Roster, player string) []uint64 {
	if !Public(s) && s.Pool == 0 || WasKicked(r, player) {
		return r.Kicked
	}
	return append(slices.Clip(r.Kicked), digest(player))
}

// RefuseQuickPlay returns a refusal if a request for a new seat comes from quick play, which may not give it.
func RefuseQuickPlay(s *pb.Spec, r *pb.Roster, want *pb.Member) *pb.Refusal {
	if want.QuickPlay && (!Public(s) || WasKicked(r, want.Player)) {
		return RefuseFull(LimitSeats, fmt.Sprintf("match %s has no seat for this player", s.Match))
	}
	return nil
}
