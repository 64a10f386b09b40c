package listing

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// maxNames bounds the bytes of a listed match's players. Each takes its name, its team's, and perPlayer.
const maxNames, perPlayer = 32 << 10, 12

// roomPerHeld keeps the hashes of held matches, of 8 bytes each, to half the size of a page.
const roomPerHeld = 16

// Rank is a match's place in a list.
type Rank struct {
	Score uint32 // zero in a list by id
	ID    string
}

// Compare puts the higher score first.
func (a Rank) Compare(b Rank) int {
	return cmp.Or(cmp.Compare(b.Score, a.Score), strings.Compare(a.ID, b.ID))
}

// RankOf returns a match's place in the order that a query asks for.
func RankOf(q *pb.ListQuery, id string, trouble *pb.Trouble) Rank {
	if q.ByTrouble {
		return Rank{trouble.GetScore(), id}
	}
	return Rank{ID: id}
}

// A candidate is a match that has passed the filters.
type candidate struct {
	Rank
	zone     *pb.Description
	trouble  *pb.Trouble
	row      *Row // nil if it is not measured
	complete bool
}

// Search returns a query's page of this node's matches, and of the orphans that it holds for dead nodes. That has at least
// one if any is left, and else up to so many bytes.
func (t *Table) Search(now time.Duration, q *pb.ListQuery, maxBytes int, orphans ...*pb.Description) *pb.Listed {
	var own []candidate
	for _, r := range t.all() {
		r.mu.Lock()
		if passes(q, r.zone) {
			trouble, complete := r.worst(now)
			own = append(own, candidate{RankOf(q, r.key, trouble), r.zone, trouble, r, complete})
		}
		r.mu.Unlock()
	}
	return page(q, own, unmeasured(q, orphans, Dead), maxBytes)
}

// Hearsay is Search among the directory's entries for matches whose nodes cannot be asked.
func Hearsay(q *pb.ListQuery, zones []*pb.Description, alive func(node string) bool, maxBytes int) *pb.Listed {
	return page(q, nil, unmeasured(q, zones, alive), maxBytes)
}

// Dead is what Hearsay takes as alive for orphans.
func Dead(string) bool { return false }

func unmeasured(q *pb.ListQuery, zones []*pb.Description, alive func(node string) bool) (passed []candidate) {
	for _, d := range zones {
		var trouble *pb.Trouble
		if !alive(d.Node) && d.Status.GetPhase() != pb.Phase_PHASE_ENDED {
			trouble = causeLost.trouble(0, "%s is silent, and no node has taken over", membership.NameOf(d.Node))
			d = proto.CloneOf(d)
			d.Status = &pb.Status{Phase: pb.Phase_PHASE_PAUSED, Reason: trouble.Cause, Detail: trouble.Detail}
		}
		if passes(q, d) {
			passed = append(passed, candidate{Rank: RankOf(q, d.Spec.Match, trouble), zone: d, trouble: trouble})
		}
	}
	return passed
}

// identify names matches that other nodes may hold too, so that the asker can count each of them once.
func identify(held []candidate) (groups []*pb.HeldMatches) {
	byKey := map[[3]string]*pb.HeldMatches{}
	for _, c := range held {
		d := c.zone
		key := [3]string{d.Node, d.Spec.Game, d.Spec.GameVersion}
		g := byKey[key]
		if g == nil {
			g = &pb.HeldMatches{Node: d.Node, Game: d.Spec.Game, Version: d.Spec.GameVersion}
			byKey[key], groups = g, append(groups, g)
		}
		g.Matches, g.Lost = append(g.Matches, xxhash.Sum64String(c.ID)), g.Lost || c.trouble != nil
	}
	return groups
}

func playersOf(d *pb.Description) []*pb.Member { return cmp.Or(d.Census, d.Roster).GetMembers() }

func passes(q *pb.ListQuery, d *pb.Description) bool {
	spec, phase, players := d.Spec, d.Status.GetPhase(), playersOf(d)
	lacks := func(want *pb.Label) bool {
		return !slices.ContainsFunc(spec.Labels, func(l *pb.Label) bool { return l.Name == want.Name && l.Value == want.Value })
	}
	switch {
	case protocol.SecondaryZone(spec), cmp.Or(q.Match, spec.Match) != spec.Match:
	case q.Node != "" && membership.NameOf(d.Node) != q.Node:
	case cmp.Or(q.Game, spec.Game) != spec.Game, cmp.Or(q.Mode, spec.Mode) != spec.Mode, cmp.Or(q.Phase, phase) != phase:
	case q.Open && (len(players) >= int(spec.MaxPlayers) || phase == pb.Phase_PHASE_ENDED || d.Admission == pb.Admission_ADMISSION_CLOSED):
	case slices.ContainsFunc(q.Labels, lacks):
	case q.Player != "" && !slices.ContainsFunc(players, func(m *pb.Member) bool { return m.Player == q.Player }):
	default:
		return q.Search == "" || found(q.Search, spec, players)
	}
	return false
}

// found reports whether a text is the start of a match's id, part of a player's name, or the start of a label's value or
// of its name=value.
func found(text string, spec *pb.Spec, players []*pb.Member) bool {
	begins := func(s string) bool { return len(s) >= len(text) && strings.EqualFold(s[:len(text)], text) }
	return begins(spec.Match) ||
		slices.ContainsFunc(spec.Labels, func(l *pb.Label) bool { return begins(l.Value) || begins(l.Name+"="+l.Value) }) ||
		slices.ContainsFunc(players, func(m *pb.Member) bool { return containsFold(m.Player, text) })
}

// containsFold ignores case without making a copy, since a search passes over every player's name.
func containsFold(s, text string) bool {
	const lower = 'a' - 'A'
	for i := 0; i+len(text) <= len(s); i++ {
		if (s[i]|lower == text[0]|lower || text[0] >= utf8.RuneSelf) && strings.EqualFold(s[i:i+len(text)], text) {
			return true
		}
	}
	return false
}

func page(q *pb.ListQuery, own, held []candidate, room int) *pb.Listed {
	listed := &pb.Listed{Passed: uint32(len(own)), Held: identify(held[:min(len(held), room/roomPerHeld)])}
	passed := slices.Concat(own, held)
	if q.After != "" {
		passed = slices.DeleteFunc(passed, func(c candidate) bool { return c.Compare(Rank{q.AfterScore, q.After}) <= 0 })
	}
	slices.SortFunc(passed, func(a, b candidate) int { return a.Compare(b.Rank) })
	for _, c := range passed[:min(len(passed), int(q.Limit))] {
		m := c.describe()
		if room -= m.SizeVT(); room < 0 && len(listed.Page) > 0 {
			break
		}
		listed.Page = append(listed.Page, m)
	}
	listed.More = len(listed.Page) < len(passed)
	return listed
}

// describe leaves out what may be large: the options, the zones, and the players' data.
func (c candidate) describe() *pb.ListedMatch {
	d, players := c.zone, playersOf(c.zone)
	m := &pb.ListedMatch{Spec: proto.CloneOf(d.Spec), Status: d.Status, Node: d.Node, Epoch: d.Epoch, Shown: d.Shown, Sealed: d.Sealed, Final: d.Final,
		Hash: d.Hash, Admission: d.Admission, Seated: uint32(len(players) + len(d.Unlisted)), Trouble: c.trouble, Unmeasured: c.row == nil}
	m.Spec.Options, m.Spec.Zones, m.Spec.Seed = nil, nil, protocol.MatchSeed(d.Spec)
	var located map[uint32]*pb.ListedPlayer
	if r := c.row; r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		located = r.players
		if c.complete {
			m.Connected = new(uint32(r.connected()))
		}
	}
	room := maxNames
	for _, member := range players {
		if room -= len(member.Player) + len(member.Team) + perPlayer; room < 0 {
			break
		}
		p := &pb.ListedPlayer{Player: member.Player, Team: member.Team, Seat: member.Seat, Visitor: member.Visitor, Zone: member.Zone,
			Connected: d.Census == nil && slices.Contains(d.Connected, member.Seat)}
		if seen := located[member.Visitor]; seen != nil {
			p.Seat, p.Zone, p.Connected = seen.Seat, seen.Zone, seen.Connected
		}
		m.Players = append(m.Players, p)
	}
	return m
}
