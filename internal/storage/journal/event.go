package journal

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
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
	// To is set if the game has addressed the event.
	To *Audience `json:"to,omitempty"`
}

// Audience is the players that a private event is for.
type Audience struct {
	Players []string `json:"players,omitempty"` // those of the seats that the game named
	Team    string   `json:"team,omitempty"`
}

// EventOf converts a key event of a zone, whose name is empty in a match that has only one.
func EventOf(match, zone string, e *pb.Event) EventBody {
	body := EventBody{Match: match, Seq: e.Seq, Tick: e.Tick, Kind: e.Kind, Player: e.Player, Data: e.Data, Reason: e.Reason, Detail: e.Detail}
	if zone != "" || e.To == nil {
		body.Zone = cmp.Or(e.Zone, zone)
	}
	if e.To != nil {
		body.To = &Audience{Players: e.To.Players, Team: e.To.Team}
	}
	return body
}

// LastEvent returns the last key event under a match's id and the nonce of its match, or zeroes. Any replica may answer.
func (s *Store) LastEvent(ctx context.Context, match string) (nonce uint64, e schema.Event, err error) {
	last, err := s.read(ctx, schema.LastEvent(match, false))
	nonce, _ = strconv.ParseUint(last.Get(schema.NonceHeader), 16, 64)
	e.Seq, _ = strconv.ParseUint(last.Get(schema.SeqHeader), 10, 64)
	e.Kind, e.JSON = strings.TrimPrefix(last.Subject, schema.EventPrefix+match+"."), last.Data
	return nonce, e, err
}
