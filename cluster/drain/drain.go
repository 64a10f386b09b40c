// Package drain decides how a node empties itself before it exits: first its zones go to other nodes, and then its
// players. It is a pure state machine.
package drain

import "time"

const (
	// maxMoving zones are handed over at once, so that none waits in a queue with its ticks stopped.
	maxMoving  = 8
	retryEvery = 100 * time.Millisecond
	// silentNodeGrace is how long a node that has fallen silent gets to come back, if no other is in service.
	silentNodeGrace = 2 * time.Second
	// forceFor is the end of the timeout, in which a zone is better off on a node without room than in the journal.
	forceFor  = 5 * time.Second
	parkEvery = 20 * time.Millisecond
	parkFor   = 3 * time.Second
	// movePlayersFor is how long players get to connect elsewhere. One whose link is down will find its own way back.
	movePlayersFor = 5 * time.Second
	// tellPlayersEvery repeats the request to move, for those who have connected since.
	tellPlayersEvery = time.Second
)

type stage uint8

const (
	movingZones stage = iota
	parkingZones
	movingPlayers
	done
)

// Status is how the node and the cluster stand.
type Status struct {
	Zones   int             // that are running here, starting, or being handed over
	Running func() []string // returns the keys of those that are running
	Peers   int
	// Unsupplied counts the peers whose players might have no token to come back with.
	Unsupplied int
	Others     bool // another node is in service
	Silent     bool // another node that was in service has fallen silent
}

// Orders is what the node is to do now.
type Orders struct {
	Move        []string // hand these zones over, and call Moved for each, whatever comes of it
	Force       bool     // even to a node that has no room for them
	Park        []string // stop these with all of their ticks final, and leave them in the journal
	Stranded    int      // so many zones have found no node, and will be parked
	MovePlayers bool
	Done        bool
	Next        time.Duration // when to call Advance again, if no move ends sooner
}

// Drain is one node's drain.
type Drain struct {
	stage     stage
	deadline  time.Duration // of the stage
	due       time.Duration // of its next round
	companyAt time.Duration // when it began, or last saw another node in service
	queue     []string      // the zones of this round that have not been tried
	moving    int
}

// New begins a drain. A zone for which no other node has room plays on until it ends, or until the timeout.
func New(now, timeout time.Duration) *Drain { return &Drain{deadline: now + timeout, companyAt: now} }

// Moved says that one of the moves has been answered, or has timed out. Call Advance next.
func (d *Drain) Moved(now time.Duration) {
	d.moving--
	if d.stage == movingZones {
		d.due = now + retryEvery
	}
}

// Advance returns what is due.
func (d *Drain) Advance(now time.Duration, s Status) (o Orders) {
	if s.Others {
		d.companyAt = now
	}
	if d.stage == movingZones && (s.Zones == 0 || now >= d.deadline || d.alone(now, s)) {
		o.Stranded = s.Zones
		d.begin(parkingZones, now, parkFor)
	}
	if d.stage == parkingZones && (s.Zones == 0 || now >= d.deadline) {
		d.begin(movingPlayers, now, movePlayersFor)
	}
	if d.stage == movingPlayers && (s.Peers == 0 || now >= d.deadline || d.alone(now, s) && s.Unsupplied == 0) {
		d.stage = done
	}
	o.Next, o.Done = min(now+retryEvery, d.deadline), d.stage == done
	switch {
	case d.stage == movingZones && s.Others:
		o.Move, o.Force = d.nextMoves(now, s.Running), d.deadline-now <= forceFor
	case d.stage == parkingZones:
		o.Park, o.Next = s.Running(), now+parkEvery
	case d.stage == movingPlayers && s.Others && now >= d.due:
		o.MovePlayers, d.due = true, now+tellPlayersEvery
	}
	return o
}

func (d *Drain) begin(s stage, now, limit time.Duration) {
	d.stage, d.deadline, d.due, d.companyAt = s, now+limit, now, now
}

// alone reports whether no other node is in service. Then the cluster is stopping, and no move is waited for.
func (d *Drain) alone(now time.Duration, s Status) bool {
	return !s.Others && (!s.Silent || now-d.companyAt > silentNodeGrace)
}

// nextMoves tries every running zone once in a round, and pauses between rounds.
func (d *Drain) nextMoves(now time.Duration, running func() []string) (moves []string) {
	if len(d.queue) == 0 && d.moving == 0 && now >= d.due {
		d.queue = running()
	}
	n := min(len(d.queue), maxMoving-d.moving)
	moves, d.queue, d.moving = d.queue[:n], d.queue[n:], d.moving+n
	return moves
}
