package netcode

// Event is what a packet meant to a server.
type Event struct {
	Kind State
	// Conn is set for Connected, Payload and Disconnected. For Dropped it is
	// the connection at the sender's address, if any, which proves nothing
	// about who sent the packet.
	Conn *Conn
	// Payload is part of the packet that was passed in, decrypted in place.
	Payload []byte
	// Reason is set for Dropped.
	Reason DropReason
}

// State is where a [Client] stands, or what a packet did to a server. The two
// share a type because they share Connected and Disconnected.
type State uint8

// A server's events are the first five. A client is Connecting, then Connected,
// and ends Disconnected, Denied or TimedOut.
const (
	None         State = iota // the packet was dealt with
	Payload                   // a client sent data
	Dropped                   // the packet was refused
	Connected                 // the handshake is complete
	Disconnected              // one side said goodbye
	Connecting                // the handshake goes on
	Denied                    // every server of the token has refused it
	TimedOut                  // the server fell silent after connecting
)

var stateNames = [...]string{
	"none", "payload", "dropped", "connected", "disconnected", "connecting", "denied", "timed out",
}

func (s State) String() string {
	if int(s) >= len(stateNames) {
		return "invalid"
	}
	return stateNames[s]
}

// DropReason says why a packet was refused.
type DropReason uint8

// The reasons. Honest clients cause Duplicate and Stranger too, because they
// repeat their handshake and their goodbye.
const (
	notDropped  DropReason = iota
	Malformed              // wrong size, type or layout
	Oversized              // beyond MaxPacket or MaxPayload
	Replayed               // a sequence number seen before, or too old to tell
	Forged                 // does not decrypt
	Expired                // the token is past its time
	Full                   // no room for another client, handshake or token
	Foreign                // another version of the standard, or another protocol id
	Misdirected            // the token does not list this server
	Reused                 // the token came from another address before, or is spent
	Duplicate              // the address or the client id is connected already
	Stranger               // the address has no connection or handshake

	// DropReasons is the size of an array that is indexed by reason.
	DropReasons = iota
)

var reasonNames = [DropReasons]string{
	"none", "malformed", "oversized", "replayed", "forged", "expired", "full",
	"foreign", "misdirected", "reused", "duplicate", "stranger",
}

// String returns one lower-case word, fit for a metric's label.
func (r DropReason) String() string {
	if r >= DropReasons {
		return "invalid"
	}
	return reasonNames[r]
}

func drop(r DropReason) Event { return Event{Kind: Dropped, Reason: r} }
