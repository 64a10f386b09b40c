package view

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

const (
	// version is the first byte of gossip metadata and of every message between nodes.
	version = 1
	// revision is in every message but those of a node of 0.1.0.
	revision = 1
	// partBytes keeps a message, in base64, under the 1 MB that an outside NATS takes by default.
	partBytes = 256 << 10
)

var errVersion = errors.New("a node speaks another version of the cluster protocol")

// Message is what one node tells another over NATS, or all the others.
type Message struct {
	To       string `json:"-"` // an address, or empty for all
	Probe    bool   `json:"-"` // NATS is to say if it has no way to that address
	From     string `json:"from"`
	Revision int    `json:"r,omitempty"`

	Beat *beat             `json:"beat,omitempty"`
	Roll map[string]uint64 `json:"roll,omitempty"` // the nodes that seem alive, with the versions of their descriptions
	Bye  bool              `json:"bye,omitempty"`
	// Reached is a node that the receiver has reported as missing, and the sender has heard since.
	Reached string `json:"reached,omitempty"`

	Update *update  `json:"update,omitempty"`
	Ack    uint64   `json:"ack,omitempty"`    // of an update
	Resend bool     `json:"resend,omitempty"` // asks for all of the receiver's listings that the sender should have
	Follow []string `json:"follow,omitempty"` // asks for listings, and for their changes
	Found  []found  `json:"found,omitempty"`

	Adopt  []adoption `json:"adopt,omitempty"`
	Swept  *swept     `json:"swept,omitempty"`
	Survey *question  `json:"survey,omitempty"`
	Report *report    `json:"report,omitempty"`

	Changes *changes `json:"changes,omitempty"` // from and for nodes of 0.1.0
}

// beat is a heartbeat. Its size does not grow with the cluster.
type beat struct {
	Sent   time.Duration `json:"sent"`
	Echoes []echo        `json:"echoes,omitempty"`

	Member  *membership.Member `json:"member,omitempty"`
	Version uint64             `json:"version,omitempty"` // of Member, and of Queue
	Queue   *queueNeeds        `json:"queue,omitempty"`

	// These are for one receiver.
	Have  uint64 `json:"have,omitempty"`  // the version of the receiver's description that the sender has
	View  uint32 `json:"view,omitempty"`  // a digest of the sender's Roll
	Watch bool   `json:"watch,omitempty"` // the sender expects heartbeats
	Ask   bool   `json:"ask,omitempty"`   // it wants one at once
	Met   bool   `json:"met,omitempty"`   // it has only now heard of the receiver

	Missing []string `json:"missing,omitempty"` // nodes that the sender does not hear
	Vouch   []string `json:"vouch,omitempty"`   // nodes that another misses, and the sender hears

	Digest uint64 `json:"digest,omitempty"` // from and for nodes of 0.1.0: the revision of the sender's listings
}

// echo returns a heartbeat's time to its sender, for the clock offset.
type echo struct {
	To       string        `json:"to,omitempty"` // in a heartbeat for all
	Sent     time.Duration `json:"sent"`
	Received time.Duration `json:"received"`
}

// Encode writes a Message, or gossip metadata.
func Encode(v any) []byte {
	data, _ := json.Marshal(v) // the types have nothing that can fail
	return append([]byte{version}, data...)
}

// Decode reads what Encode has written.
func Decode(data []byte, v any) error {
	if len(data) == 0 {
		return errors.New("empty message")
	}
	if data[0] != version {
		return fmt.Errorf("%w: %d, not %d", errVersion, data[0], version)
	}
	return json.Unmarshal(data[1:], v)
}

// Token is the incarnation in a valid address: unlike a name, it is always one token of a subject.
func Token(address string) string { return address[len(address)-16:] }

// inParts splits items so that each part fits in a message. There is always at least one part.
func inParts[T any](items []T, size func(T) int) (parts [][]T) {
	start, bytes := 0, 0
	for i, item := range items {
		if bytes > partBytes {
			parts, start, bytes = append(parts, items[start:i]), i, 0
		}
		bytes += size(item)
	}
	return append(parts, items[start:])
}

// keySize is about what a match takes in a message, with a listing that has no Info.
func keySize(match string) int { return len(match) + 300 }
