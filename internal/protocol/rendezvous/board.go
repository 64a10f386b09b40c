package rendezvous

import (
	"cmp"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Board is what one node knows of the members of one team who have opted in.
type Board struct {
	members []member // by visitor
	sweptAt time.Duration
}

type member struct {
	*pb.Mate
	at time.Duration
}

func (b *Board) find(visitor uint32) (int, bool) {
	return slices.BinarySearchFunc(b.members, visitor, func(m member, v uint32) int { return cmp.Compare(m.Visitor, v) })
}

// Note takes the news that a member is there. It keeps the message.
func (b *Board) Note(now time.Duration, m *pb.Mate) {
	if now-b.sweptAt >= lease {
		b.members, b.sweptAt = slices.DeleteFunc(b.members, func(m member) bool { return now-m.at >= lease }), now
	}
	if i, known := b.find(m.Visitor); !known {
		b.members = slices.Insert(b.members, i, member{m, now})
	} else if m.Visit >= b.members[i].Visit { // a connection that is being left may lag
		b.members[i] = member{m, now}
	}
}

// Mates returns the Preferred members for one to link with, the best first, and then the others
// that it has links with. The best are those whose avatars are near, and then those of its zone.
// Ties go to the closest visitor numbers, so that two members mostly choose each other.
func (b *Board) Mates(now time.Duration, self *pb.Mate, seek *pb.Seek) []*pb.Mate {
	var nearness [game.MaxSeats]uint8
	for i, seat := range slices.Backward(seek.Near) {
		if seat < game.MaxSeats {
			nearness[seat] = uint8(MaxNear - i)
		}
	}
	cost := func(m *pb.Mate) uint64 {
		class := uint64(MaxNear + 1)
		if m.Zone == self.Zone {
			class = uint64(MaxNear - nearness[m.Seat%game.MaxSeats])
		}
		return class<<32 | uint64(max(m.Visitor, self.Visitor)-min(m.Visitor, self.Visitor))
	}
	best, costs := make([]*pb.Mate, 0, Preferred+MaxLinks), make([]uint64, 0, Preferred+1)
	for _, m := range b.members {
		if c := cost(m.Mate); m.Visitor != self.Visitor && now-m.at < lease && (len(best) < Preferred || c < costs[Preferred-1]) {
			i, _ := slices.BinarySearch(costs, c)
			n := min(len(best)+1, Preferred)
			best, costs = slices.Insert(best, i, m.Mate)[:n], slices.Insert(costs, i, c)[:n]
		}
	}
	for _, visitor := range seek.Linked {
		if i, known := b.find(visitor); known && visitor != self.Visitor && now-b.members[i].at < lease && !slices.Contains(best, b.members[i].Mate) {
			best = append(best, b.members[i].Mate)
		}
	}
	return best
}
