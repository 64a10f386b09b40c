// Package api is the NATS API as JSON: its subjects, its requests and replies, and a client.
package api

import (
	"encoding/json"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// The subjects of requests. A backend may call those under tickmesh.api; the others need the secret.
const (
	MatchCreate   = "tickmesh.api.match.create"
	MatchGet      = "tickmesh.api.match.get"
	MatchList     = "tickmesh.api.match.list"
	MatchJoin     = "tickmesh.api.match.join"
	MatchWatch    = "tickmesh.api.match.watch"
	MatchCommand  = "tickmesh.api.match.command"
	MatchKick     = "tickmesh.api.match.kick"
	MatchStart    = "tickmesh.api.match.start"
	MatchRematch  = "tickmesh.api.match.rematch"
	MatchEnd      = "tickmesh.api.match.end"
	QueueEnter    = "tickmesh.api.queue.enter"
	QueueGet      = "tickmesh.api.queue.get"
	QueueCancel   = "tickmesh.api.queue.cancel"
	ClusterStatus = "tickmesh.api.cluster.status"

	NodeDrain        = "tickmesh.admin.node.drain"
	ClusterRebalance = "tickmesh.admin.cluster.rebalance"
)

// StateSubject carries a zone's frames.
func StateSubject(match, zone string) string { return protocol.StateSubject(match, zone) }

// EventSubject carries a match's key events of one kind.
func EventSubject(match, kind string) string { return "tickmesh.event." + match + "." + kind }

// Settings is how a match is played. Durations are strings such as "40ms"; what is empty takes its
// default.
type Settings struct {
	Game    string `json:"game,omitempty"`
	Version string `json:"version,omitempty"`
	Scheme
	Waits
	Topology    string          `json:"topology,omitempty"`
	Public      *bool           `json:"public,omitempty"` // quick play may fill it
	MinPlayers  *int            `json:"min_players,omitempty"`
	MaxPlayers  *int            `json:"max_players,omitempty"`
	IdleTimeout string          `json:"idle_timeout,omitempty"`
	Seed        *uint64         `json:"seed,omitempty"`
	Labels      Labels          `json:"labels,omitempty"`
	Region      string          `json:"region,omitempty"`
	Options     json.RawMessage `json:"options,omitempty"`
	Zones       []Zone          `json:"zones,omitempty"`
}

// Create is the request of match.create.
type Create struct {
	ID string `json:"id,omitempty"`
	// Key tells a new match from a retry of the request that made an ended one with the same id.
	Key string `json:"key,omitempty"`
	Settings
	// Seated is the players whose seats are held from the start. Only a node sets it.
	Seated []*pb.Member `json:"-"`
	// Pool and Rating are set by the queue, as in pb.Spec.
	Pool   uint64  `json:"-"`
	Rating float64 `json:"-"`
}

// Ref is the request of match.get, match.start, match.end and match.rematch.
type Ref struct {
	ID    string `json:"id"`
	Nonce string `json:"nonce,omitempty"` // of the match that is meant, where an id is used again
}

// Match is the reply to most requests.
type Match struct {
	ID    string `json:"id"`
	Nonce string `json:"nonce"` // tells it from other matches with the same id
	Settings
	Version string         `json:"version"`
	Status  string         `json:"status"`           // waiting, running, paused or ended
	Reason  string         `json:"reason,omitempty"` // why it is paused or has ended
	Detail  string         `json:"detail,omitempty"`
	Node    string         `json:"node"`
	Epoch   protocol.Epoch `json:"epoch"`
	Shown   uint32         `json:"shown"`
	Sealed  uint32         `json:"sealed"`
	Final   uint32         `json:"final"`
	Hash    string         `json:"hash"` // of the state at sealed
	Players []Player       `json:"players"`
	// Upgraded is set once match.upgrade has moved the match to its version.
	Upgraded *Upgraded `json:"upgraded,omitempty"`
	Module   string    `json:"module,omitempty"` // the SHA-256 of the game's, unless that is compiled in
	// Admission is open, closed or backfill, as the game has set it.
	Admission string `json:"admission"`
	// RematchOf is the nonce of the match that this one follows.
	RematchOf string `json:"rematch_of,omitempty"`
	// Zones is for a match of many, in the reply to match.get. The fields above are the main one's.
	Zones []ZoneStatus `json:"zones,omitempty"`
	Listing
}

// Player is a seat of a Match.
type Player struct {
	Player    string    `json:"player"`
	Seat      game.Seat `json:"seat"`
	Team      string    `json:"team,omitempty"`
	Connected bool      `json:"connected"`
	// In a match of many zones: the player's number, as in game.Join, and the zone that has the seat.
	Visitor uint32 `json:"visitor,omitempty"`
	Zone    string `json:"zone,omitempty"`
}

// Join is the request of match.join. It has either an id or a game.
type Join struct {
	ID       string    `json:"id,omitempty"`
	Game     string    `json:"game,omitempty"`
	Settings *Settings `json:"settings,omitempty"` // with Game: only a match that was made with just these
	Player   string    `json:"player"`
	Team     string    `json:"team,omitempty"`
	Data     []byte    `json:"data,omitempty"`
	Zone     string    `json:"zone,omitempty"` // to begin in
	Via      string    `json:"via,omitempty"`
}

// Watch is the request of match.watch, which admits a spectator.
type Watch struct {
	ID    string `json:"id"`
	Zone  string `json:"zone,omitempty"`
	Delay string `json:"delay,omitempty"`
	Via   string `json:"via,omitempty"`
}

// Seat is the reply to match.join and match.watch.
type Seat struct {
	Match   string    `json:"match"`
	Token   []byte    `json:"token"`
	Seat    game.Seat `json:"seat"` // not in a match of many zones, where each zone gives its own
	Zone    string    `json:"zone,omitempty"`
	Node    string    `json:"node"`    // that runs the match
	Gateway string    `json:"gateway"` // that the token lists first
	// WebSocket is where a browser can use the token: a URL for each node that it lists, best first.
	WebSocket []string `json:"websocket"`
}

// Command is the request of match.command.
type Command struct {
	ID    string `json:"id"`
	Nonce string `json:"nonce,omitempty"`
	Zone  string `json:"zone,omitempty"`
	Key   string `json:"key"`
	Data  []byte `json:"data"`
}

// Executed is the reply to match.command.
type Executed struct {
	Tick uint32 `json:"tick"`
}

// Kick is the request of match.kick.
type Kick struct {
	ID     string `json:"id"`
	Nonce  string `json:"nonce,omitempty"`
	Player string `json:"player"`
	Reason string `json:"reason,omitempty"`
	Ban    bool   `json:"ban,omitempty"`
}

// Cluster is the reply to cluster.status.
type Cluster struct {
	Nodes []Node `json:"nodes"`
	// Lost names the nodes that have lately fallen silent without a goodbye.
	Lost []string `json:"lost,omitempty"`
	// NoQuorum says that the node which answers cannot reach a majority of the store.
	NoQuorum bool `json:"no_quorum,omitempty"`
}

// Node is one node of a Cluster.
type Node struct {
	Name    string              `json:"name"`
	Status  string              `json:"status"`                   // starting, ready or draining
	Domain  string              `json:"failure_domain,omitempty"` // its --zone
	Region  string              `json:"region,omitempty"`
	Cores   int                 `json:"cores,omitempty"`
	CPU     int                 `json:"cpu"` // the percentage of its cores that it uses
	Matches int                 `json:"matches"`
	Seats   int                 `json:"seats"` // of its matches, taken or expected to be
	Peers   int                 `json:"peers"`
	Queue   bool                `json:"queue,omitempty"` // the queue of tickets runs on it
	Full    bool                `json:"full"`
	Limit   string              `json:"limit,omitempty"` // which one a full node has reached
	UDP     string              `json:"udp"`
	HTTP    string              `json:"http"`
	Games   map[string][]string `json:"games"`
	Leads   []int               `json:"leads,omitempty"` // the journal streams that its store leads

	Zones int `json:"zones"` // a match counts only where its main zone runs
	// Uncounted says that the node has not answered, so Matches and Zones mean nothing.
	Uncounted bool `json:"uncounted,omitempty"`
}

// Drain is the request of node.drain. The reply is the Node, as it begins to drain.
type Drain struct {
	Node string `json:"node"`
}

// Rebalanced is the reply to cluster.rebalance.
type Rebalanced struct {
	Moved  []Move `json:"moved"`
	Failed []Move `json:"failed,omitempty"`
}

// Move is a match that went, or was to go, from one node to another.
type Move struct {
	Match string `json:"match"`
	Zone  string `json:"zone,omitempty"` // if it is not the main one
	From  string `json:"from"`
	To    string `json:"to"`
	Error string `json:"error,omitempty"`
}

// Event is a key event, as published on its EventSubject.
type Event = journal.EventBody
