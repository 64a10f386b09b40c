package sim

import (
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// maxLate is how much longer than a tick a zone on a healthy node may take between two frames.
const maxLate = 20 * time.Millisecond

// A zoneHistory is the audit's own reading of one zone: of its records as a majority syncs them, and of its frames.
type zoneHistory struct {
	*Cluster
	name    string
	spec    *pb.Spec
	scheme  zones.Config
	tail    schema.Record
	owners  int
	records [][]byte
	ticks   []finalTick // from tick 0
	entries []zones.Entry
	events  []*pb.Event
	started bool
	ending  *pb.Status

	upgrades []upgrade

	epochs map[protocol.Epoch]*epoch
	latest *epoch // the highest that has published a frame
}

type finalTick struct {
	epoch protocol.Epoch
	hash  uint32
}

// An epoch is one owner's time with a zone, as its frames tell it.
type epoch struct {
	run     *run
	master  *master.Master
	frame   *pb.Frame // the last one, without its contents
	frameAt time.Duration
	ticking bool
	hashes  map[uint32]uint32 // of sealed ticks
}

func (l *zoneHistory) closed() bool { return l.tail.Kind == schema.Closing }

// final returns the last tick that a majority has synced.
func (l *zoneHistory) final() uint32 { return uint32(max(len(l.ticks), 1) - 1) }

func (l *zoneHistory) add(message streams.Message) {
	stored, err := schema.Decode(message)
	r := new(pb.Record)
	if err == nil {
		err = r.UnmarshalVT(stored.Data)
	}
	if err == nil {
		l.entries, err = protocol.ParseEntries(l.entries, game.Tick(r.Last), r.Entries)
	}
	if err != nil {
		l.Fault("a record of %s cannot be read: %w", l.name, err)
		return
	}
	l.checkOwner(stored)
	epoch := stored.Epoch
	if l.spec == nil {
		l.spec, l.ticks = r.Checkpoint.GetSpec(), []finalTick{{epoch, r.Checkpoint.GetHash()}}
		l.scheme, _ = protocol.ConfigOf(l.spec) // its node has checked it
	}
	l.checkVersion(r, epoch)
	for _, hash := range r.Hashes {
		l.ticks = append(l.ticks, finalTick{epoch, hash})
	}
	if r.Last != l.final() {
		l.Fault("a record of %s up to tick %d brings its journal to tick %d", l.name, r.Last, l.final())
	}
	if e := l.epochs[epoch]; r.HandedOver && e != nil && e.frame.Shown > r.Last {
		l.Fault("%s is handed over at tick %d, and its players were shown tick %d", l.name, r.Last, e.frame.Shown)
	}
	l.started = r.Started
	if l.ending == nil && r.Ending != nil {
		l.ending = r.Ending
		l.Note("journal", "%s ends at tick %d: %s", l.name, r.Last, r.Ending.Detail)
	}
	l.tail, l.records, l.events = stored, append(l.records, stored.Data), append(l.events, r.Events...)
}

// checkOwner demands one writer for each epoch, and no record of an epoch after the first of the next.
func (l *zoneHistory) checkOwner(r schema.Record) {
	switch {
	case l.closed():
		l.Fault("%s has a record after its last", l.name)
	case r.Epoch == l.tail.Epoch && r.Writer == l.tail.Writer:
	case r.Epoch != l.tail.Epoch+1:
		l.Fault("%s has two owners: %s writes in epoch %d, after %s in epoch %d", l.name, r.Owner, r.Epoch, l.tail.Owner, l.tail.Epoch)
	default:
		l.owners++
		l.Note("journal", "%s is %s's from tick %d, in epoch %d", l.name, membership.NameOf(r.Owner), l.final(), r.Epoch)
		for _, n := range l.Nodes {
			if l.OnClaim != nil && l.owners > 1 && n.Name == membership.NameOf(r.Owner) {
				l.After(0, func() { l.OnClaim(n) })
			}
		}
	}
}

func (l *zoneHistory) noteFrame(r *run, zone *master.Master, f *pb.Frame) {
	e := l.epochs[protocol.Epoch(f.Epoch)]
	if e == nil {
		e = &epoch{run: r, master: zone, hashes: map[uint32]uint32{}}
		l.epochs[protocol.Epoch(f.Epoch)] = e
	}
	switch {
	case e.master != zone:
		l.Fault("%s has two owners in epoch %d: %s and %s", l.name, f.Epoch, e.run.node.Name, r.node.Name)
	case f.Final > l.final():
		l.Fault("%s calls tick %d of %s final, and the store has synced only %d", r.node.Name, f.Final, l.name, l.final())
	case l.stalled(e):
		l.Fault("%s has stood still for %v on %s", l.name, l.Now()-e.frameAt, r.node.Name)
	}
	e.frame = &pb.Frame{Epoch: f.Epoch, Shown: f.Shown, Sealed: f.Sealed, Final: f.Final, Origin: f.Origin, Began: f.Began, Status: f.Status}
	e.frameAt, e.ticking, e.hashes[f.Sealed] = l.Now(), zone.Ticking(), f.Hash
	if l.latest == nil || f.Epoch > l.latest.frame.Epoch {
		l.latest = e
	}
}

// stalled reports whether a frame has waited for anything but its own node. Only lockstep may.
func (l *zoneHistory) stalled(e *epoch) bool {
	return e.ticking && e.master.Ticking() && e.frame.Shown > 0 && l.scheme.Mode != zones.Lockstep && e.run.disturbedAt < e.frameAt &&
		l.Now()-e.frameAt > l.scheme.Tick+maxLate+l.config.Lag*4
}
