package actors

import (
	"context"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	"github.com/tickmesh/tickmesh/internal/runtime/mailbox"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// What a feed is told.
type (
	follow struct {
		peer     *actor.PID
		inbox    mailbox.Address // the peer's
		entities bool            // the peer needs those of each frame
		delayed  bool            // it holds frames back, and decodes them itself
	}
	unfollow struct{ peer *actor.PID }
	// zoneStarted comes from a zone that has started on this node.
	zoneStarted struct{}
	// zoneStopped comes from a zone that has been sending its frames directly.
	zoneStopped struct{}
	// zoneMoved says that the directory has another entry for the zone. The feed passes it on to its peers.
	zoneMoved struct{}
)

// feedRestarted tells a peer that one of its feeds has forgotten it.
type feedRestarted struct{}

// A feed is the actor that hands one zone's frames to this node's peers. It also answers for a
// match that is over, from its journal.
type feed struct {
	env       *Env
	key       string
	serial    uint64
	followers []follow
	entities  bool // some follower needs them
	source    frameSource
	uplinks   uplinkClock

	decoder gateway.FrameDecoder
	status  *pb.Status // of the last frame from the bus
	next    pb.Status
	pace    pb.Pace

	end endCheck
}

func newFeed(life context.Context, env *Env, key, zone string, serial uint64) *actor.Props {
	inbox := env.mailboxes.New("feed", mailbox.Always)
	return inbox.Props(func() actor.Actor {
		return &feed{env: env, key: key, serial: serial, source: frameSource{env: env, key: key}, uplinks: uplinkClock{mailbox: inbox},
			decoder: gateway.FrameDecoder{Zone: zone}, end: endCheck{env: env, life: life, key: key}}
	})
}

func (f *feed) Receive(c actor.Context) {
	switch m := c.Message().(type) {
	case *sharedFrame:
		f.forward(c, m)
	case follow:
		f.remove(m.peer)
		f.followers = append(f.followers, m)
		f.tellLocalZone(c)
		f.source.need(c, f.entities)
	case unfollow:
		f.remove(m.peer)
		f.tellLocalZone(c)
	case zoneStarted:
		f.tellLocalZone(c)
	case zoneStopped:
		f.source.subscribe()
	case feedSilent:
		f.source.checkSilence(f.env.Scheduler.Now())
	case zoneMoved:
		f.source.checkDirectory()
		f.tellPeers(m)
	case *pb.Attach:
		f.end.ask(c, m, false)
	case askJournal:
		f.end.ask(c, m.attach, true)
	case endChecked:
		f.end.answer(c, m)
	case *actor.Started:
		f.uplinks.start(f.env.Scheduler, f.key)
		f.source.start(c.Self())
	case *actor.Restarting:
		f.source.stop()
		f.uplinks.stop()
		f.tellPeers(feedRestarted{})
	case *actor.Stopping:
		f.source.stop()
		f.uplinks.stop()
		f.followers = nil
		f.tellLocalZone(c)
	}
}

// tellLocalZone says what the followers need. If the zone is not on this node, nobody hears it.
func (f *feed) tellLocalZone(c actor.Context) {
	f.entities = slices.ContainsFunc(f.followers, func(p follow) bool { return p.entities })
	s := feedSubscription{serial: f.serial, entities: f.entities}
	s.encoded = slices.ContainsFunc(f.followers, func(p follow) bool { return p.entities && p.delayed })
	if len(f.followers) > 0 {
		s.feed = c.Self()
	}
	c.Send(zonePID(f.env.Self, f.key), s)
}

func (f *feed) tellPeers(message any) {
	for _, p := range f.followers {
		p.inbox.Send(message)
	}
}

func (f *feed) remove(peer *actor.PID) {
	f.followers = slices.DeleteFunc(f.followers, func(p follow) bool { return p.peer == peer })
	f.end.forget(peer)
}

func (f *feed) forward(c actor.Context, frame *sharedFrame) {
	now := f.env.Scheduler.Now()
	fresh, err := f.decode(now, frame)
	if err != nil {
		f.env.Log.Warn("a frame cannot be read", "match", f.key, "error", err)
	} else {
		f.source.took(c, now, frame, f.entities)
	}
	if fresh && frame.batched {
		f.uplinks.hold(now, frame)
	}
	if fresh {
		frame.holders.Add(int32(len(f.followers)))
		for _, p := range f.followers {
			p.inbox.Send(frame)
		}
	}
	frame.release()
}

func (f *feed) decode(now time.Duration, frame *sharedFrame) (fresh bool, err error) {
	if frame.hasWorld {
		return f.decoder.AcceptWithWorld(now, &frame.message, &frame.decoded)
	}
	if frame.encoded != nil {
		// The status seldom changes, so it is read into a spare one, and the last is used again.
		f.pace, f.next = pb.Pace{}, pb.Status{Pace: &f.pace}
		frame.message = pb.Frame{Status: &f.next}
		if err := frame.message.UnmarshalVTUnsafe(frame.encoded); err != nil {
			return false, err
		}
		if !f.next.EqualVT(f.status) {
			f.status = proto.CloneOf(&f.next)
		}
		frame.message.Status = f.status
	}
	return f.decoder.AcceptInto(now, &frame.message, f.entities, &frame.decoded)
}
