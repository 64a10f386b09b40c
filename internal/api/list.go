package api

import (
	"github.com/tickmesh/tickmesh/game"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// List is the request of match.list. An empty filter passes everything.
type List struct {
	Game   string `json:"game,omitempty"`
	Mode   string `json:"mode,omitempty"`
	Status string `json:"status,omitempty"`
	Node   string `json:"node,omitempty"`
	Player string `json:"player,omitempty"` // only matches in which it has a seat
	Labels Labels `json:"labels,omitempty"` // only matches that have all of these
	Open   bool   `json:"open,omitempty"`   // only matches with a free seat
	Search string `json:"search,omitempty"` // in ids, players' names and labels
	Sort   string `json:"sort,omitempty"`   // id or trouble
	Limit  int    `json:"limit,omitempty"`
	After  string `json:"after,omitempty"` // the "next" of the page before
	// ID keeps only the match that has it. Only a node sets it.
	ID string `json:"-"`
}

// Page is the reply to match.list.
type Page struct {
	Matches []Match `json:"matches"`
	Next    string  `json:"next,omitempty"`
	Total   int     `json:"total"` // on all pages
	// Unanswered names the nodes whose matches may be missing.
	Unanswered []string `json:"unanswered,omitempty"`
}

// Listing is what only match.list says of a Match.
type Listing struct {
	Seated    *int     `json:"seated,omitempty"`    // Players may have only the first
	Connected *int     `json:"connected,omitempty"` // missing unless every zone has reported
	Trouble   *Trouble `json:"trouble,omitempty"`
	// Unmeasured says that the match's node could not be asked. Its watermarks and its hash then mean nothing.
	Unmeasured bool `json:"unmeasured,omitempty"`
}

// Trouble is the worst thing that has lately been wrong with a match.
type Trouble struct {
	Score  int    `json:"score"` // from 1 to 100
	Cause  string `json:"cause"`
	Detail string `json:"detail"`
}

// ListedOf converts a match of a node's listing. The node's name is the caller's to give.
func ListedOf(l *pb.ListedMatch, node string) Match {
	m := MatchOf(&pb.Description{Spec: l.Spec, Status: l.Status, Epoch: l.Epoch, Shown: l.Shown, Sealed: l.Sealed, Final: l.Final, Hash: l.Hash,
		Admission: l.Admission}, node)
	m.Seated, m.Unmeasured = new(int(l.Seated)), l.Unmeasured
	if l.Connected != nil {
		m.Connected = new(int(*l.Connected))
	}
	if t := l.Trouble; t != nil {
		m.Trouble = &Trouble{int(t.Score), t.Cause, t.Detail}
	}
	for _, p := range l.Players {
		m.Players = append(m.Players, Player{Player: p.Player, Seat: game.Seat(p.Seat), Team: p.Team, Connected: p.Connected, Visitor: p.Visitor, Zone: p.Zone})
	}
	return m
}

// Pool is the waiting tickets that may be matched with each other.
type Pool struct {
	ID       string `json:"id"`
	Game     string `json:"game"`
	Version  string `json:"version,omitempty"`
	Teams    int    `json:"teams"` // 0 for quick play
	TeamSize int    `json:"team_size"`
	Tickets  int    `json:"tickets"`
	Players  int    `json:"players"`
	Waited   int64  `json:"waited_ms"` // by the oldest ticket
}
