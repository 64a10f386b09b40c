package queue

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const format = 1

// ErrFormat marks a record that is not damaged, but is for another version to read.
var ErrFormat = errors.New("a newer tickmesh has written the queue's journal")

// State is the queue as its journal records it.
type State struct {
	// Crashed says that the last owner did not hand the queue over.
	Crashed bool

	header         *pb.QueueRecord // the last record, without its contents
	tickets        map[string]*pb.QueueTicket
	pools          map[uint64]*pb.Pool
	bytes, records int
}

// NewState returns a queue that has no tickets.
func NewState(wall time.Time) *State {
	return &State{header: &pb.QueueRecord{Version: format, Wall: wall.UnixMicro()}, tickets: map[string]*pb.QueueTicket{}, pools: map[uint64]*pb.Pool{}}
}

// ReadState applies records, from the first of a complete copy on.
func ReadState(records [][]byte) (*State, error) {
	s := NewState(time.Time{})
	for _, data := range records {
		r := new(pb.QueueRecord)
		if err := r.UnmarshalVT(data); err != nil {
			return nil, fmt.Errorf("a record is damaged: %w", err)
		}
		if r.Version > format {
			return nil, ErrFormat
		}
		for _, p := range r.Pools {
			s.pools[p.Id] = p
		}
		for _, t := range r.Tickets {
			s.tickets[t.Id] = t
		}
		r.Tickets, r.Pools = nil, nil
		s.header, s.Crashed, s.bytes, s.records = r, !r.HandedOver, s.bytes+len(data), s.records+1
	}
	maps.DeleteFunc(s.tickets, func(_ string, t *pb.QueueTicket) bool { return t.Status != waiting && t.Outcome <= s.header.Forgotten })
	for _, t := range s.tickets {
		if t.Status != waiting {
			continue
		}
		if err := check(t, s.pools[t.Pool]); err != nil {
			return nil, fmt.Errorf("a ticket is damaged: %w", err)
		}
	}
	return s, nil
}

// check keeps from the matcher what it cannot take. The API has refused all of this already, with better words.
func check(t *pb.QueueTicket, p *pb.Pool) error {
	seats := uint64(p.GetTeams()) * uint64(p.GetTeamSize())
	switch n := len(t.Players); {
	case p == nil || !protocol.ValidID(t.Id) || n == 0 || len(t.Data) != n || t.Outcome != 0:
		return errors.New("it lacks its pool, its id or its players")
	case t.QuickPlay != (p.Teams == 0) || t.QuickPlay && n > 1 || !t.QuickPlay && (n > int(p.TeamSize) || seats > protocol.MaxPlayers):
		return errors.New("it does not fit its pool's teams")
	case math.IsNaN(t.Rating - t.Rating):
		return errors.New("its rating is not finite")
	}
	return nil
}

// Tickets returns those that wait in the order of their arrival, and then the others in that of their outcomes.
func (s *State) Tickets() []*pb.QueueTicket {
	return slices.SortedFunc(maps.Values(s.tickets), func(a, b *pb.QueueTicket) int {
		return cmp.Or(cmp.Compare(a.Outcome, b.Outcome), cmp.Compare(a.Number, b.Number))
	})
}

// Claim returns the first record of a new owner, and applies it.
func (s *State) Claim() []byte {
	s.header.HandedOver = false
	return protocol.Marshal(nil, s.header)
}

// HandedOver reports whether a record gives the queue up in good order.
func HandedOver(record []byte) bool {
	r := new(pb.QueueRecord)
	return r.UnmarshalVT(record) == nil && r.HandedOver
}

// StatusOf names a ticket's status as backends see it.
func StatusOf(t *pb.QueueTicket) string {
	return strings.ToLower(strings.TrimPrefix(t.Status.String(), "STATUS_"))
}
