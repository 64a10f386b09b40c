package api

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/queue"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Limits and defaults of Enter. The spread's suit ratings on the Elo scale.
const (
	defaultWait     = 5 * time.Minute
	maxWait         = time.Hour
	defaultSpread   = 100.0
	defaultWidening = 20.0
	maxRating       = 1e9
)

// TicketSubject carries a ticket's outcome.
func TicketSubject(ticket string) string { return "tickmesh.ticket." + ticket }

// Enter is the request of queue.enter.
type Enter struct {
	Ticket   string    `json:"ticket"`
	Game     string    `json:"game"`
	Version  string    `json:"version,omitempty"`
	Settings *Settings `json:"settings,omitempty"`
	Teams    int       `json:"teams"`
	TeamSize int       `json:"team_size"`
	Party    []Entrant `json:"party"`
	Labels   Labels    `json:"labels,omitempty"`
	Timeout  string    `json:"timeout,omitempty"`
	Spread   Spread    `json:"spread,omitzero"`
}

// Entrant is a player of a party.
type Entrant struct {
	Player string   `json:"player"`
	Rating *float64 `json:"rating,omitempty"`
	Data   []byte   `json:"data,omitempty"`
}

// Spread says how far the ratings in a match may differ, by how long its oldest ticket has waited.
type Spread struct {
	Initial   *float64 `json:"initial,omitempty"`
	PerSecond *float64 `json:"per_second,omitempty"`
	Max       *float64 `json:"max,omitempty"`
}

// TicketRef is the request of queue.get and queue.cancel.
type TicketRef struct {
	Ticket string `json:"ticket"`
}

// Ticket is the reply to the queue's requests, and the message on its TicketSubject.
type Ticket struct {
	Ticket  string   `json:"ticket"`
	Status  string   `json:"status"` // waiting, matched, cancelled or expired
	Players []string `json:"players"`
	Match   string   `json:"match,omitempty"`
	Nonce   string   `json:"nonce,omitempty"`
	Team    string   `json:"team,omitempty"`
	Reason  string   `json:"reason,omitempty"` // the error code for which the queue itself has cancelled it
	Detail  string   `json:"detail,omitempty"`
	Limit   string   `json:"limit,omitempty"` // as in an Error
}

// TicketOf converts a ticket from the wire.
func TicketOf(t *pb.QueueTicket) Ticket {
	ticket := Ticket{Ticket: t.Id, Status: queue.StatusOf(t), Players: t.Players, Reason: t.Refusal.GetReason(), Detail: t.Refusal.GetDetail(),
		Limit: t.Refusal.GetLimitReached()}
	if t.Status == pb.QueueTicket_STATUS_MATCHED {
		ticket.Match, ticket.Nonce, ticket.Team = t.Match, fmt.Sprintf("%x", t.Nonce), t.Team
	}
	return ticket
}

// Parse checks all that can be checked without the game. It returns the ticket, its pool without the settings, and those
// settings without what FitTeams adds. The error names the field that is wrong.
func (r Enter) Parse() (*pb.QueueTicket, *pb.Pool, Settings, error) {
	var read reading
	wait := cmp.Or(read.duration("timeout", r.Timeout), defaultWait)
	if read.bad == nil && (wait < time.Second || wait > maxWait) {
		read.bad = fmt.Errorf("timeout: %v is not from %v to %v", wait, time.Second, maxWait)
	}
	pool := &pb.Pool{Game: r.Game, Version: r.Version, Teams: uint32(r.Teams), TeamSize: uint32(r.TeamSize)}
	settings, err := r.settings()
	if err = cmp.Or(protocol.CheckID("ticket", r.Ticket), r.checkTeams(), r.checkParty(), r.Spread.apply(pool), read.bad, err); err != nil {
		return nil, nil, settings, err
	}
	_, canonical := settings.Canonical()
	pool.Id = digest(canonical, protocol.Marshal(nil, pool))
	t := &pb.QueueTicket{Id: r.Ticket, Pool: pool.Id, Timeout: wait.Microseconds()}
	rated := 0
	for _, p := range r.Party {
		t.Players, t.Data = append(t.Players, p.Player), append(t.Data, p.Data)
		if p.Rating != nil {
			t.Rating, rated = t.Rating+*p.Rating, rated+1
		}
	}
	t.Rating /= float64(max(rated, 1))
	t.Digest = digest(protocol.Marshal(nil, t))
	return t, pool, settings, nil
}

func digest(parts ...[]byte) uint64 {
	sum := sha256.Sum256(slices.Concat(parts...))
	return binary.LittleEndian.Uint64(sum[:]) | 1
}

func (r Enter) checkTeams() error {
	switch {
	case r.Teams < 1 || r.Teams > protocol.MaxPlayers:
		return fmt.Errorf("teams: %d is not from 1 to %d", r.Teams, protocol.MaxPlayers)
	case r.TeamSize < 1 || r.TeamSize > protocol.MaxPlayers/r.Teams:
		return fmt.Errorf("team_size: %d is not from 1 to %d, as %d teams share at most %d seats", r.TeamSize, protocol.MaxPlayers/r.Teams, r.Teams, protocol.MaxPlayers)
	}
	return nil
}

func (r Enter) checkParty() error {
	switch n := len(r.Party); {
	case n == 0:
		return errors.New("party: give at least one player")
	case n > min(r.TeamSize, protocol.MaxPlayers):
		return fmt.Errorf("party: %d players do not fit on a team, whose team_size is %d", n, r.TeamSize)
	}
	for i, p := range r.Party {
		switch {
		case p.Player == "" || len(p.Player) > protocol.MaxName:
			return fmt.Errorf("party[%d].player: give 1 to %d bytes, not %d", i, protocol.MaxName, len(p.Player))
		case slices.ContainsFunc(r.Party[:i], func(other Entrant) bool { return other.Player == p.Player }):
			return fmt.Errorf("party[%d].player: %q is given twice", i, p.Player)
		case p.Rating != nil && !(math.Abs(*p.Rating) <= maxRating):
			return fmt.Errorf("party[%d].rating: %g is not from %g to %g", i, *p.Rating, -maxRating, maxRating)
		case len(p.Data) > protocol.MaxJoinData:
			return fmt.Errorf("party[%d].data: %d bytes, and the limit is %d", i, len(p.Data), protocol.MaxJoinData)
		}
	}
	return nil
}

func (s Spread) apply(p *pb.Pool) error {
	p.MaxSpread = *cmp.Or(s.Max, new(math.Inf(1)))
	p.Spread, p.Widening = *cmp.Or(s.Initial, new(min(defaultSpread, p.MaxSpread))), *cmp.Or(s.PerSecond, new(defaultWidening))
	switch {
	case p.MaxSpread < 0:
		return fmt.Errorf("spread.max: %g is negative", p.MaxSpread)
	case p.Spread < 0:
		return fmt.Errorf("spread.initial: %g is negative", p.Spread)
	case p.Widening < 0:
		return fmt.Errorf("spread.per_second: %g is negative", p.Widening)
	case p.Spread > p.MaxSpread:
		return fmt.Errorf("spread.max: %g is less than the initial %g", p.MaxSpread, p.Spread)
	}
	return nil
}

func (r Enter) settings() (Settings, error) {
	s, players := *cmp.Or(r.Settings, new(Settings)), r.Teams*r.TeamSize
	switch {
	case !protocol.ValidID(r.Game):
		return s, errors.New("game: give its name, " + protocol.IDRule)
	case s.Game != "" || s.Version != "" || len(s.Labels) > 0:
		return s, errors.New("settings: give game, version and labels beside them")
	case s.Public != nil && *s.Public:
		return s, errors.New("settings.public: quick play knows no teams, so it may not fill the queue's matches")
	case s.MaxPlayers != nil && *s.MaxPlayers < players:
		return s, fmt.Errorf("settings.max_players: %d, and the teams have %d", *s.MaxPlayers, players)
	case s.MinPlayers != nil && *s.MinPlayers > players:
		return s, fmt.Errorf("settings.min_players: %d, and the teams have only %d", *s.MinPlayers, players)
	}
	if err := r.Labels.check(); err != nil {
		return s, err
	}
	s.Game, s.Version, s.Labels, s.MaxPlayers = r.Game, r.Version, r.Labels, cmp.Or(s.MaxPlayers, &players)
	if _, err := s.Spec(); err != nil {
		return s, fmt.Errorf("settings.%w", err)
	}
	return s, nil
}

// FitTeams completes a pool's settings with what its game has made of them.
func FitTeams(s Settings, fitted *pb.Spec, players int) (Settings, error) {
	room := int(fitted.MaxPlayers)
	if len(fitted.Zones) == 0 {
		s.MinPlayers = cmp.Or(s.MinPlayers, &players)
	} else {
		entrances := len(slices.DeleteFunc(slices.Clone(fitted.Zones), func(z *pb.Zone) bool { return !z.Entrance }))
		room = max(entrances, 1) * int(fitted.Seats)
	}
	if room < players {
		return s, Errorf(protocol.Invalid, "team_size: the teams have %d players, and %s has room for %d", players, s.Game, room)
	}
	return s, nil
}

// QuickPlay returns the ticket and the pool of a join by game.
func (r Join) QuickPlay(id string) (*pb.QueueTicket, *pb.Pool, error) {
	pool, settings := &pb.Pool{Game: r.Game}, Settings{Game: r.Game}
	if r.Settings != nil {
		settings = *r.Settings
		settings.Game, settings.Public = r.Game, nil
		_, digest := settings.Canonical()
		pool.Prefix = fmt.Sprintf("queue-%x-", digest[:8])
	}
	settings.Public, pool.Version = new(true), settings.Version
	pool.Id = digest(protocol.Marshal(nil, pool))
	pool.Settings, _ = settings.Canonical()
	_, err := settings.Spec()
	return &pb.QueueTicket{Id: id, QuickPlay: true, Players: []string{r.Player}, Data: [][]byte{r.Data}, Team: r.Team,
		Seat: &pb.Member{Zone: r.Zone}, Timeout: protocol.RequestTimeout.Microseconds()}, pool, err
}
