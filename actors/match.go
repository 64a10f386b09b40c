package actors

import (
	"context"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/cluster/takeover"
	"github.com/tickmesh/tickmesh/internal/observe/listing"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/runtime/mailbox"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// matchStart is what a host has when it has written a match's first record, or claimed its journal.
type matchStart struct {
	state  *master.State
	writer *journalwriter.Writer
	ending *takeover.End // if set, the match runs only to be ended
	row    *listing.Row  // for the zone to write; newMatch sets it
}

// What a host is told of its matches.
type (
	// matchStopped comes once. By then the match's names are free, and the directory no longer lists it.
	matchStopped struct {
		key     string
		epoch   protocol.Epoch
		outcome takeover.Outcome
	}
	// matchProgressed says that the journal has taken a record, and counts no crashes against the match. It comes
	// for the first such record, and then about once a second.
	matchProgressed struct {
		key   string
		epoch protocol.Epoch
		at    time.Duration
		idle  bool // it has not started, or is played in turns, so more records may be long in coming
	}
)

// What a match is told.
type (
	// superseded says that a later epoch of the match is running elsewhere.
	superseded struct{}
	// zoneListed has the directory's new entry.
	zoneListed struct{ description *pb.Description }
	// zoneFinished is a zone's last message. Without it, the match takes the zone to have failed.
	zoneFinished struct {
		epoch   protocol.Epoch
		outcome takeover.Outcome
	}
	// zoneStuck comes from the zone's mailbox, which has given the zone up.
	zoneStuck struct{}
)

// A match is the actor that stands for one epoch of a zone in the cluster: it lists the zone in the directory, passes
// backends' calls on, and supervises it. It runs no game code, so it can act when the zone is stuck. Of many zones,
// each has such an actor beside it, and the one beside the main zone speaks for the match.
type match struct {
	env       *Env
	key       string
	game      string
	nonce     uint64
	epoch     protocol.Epoch
	zoneProps *actor.Props
	row       *listing.Row
	cancel    context.CancelFunc // ends the zone's work in the background

	zone     *actor.PID
	outcome  takeover.Outcome // until it is told otherwise, that of a failure
	stopping bool
}

// newMatch describes a match and its zone. It may call the game, so an actor must not call it.
func (e *Env) newMatch(ctx context.Context, s matchStart) (*actor.Props, *pb.Description) {
	spec := s.state.Spec
	m := &match{env: e, key: protocol.KeyOf(spec), game: spec.Game, nonce: spec.Nonce, epoch: s.writer.Epoch(), outcome: takeover.Outcome{Again: true}}
	ctx, m.cancel = context.WithCancel(ctx)
	var description *pb.Description
	m.row = new(listing.Row)
	s.row = m.row
	m.zoneProps, description = newZone(ctx, e, s)
	m.row.Begin(e.Scheduler.Now(), description)
	props := e.mailboxes.New("match", mailbox.Never).Props(func() actor.Actor { return m }, actor.WithSupervisor(supervisor{log: e.Log}))
	return props, description
}

// spawnMatch starts a match. Its name is free, if the last match with that key has sent matchStopped.
func (e *Env) spawnMatch(key string, props *actor.Props) *actor.PID {
	pid, _ := e.supervisedBy(supervisor{log: e.Log}).SpawnNamed(props, matchName(key))
	return pid
}

func (m *match) Receive(c actor.Context) {
	switch msg := c.Message().(type) {
	case *pb.Call:
		m.forward(c, msg)
	case zoneListed:
		if protocol.Epoch(msg.description.Epoch) == m.epoch { // an abandoned zone may come back, and find this actor by its name
			m.env.Directory.Own(msg.description)
		}
	case zoneFinished:
		if msg.epoch == m.epoch {
			m.stop(c, msg.outcome)
		}
	case superseded:
		m.stop(c, takeover.Outcome{})
	case zoneStuck:
		m.abandonZone(c)
	case *actor.Started:
		m.env.listing.Add(m.row)
		m.zone, _ = c.SpawnNamed(m.zoneProps, zoneName) // the name is free, as its parent's was
	case *actor.Terminated:
		m.stop(c, m.outcome)
	case *actor.Stopping:
		m.stopping = true
		m.cancel()
	case *actor.Stopped:
		m.env.listing.Remove(m.row)
		m.env.Directory.Disown(m.key, m.epoch)
		c.Send(HostPID(m.env.Self), matchStopped{m.key, m.epoch, m.outcome})
	}
}

func (m *match) forward(c actor.Context, call *pb.Call) {
	if call.Nonce != 0 && call.Nonce != m.nonce {
		c.Respond(refusal(OtherMatch, ""))
	} else {
		c.Forward(m.zone)
	}
}

func (m *match) stop(c actor.Context, o takeover.Outcome) {
	m.outcome = o
	c.Stop(c.Self())
}

// abandonZone leaves the zone's goroutine to its fate, and has the match ended from its journal. That claim fences the
// zone, should it ever come back.
func (m *match) abandonZone(c actor.Context) {
	if !m.stopping {
		m.env.logStuck(m.key, m.game)
		m.outcome = takeover.Outcome{Again: true, End: takeover.EndStuck}
	}
	m.env.System.ProcessRegistry.Remove(m.zone)
	sendTerminated(m.env.System, c.Self(), m.zone)
}
