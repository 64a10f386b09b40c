package node

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/retry"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// queueID matches the start of the id of a match that was made for settings, which names its queue.
var queueID = regexp.MustCompile(`^queue-[0-9a-f]{16}-`)

// queueOf is empty for a match that is filled by joins without settings.
func queueOf(match string) string { return queueID.FindString(match) }

// queueFor returns the queue that a join by game asks for, and how to make a match in it.
func queueFor(r api.Join) (create api.Create, queue string) {
	if r.Settings == nil {
		return api.Create{Settings: api.Settings{Game: r.Game}}, ""
	}
	create.Settings = *r.Settings
	create.Game = r.Game
	_, digest := create.Canonical()
	queue = fmt.Sprintf("queue-%x-", digest[:8])
	create.ID = queue + newID()
	return create, queue
}

// openMatch returns a match of the game in which the player has a seat already, or else the fullest
// that has a free one, or else a new one.  Only those of its queue count.
func (s *service) openMatch(ctx context.Context, r api.Join) (string, error) {
	create, queue := queueFor(r)
	s.filling.Lock()
	defer s.filling.Unlock()
	best, most := "", -1
	for _, l := range s.matches() {
		if l.Game != r.Game || queueOf(l.Match) != queue {
			continue
		}
		d := listed(l)
		members := d.Roster.GetMembers()
		if d.Status.GetPhase() != pb.Phase_PHASE_ENDED && slices.ContainsFunc(members, func(m *pb.Member) bool { return m.Player == r.Player }) {
			return l.Match, nil
		}
		_, owner, _ := s.cluster.Find(l.Match)
		if l.Open && len(members) > most && s.cluster.Alive(owner) && d.Status.GetPhase() != pb.Phase_PHASE_PAUSED {
			best, most = l.Match, len(members)
		}
	}
	if best != "" {
		return best, nil
	}
	m, err := s.create(ctx, "", create)
	// The next player in line must find it listed.
	for err == nil && !s.isListed(m.ID) && retry.Sleep(ctx, time.Millisecond) {
		continue
	}
	return m.ID, err
}

func (s *service) isListed(match string) bool {
	_, _, ok := s.cluster.Find(match)
	return ok
}
