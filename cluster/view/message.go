package view

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

// version is the first byte of gossip metadata and of every message between nodes.
const version = 1

var errVersion = errors.New("a node speaks another version of the cluster protocol")

// Message is what one node tells the others over NATS.
type Message struct {
	To      string   `json:"-"` // an address, or empty for all
	From    string   `json:"from"`
	Beat    *beat    `json:"beat,omitempty"`
	Changes *changes `json:"changes,omitempty"`
	Resend  bool     `json:"resend,omitempty"` // asks for all of the receiver's listings
	Bye     bool     `json:"bye,omitempty"`
}

// beat is a heartbeat. Its size does not grow with the cluster.
type beat struct {
	Sent    time.Duration      `json:"sent"`
	Digest  uint64             `json:"digest"`           // the revision of the sender's listings
	Member  *membership.Member `json:"member,omitempty"` // when it has changed, and once a second
	Echoes  []echo             `json:"echoes,omitempty"`
	Missing []string           `json:"missing,omitempty"` // nodes that the sender does not hear
	Vouch   []string           `json:"vouch,omitempty"`   // nodes that another misses, and the sender hears
}

// echo returns a heartbeat's time to its sender, for the clock offset.
type echo struct {
	To       string        `json:"to"`
	Sent     time.Duration `json:"sent"`
	Received time.Duration `json:"received"`
}

// changes take the sender's listings to revision Rev: from the one before, or, if Parts is set, from nothing.
type changes struct {
	Rev   uint64    `json:"rev"`
	Part  int       `json:"part,omitempty"`
	Parts int       `json:"parts,omitempty"`
	Set   []Listing `json:"set,omitempty"`
	Gone  []string  `json:"gone,omitempty"`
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
