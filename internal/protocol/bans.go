package protocol

import (
	"slices"

	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// MaxBans is how many banned players a match remembers.
const MaxBans = 1024

// IsBanned reports whether a player may not join the match whose main zone has this roster.
func IsBanned(r *pb.Roster, player string) bool { return slices.Contains(r.Banned, digest(player)) }

// NoteBan returns a roster's list of banned players, with one more, and at the limit without the oldest.
// It does not change the roster.
func NoteBan(r *pb.Roster, player string) []uint64 {
	if IsBanned(r, player) {
		return r.Banned
	}
	return append(slices.Clip(r.Banned[max(len(r.Banned)+1-MaxBans, 0):]), digest(player))
}
