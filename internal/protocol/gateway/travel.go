package gateway

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// maxRedirects are followed at once. More mean that the player is between two zones, and the next
// retry asks the census.
const maxRedirects = 4

// whereabouts is where the player is, which changes in a match of many zones.
type whereabouts struct {
	zone       string // empty for the main one
	seat       game.Seat
	ticket     uint32
	visit      uint32
	travelling bool // the zone has not welcomed the player yet
	redirects  int
}

// short returns a zone's name as FrameDecoder has it.
func short(zone string) string {
	if zone == protocol.MainZone {
		return ""
	}
	return zone
}

// Zone returns the zone that Attach and Uplink are for. It is empty for the main one.
func (p *PlayerConn) Zone() string { return p.zone }

// Seat returns the player's seat there.
func (p *PlayerConn) Seat() game.Seat { return p.seat }

// visitor returns the player's number in a match of many zones, and else 0.
func (p *PlayerConn) visitor() uint32 {
	if p.pass.Zone == "" || p.pass.Seat == game.Nobody {
		return 0
	}
	return uint32(p.pass.Ticket)
}

func (p *PlayerConn) turnTo(zone string) {
	p.zone, p.travelling = short(zone), true
	p.attachID++ // no answer of the last zone's counts
	p.node, p.epoch, p.frame, p.early, p.world, p.desync = "", 0, 0, nil, nil, nil
	p.rezoned = true
}

// redirect follows a zone's word that the player is in another.
func (p *PlayerConn) redirect(now time.Duration, a *pb.Attached) {
	if !protocol.ValidID(a.Redirect) {
		return
	}
	if w := a.Welcome; w != nil && p.hello.Resumed && w.Visit == p.hello.Visit {
		p.notify(&pb.Notice{Body: &pb.Notice_Departure{Departure: w}})
		p.transmit(now)
		p.hello = proto.CloneOf(p.hello)
		p.hello.LastEvent = max(p.hello.LastEvent, w.LastEvent)
	}
	p.turnTo(a.Redirect)
	if p.redirects++; p.redirects <= maxRedirects {
		p.attach(now, "")
	}
}
