package gateway

// A ration is a connection's part of what its node may have queued. Snapshots and modules are large, and can wait until
// there is room. Frames cannot, so a player who falls behind with those is closed, and comes back to a new Welcome.
type ration struct {
	share   int    // 0 while the node has room
	bulkEnd uint64 // where in the stream the last Welcome or part of a module ends
	waiting int    // the size of a Welcome that has been put off
}

// Backlog returns how many bytes of the stream are unacknowledged.
func (p *PlayerConn) Backlog() int { return p.down.stream.Backlog() }

// Ration limits the Backlog while the node has too much queued. Zero ends that.
func (p *PlayerConn) Ration(share int) { p.ration.share = share }

// hasRoom reports whether so many bytes of a Welcome or a module may be queued now.
func (p *PlayerConn) hasRoom(size int) bool {
	return p.ration.share == 0 || p.Backlog()+size <= p.ration.share
}

func (p *PlayerConn) streamEnd() uint64 { return p.down.stream.Acknowledged() + uint64(p.Backlog()) }

// overRation reports whether more than the share waits behind the last Welcome or part of a module.
func (p *PlayerConn) overRation() bool {
	return p.ration.share > 0 && min(uint64(p.Backlog()), p.streamEnd()-p.ration.bulkEnd) > uint64(p.ration.share)
}
