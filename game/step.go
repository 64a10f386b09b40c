package game

// Step holds the input of one tick, and collects the game's output. Apply Leaves, then Joins, then
// Inputs and Commands. Its slices are valid only during the call: change nothing, and copy what you
// keep. Players' bytes are untrusted: validate them.
type Step struct {
	Tick     Tick
	Leaves   []Seat
	Joins    []Join
	Inputs   []Input   // one for each player in the game, in seat order
	Commands []Command // by seat, each sender's in the order issued; a backend's last

	// Disconnects lists the players whose connection was lost, and Reconnects those who are back. A
	// player keeps its seat meanwhile, and its Input has no controls, so a bot can take over. Apply them
	// after Joins. They alternate for a player, and a Leave may take the place of the reconnection.
	Disconnects, Reconnects []Seat
	// Ending says that a backend has ended the match. This step is the last, so emit the result in it.
	Ending bool

	// Events holds what the game has emitted in this tick.
	Events []Event
	// Transfers holds the players whom the game has sent to other zones in this tick.
	Transfers []Transfer
	// Removals holds the players whom the game has taken out of the match in this tick.
	Removals []Removal
	// Admission, if the game sets it, changes who may join from this tick on.
	Admission Admission
	// Over makes this tick the last. Once it is sealed, the match ends in all its zones. Step is not
	// called again.
	Over bool
}

// Join is a player who enters the game.
type Join struct {
	Seat   Seat
	Player string // the "player" of match.join
	Team   string
	Data   []byte // the "data" of match.join, or else what the player carries From another zone

	// Visitor counts the match's players from 1, and stays with a player from zone to zone.
	Visitor uint32
	// From is the zone that the player was in, if any.
	From string
	// TurnedAway is set if the player is returning, because the zone in From was full.
	TurnedAway bool
}

// Controls is the state of a player's controls. It holds until the player changes it.
type Controls struct {
	// Buttons has one bit for each button. A button that went down during a tick is down in that
	// tick's input, however short the press.
	Buttons uint32
	// Data is the rest, such as sticks and aim, in the game's own encoding. The last value of a
	// tick counts. It is empty until the player first sets it.
	Data []byte
}

// Input is one player's controls for one tick.
type Input struct {
	Seat Seat
	Controls
}

// Command is a one-off action, such as a shot or a purchase. It is never guessed or repeated.
type Command struct {
	Seat Seat // Nobody for a backend's
	Data []byte
	// Key says that the sender asks for a key event. The game decides whether to emit one.
	Key bool
	// Rewind is for lag compensation. It says how many ticks in the past the sender was seeing the
	// other players, capped by the zone. Test an aimed shot against the positions of that many ticks
	// ago.
	Rewind uint8
}

// Event is something that happened in a step, such as a hit or a victory.
type Event struct {
	// Kind is the last token of the event's NATS subject: 1 to 64 of A-Z a-z 0-9 _ -. The kinds "ended"
	// and "cheat" are reserved for tickmesh.
	Kind string
	Seat Seat // whom it concerns, or Nobody
	Data []byte
	// Key marks a result that must not be undone: it is published once, in order, when its tick is
	// final. Any other event is cosmetic: it is shown at once, and a rollback may undo its cause.
	Key bool
	// To is who gets the event. By default everybody does. A cosmetic event that is addressed waits until no
	// rollback can change its tick.
	To Audience
}

// Audience is the players that an event is addressed to. The zero value is everybody, spectators
// included. Any other needs state replication.
type Audience struct {
	// Private keeps an event from everybody, even if the fields below name no player.
	Private bool
	Seats   Seats  // their players after the step's Leaves and Joins
	Team    string // if not empty, also the players of this team, in whichever zone
}

// Everybody reports whether a is the zero value.
func (a Audience) Everybody() bool { return a == Audience{} }

// ToSeats addresses an event to these players alone. With no seat, no player gets it.
func ToSeats(seats ...Seat) Audience {
	to := Audience{Private: true}
	for _, seat := range seats {
		to.Seats.Add(seat)
	}
	return to
}

// ToTeam addresses an event to the players of one team. With an empty name, no player gets it.
func ToTeam(team string) Audience { return Audience{Private: true, Team: team} }

// Emit adds an event to the tick. The event keeps e.Data, so do not change those bytes afterwards.
func (s *Step) Emit(e Event) { s.Events = append(s.Events, e) }
