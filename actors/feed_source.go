package actors

import (
	"strings"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/runtime/mailbox"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	renewWatchEvery = time.Second
	// retryWatchEvery applies while the frames still come by the zone's subject.
	retryWatchEvery = 200 * time.Millisecond
	// remoteSilence is over the longest time between frames, and no longer than it takes to declare a node dead.
	remoteSilence = master.Heartbeat + 40*time.Millisecond
	// localSilence is for a game that is stuck. A zone of this node that stops says so.
	localSilence = time.Second
	// earlyBy is at least how long before the last moment most of a tick's packets are sent. A node that then wakes up
	// late delays only the few that came after.
	earlyBy = 4 * time.Millisecond
)

// feedSilent says that a feed may have had no frame for too long.
type feedSilent struct{}

// A frameSource is the part of a feed that sees to it that frames come. At first it subscribes to the zone's subject,
// which any owner of any version publishes on. It asks the owner that it hears there for the frames directly, and then
// gives the subscription up, which every NATS server of the cluster would have to hold. It subscribes again at any sign
// that the zone may have another owner.
type frameSource struct {
	env  *Env
	key  string
	self *actor.PID

	unsubscribe func() // nil while frames come directly
	silence     scheduler.Timer
	silentAt    time.Duration
	epoch       protocol.Epoch // of the last frame
	listed      protocol.Epoch // the highest that the directory has had

	zone      *actor.PID // on another node, if that takes a Watch
	entities  bool       // as in the last Watch
	watchedAt time.Duration
}

func (s *frameSource) start(self *actor.PID) {
	root := s.env.System.Root
	s.self, s.silence = self, s.env.Scheduler.NewTimer(func() { root.Send(self, feedSilent{}) })
	if owner, _, _ := s.env.Directory.Owner(s.key); owner == s.env.Self {
		s.expect(s.env.Scheduler.Now() + localSilence)
	} else {
		s.subscribe()
	}
}

func (s *frameSource) stop() {
	s.silence.Stop()
	s.dropSubscription()
}

func (s *frameSource) subscribe() {
	if s.unsubscribe != nil {
		return
	}
	env, self := s.env, s.self
	s.unsubscribe = env.bus.Subscribe(protocol.StateSubject(protocol.SplitKey(s.key)), framesToReceive, func(encoded []byte) {
		if len(encoded) > 0 {
			env.System.Root.Send(self, newSharedFrame(encoded))
			env.Scheduler.Flush()
		}
	})
}

func (s *frameSource) dropSubscription() {
	if s.unsubscribe != nil {
		s.unsubscribe()
		s.unsubscribe = nil
	}
}

func (s *frameSource) expect(by time.Duration) {
	if by = scheduler.Align(by); by != s.silentAt {
		s.silentAt = by
		s.silence.Set(by)
	}
}

func (s *frameSource) checkSilence(now time.Duration) {
	if now >= s.silentAt {
		s.subscribe()
	}
}

// checkDirectory does not rely on silence, since a zone that has been deposed may go on sending.
func (s *frameSource) checkDirectory() {
	_, epoch, listed := s.env.Directory.Owner(s.key)
	s.listed = max(s.listed, epoch)
	if !listed || epoch > s.epoch {
		s.subscribe()
	}
}

// took is told of each frame that is not of an older epoch, also if it has come both ways.
func (s *frameSource) took(c actor.Context, now time.Duration, f *sharedFrame, entities bool) {
	local, epoch := f.encoded == nil, protocol.Epoch(f.message.Epoch)
	if epoch < s.epoch {
		return
	}
	if (local || f.batched) && epoch >= s.listed {
		s.dropSubscription()
	}
	switch {
	case local:
		s.zone = nil
		s.expect((now + localSilence).Truncate(master.Heartbeat)) // so that few frames have to move the timer
	case !f.message.Watchable:
		s.zone = nil
	case s.zone == nil || epoch != s.epoch:
		s.zone = zonePID(strings.Clone(f.message.Node), s.key)
		s.watch(c, now, entities)
	case now-s.watchedAt >= renewWatchEvery || s.unsubscribe != nil && now-s.watchedAt >= retryWatchEvery:
		s.watch(c, now, entities)
	}
	if f.batched {
		s.expect(now + remoteSilence)
	}
	s.epoch = epoch
}

// need tells a zone on another node at once if the followers have come to need the entities.
func (s *frameSource) need(c actor.Context, entities bool) {
	if s.zone != nil && entities && !s.entities {
		s.watch(c, s.env.Scheduler.Now(), entities)
	}
}

func (s *frameSource) watch(c actor.Context, now time.Duration, entities bool) {
	s.entities, s.watchedAt = entities, now
	c.Send(s.zone, &pb.Watch{Node: s.env.Self, Entities: entities})
}

// An uplinkClock is the part of a feed that holds the packets of the zone's players, until they must leave to be in time
// for its next tick on another node. All that this node has for that tick then shares a message.
type uplinkClock struct {
	mailbox     *mailbox.Mailbox
	early, last scheduler.Timer
}

func (u *uplinkClock) start(s scheduler.Scheduler, key string) {
	u.mailbox.JoinBatch(key)
	u.early, u.last = s.NewTimer(u.mailbox.DeliverBatch), s.NewTimer(u.mailbox.DeliverBatch)
}

func (u *uplinkClock) stop() {
	u.early.Stop()
	u.last.Stop()
}

// hold takes a frame from another node. Packets that come after the last moment wait for the tick after that, as long as
// the frame which says when it is comes in time. If none does, the next packet takes them along.
func (u *uplinkClock) hold(now time.Duration, f *sharedFrame) {
	if f.sendBy < now+scheduler.Grid { // the link is slow, or the tick short, or the zone wants every packet at once
		u.mailbox.HoldBatch(0)
		return
	}
	u.mailbox.HoldBatch(f.nextTick + (f.nextTick - f.sendBy) + scheduler.Grid)
	u.last.Set(f.sendBy)
	if early := (f.sendBy - earlyBy).Truncate(scheduler.Grid); early > now+scheduler.Grid {
		u.early.Set(early)
	}
}
