// Package membership says how a node describes itself to the others, and what they may ask about it.
package membership

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

// Status says whether a node takes matches.
type Status string

// A node goes through these in order.
const (
	Starting Status = "starting"
	Ready    Status = "ready"
	Draining Status = "draining"
)

// Member is a node, as it last described itself. Gossip carries the fields up to Needs, which must
// be known before there is a NATS. The rest, which would not fit there, comes with heartbeats.
type Member struct {
	Name        string   `json:"name,omitempty"`
	Incarnation uint64   `json:"inc"`              // random for each process
	Started     int64    `json:"started"`          // Unix milliseconds
	Gossip      string   `json:"gossip,omitempty"` // host:port
	Status      Status   `json:"status"`
	Zone        string   `json:"zone,omitempty"`     // its failure domain, which has nothing to do with a match's zones
	Route       string   `json:"route,omitempty"`    // host:port of its embedded NATS server's routes
	Proposed    []string `json:"proposed,omitempty"` // Stores, while they are being agreed on
	Stores      []string `json:"stores,omitempty"`   // the nodes that founded the embedded store
	Growing     string   `json:"growing,omitempty"`  // the single node whose streams the store is still taking in
	StoreID     string   `json:"id,omitempty"`       // tells stores with the same founders apart; "" if an older version founded it
	Empty       bool     `json:"empty,omitempty"`    // it is one of Stores, and has no replica that another could be filled from
	// Needs is set by a store node that was added. It says for each of Stores how many such nodes must run before that may start empty.
	Needs []int `json:"needs,omitempty"`

	UDP       string              `json:"udp,omitempty"`
	HTTP      string              `json:"http,omitempty"`
	WebSocket string              `json:"ws,omitempty"`       // the URL for browsers
	Games     map[string][]string `json:"games,omitempty"`    // name to versions
	Modules   bool                `json:"modules,omitempty"`  // it follows the registry of games,
	Registry  uint64              `json:"registry,omitempty"` // and has compiled all up to this entry
	Revision  int                 `json:"revision,omitempty"` // of what it can do for a new match; 0 in version 0.1.0
	Region    string              `json:"region,omitempty"`
	Cores     int                 `json:"cores,omitempty"` // that it may use; 0 in version 0.1.0
	CPU       int                 `json:"cpu,omitempty"`   // the percentage of them that it uses, as measured
	Load      int                 `json:"load,omitempty"`  // the same over a longer time, with the seats that are not in play yet
	Seats     int                 `json:"seats,omitempty"` // of its matches, taken or expected to be
	Matches   int                 `json:"matches,omitempty"`
	Peers     int                 `json:"peers,omitempty"`
	Full      bool                `json:"full,omitempty"`
	Limit     protocol.Limit      `json:"limit,omitempty"`   // which one it has reached, if it is Full
	Leads     []int               `json:"leads,omitempty"`   // the journal shards that its store leads
	Current   []string            `json:"current,omitempty"` // the streams of which its store has a replica that is fit to lead
	Layout    uint64              `json:"layout,omitempty"`  // the version of the store's layout that it follows; 0 while the founders hold all
	Kept      []int               `json:"kept,omitempty"`    // the journal shards that this layout has it lead
}

// Revision is that of this version's nodes.
const Revision = 2

var validName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)

// ValidName reports whether a node may have a name.
func ValidName(name string) bool { return validName.MatchString(name) }

// CheckLocation returns an error that names the field, unless its value is empty or can name a failure domain or a
// region. Every value of a Kubernetes label can.
func CheckLocation(field, s string) error {
	if s != "" && !validName.MatchString(s) {
		return fmt.Errorf("%s: %.80q is not 1 to 64 of A-Z a-z 0-9 _ . -", field, s)
	}
	return nil
}

// View is one node's knowledge of the cluster, for the layers below the package that keeps it.
type View interface {
	// Self returns this node, and Update changes what it says of itself.
	Self() Member
	Update(change func(*Member))
	// Members returns the nodes that seem alive, and Lost those that fell silent without a goodbye.
	Members() []Member
	Lost() []Member
	// Frozen reports whether NATS may still be giving requests to one of those.
	Frozen() bool
	// Gossiped returns the other nodes that gossip holds to be alive, and Heard names those whose heartbeats arrive.
	Gossiped() []Member
	Heard() []string
	// Err says why this node cannot join, if that is known.
	Err() error
}

// Address names one process of a node. It is the owner in the journal, and the address in PIDs.
func (m Member) Address() string { return fmt.Sprintf("%s@%016x", m.Name, m.Incarnation) }

// NameOf returns the node's name in an address.
func NameOf(address string) string {
	name, _, _ := strings.Cut(address, "@")
	return name
}

// ParseAddress splits what Member.Address returns.
func ParseAddress(address string) (name string, incarnation uint64, ok bool) {
	name, hex, _ := strings.Cut(address, "@")
	incarnation, err := strconv.ParseUint(hex, 16, 64)
	return name, incarnation, err == nil && len(hex) == 16 && validName.MatchString(name)
}

// Has reports whether the node has a game in a version, or in any if version is empty.
func (m Member) Has(game, version string) bool {
	if game == protocol.QueueID {
		return m.Revision > 0
	}
	versions, ok := m.Games[game]
	return ok && (version == "" || slices.Contains(versions, version))
}

// Keeps reports whether a journal shard belongs on the node. Placement goes by this, and not by Leads: another
// node leads the shard only while this one is away, or for a moment after its return.
func (m Member) Keeps(shard int) bool {
	if m.Layout > 0 {
		return slices.Contains(m.Kept, shard)
	}
	const founders = 3
	return shard%founders < len(m.Stores) && m.Stores[shard%founders] == m.Name
}

// HoldsStore reports whether the node is one of the embedded store's.
func (m Member) HoldsStore() bool {
	if m.Layout > 0 {
		return len(m.Kept) > 0 || len(m.Current) > 0
	}
	return slices.Contains(m.Stores, m.Name)
}

// SharesDomain reports whether one failure may take both nodes. A node without a Zone is a failure domain by itself.
func (m Member) SharesDomain(o Member) bool {
	return m.Name == o.Name || m.Zone != "" && m.Zone == o.Zone
}

// WithoutLoad leaves out the figures that change all the time. Any other change is news, of which all nodes are told at
// once. These reach a node the later, the larger the cluster is.
func (m Member) WithoutLoad() Member {
	m.CPU, m.Load, m.Seats, m.Matches, m.Peers, m.Full, m.Limit = 0, 0, 0, 0, 0, false, ""
	return m
}

// Clone returns a copy that shares nothing with m.
func (m Member) Clone() Member {
	m.Proposed, m.Stores, m.Leads = slices.Clone(m.Proposed), slices.Clone(m.Stores), slices.Clone(m.Leads)
	m.Current, m.Kept, m.Needs, m.Games = slices.Clone(m.Current), slices.Clone(m.Kept), slices.Clone(m.Needs), maps.Clone(m.Games)
	for name, versions := range m.Games {
		m.Games[name] = slices.Clone(versions)
	}
	return m
}

// ByName orders members for slices.SortFunc.
func ByName(a, b Member) int { return strings.Compare(a.Name, b.Name) }
