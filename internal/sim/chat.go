package sim

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/tickmesh/tickmesh/game"
)

// Chat is a game in which each command is an event with the same data. The first byte says who gets it. A backend's
// command goes to everybody.
var Chat = game.Game{Name: "chat", Version: "1", MaxPlayers: chatSeats,
	New: func(s game.Setup) (game.State, error) { return &chat{zone: s.Zone, zones: s.Zones}, nil }}

// The first byte of a command in Chat, modulo their number.
const (
	ToTeam     = iota
	ToNextSeat // after the sender's
	ToAll
	AboutSender // public, with the sender's seat
	Travel      // like AboutSender, and the sender goes to the next zone
	chatCommands
)

const chatSeats = 8

type chat struct {
	zone  string
	zones []game.Zone
	seats [chatSeats]struct {
		Taken bool
		Team  [8]byte
	}
}

func (c *chat) Step(s *game.Step) {
	for _, seat := range s.Leaves {
		c.seats[seat].Taken = false
	}
	for _, j := range s.Joins {
		c.seats[j.Seat].Taken, c.seats[j.Seat].Team = true, [8]byte{}
		copy(c.seats[j.Seat].Team[:], j.Team)
		s.Emit(game.Event{Kind: "welcome", Seat: j.Seat, Key: true, To: game.ToSeats(j.Seat)})
	}
	for _, command := range s.Commands {
		e := game.Event{Kind: "line", Seat: command.Seat, Data: bytes.Clone(command.Data), Key: command.Key || command.Seat == game.Nobody}
		if e.Seat != game.Nobody && len(e.Data) > 0 && c.seats[e.Seat].Taken {
			c.address(s, &e)
		}
		s.Emit(e)
	}
}

func (c *chat) address(s *game.Step, e *game.Event) {
	switch e.Data[0] % chatCommands {
	case ToTeam:
		e.To = game.ToTeam(string(bytes.TrimRight(c.seats[e.Seat].Team[:], "\x00")))
	case ToNextSeat:
		e.To = game.ToSeats(e.Seat + 1)
	case ToAll:
		e.Seat = game.Nobody
	case Travel:
		if i := slices.IndexFunc(c.zones, func(z game.Zone) bool { return z.Name == c.zone }); len(c.zones) > 1 {
			s.Send(e.Seat, c.zones[(i+1)%len(c.zones)].Name, nil)
			c.seats[e.Seat].Taken = false
		}
	}
}

func (c *chat) View(dst []game.Entity) []game.Entity {
	for seat := range c.seats {
		if c.seats[seat].Taken {
			dst = append(dst, game.Entity{ID: game.EntityID(seat), Owner: game.Seat(seat), Avatar: true})
		}
	}
	return dst
}

func (c *chat) AppendBinary(b []byte) ([]byte, error) {
	return binary.Append(b, binary.LittleEndian, &c.seats)
}

func (c *chat) UnmarshalBinary(b []byte) error {
	_, err := binary.Decode(b, binary.LittleEndian, &c.seats)
	return err
}
