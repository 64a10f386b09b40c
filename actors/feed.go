package actors

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/gateway"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// lookEvery spaces a feed's reads of the journal of a match that no node lists.
const lookEvery = 250 * time.Millisecond

// What a feed is told.
type (
	follow struct {
		peer  *peer
		world bool
	}
	unfollow struct{ peer *peer }
	moved    struct{}
	looked   struct {
		past *master.State // if the match is over
		gone bool
	}
)

// A feed is the actor that hands one zone's frames to this node's peers. It also answers for a
// match that is over, from its journal.
type feed struct {
	*Env
	key  string
	life context.Context

	frames    gateway.FrameDecoder
	followers []follow
	world     *atomic.Bool
	cancel    func()
	status    *pb.Status // of the last frame from the bus
	next      pb.Status
	pace      pb.Pace

	asking   map[*actor.PID]*pb.Attach // who waits for the journal's answer
	lookedAt time.Duration
	looking  bool
}

func (f *feed) Receive(c actor.Context) {
	switch m := c.Message().(type) {
	case *frame:
		if fresh, err := f.unpack(m); err != nil {
			f.Log.Warn("a frame cannot be read", "match", f.key, "error", err)
		} else if fresh {
			m.holders.Add(int32(len(f.followers)))
			for _, p := range f.followers {
				if !p.peer.tryFrame(m) {
					c.Send(p.peer.handle.pid, m)
				}
			}
		}
		m.release()
	case follow:
		f.remove(m.peer)
		f.followers = append(f.followers, m)
		f.poll()
	case unfollow:
		f.remove(m.peer)
		f.poll()
	case moved:
		for _, p := range f.followers {
			c.Send(p.peer.handle.pid, m)
		}
	case *pb.Attach:
		f.look(c, m)
	case looked:
		f.answer(c, m)
	case *actor.Started:
		self := c.Self()
		f.cancel = f.Bus.Subscribe(f.key, func(encoded []byte) { f.System.Root.Send(self, newFrame(encoded)) })
	case *actor.Stopping:
		f.cancel()
	}
}

func (f *feed) poll() {
	f.world.Store(slices.ContainsFunc(f.followers, func(p follow) bool { return p.world }))
}

func (f *feed) unpack(m *frame) (fresh bool, err error) {
	if m.encoded != nil {
		// The status seldom changes, so it is read into a spare one, and the last is used again.
		f.pace, f.next = pb.Pace{}, pb.Status{Pace: &f.pace}
		m.raw = pb.Frame{Status: &f.next}
		if err := m.raw.UnmarshalVTUnsafe(m.encoded); err != nil {
			return false, err
		}
		if !f.next.EqualVT(f.status) {
			f.status = proto.CloneOf(&f.next)
		}
		m.raw.Status = f.status
	}
	return f.frames.AcceptInto(f.Scheduler.Now(), &m.raw, f.world.Load(), &m.unpacked)
}

func (f *feed) remove(peer *peer) {
	f.followers = slices.DeleteFunc(f.followers, func(p follow) bool { return p.peer == peer })
	delete(f.asking, peer.handle.pid)
}

// look finds out whether a match that has no owner is over, or only between owners.
func (f *feed) look(c actor.Context, a *pb.Attach) {
	if f.asking == nil {
		f.asking, f.lookedAt = map[*actor.PID]*pb.Attach{}, -lookEvery
	}
	f.asking[c.Sender()] = a
	if now := f.Scheduler.Now(); !f.looking && now-f.lookedAt >= lookEvery {
		f.looking, f.lookedAt = true, now
		self := c.Self()
		go func() {
			past, err := Concluded(f.life, f.Journal, f.key)
			ctx, cancel := context.WithTimeout(f.life, time.Second)
			defer cancel()
			// A player of another zone is sent to the main one, so only that one's absence is final.
			id := ZoneID(f.key)
			gone := errors.Is(err, journal.ErrNotFound) && (id.Zone != protocol.MainZone || f.Journal.Absent(ctx, id))
			f.System.Root.Send(self, looked{past: past, gone: gone})
		}()
	}
}

func (f *feed) answer(c actor.Context, m looked) {
	for peer, a := range f.asking {
		earlier := m.past != nil && protocol.SecondaryZone(m.past.Spec) && m.past.Spec.Nonce != a.Nonce
		if (m.gone || earlier) && f.frames.Zone != "" && a.Visitor != 0 { // it may be yet to be made
			c.Send(peer, &pb.Attached{Id: a.Id, Redirect: protocol.MainZone})
		} else if m.past != nil {
			c.Send(peer, m.past.AnswerEnded(a))
		} else if m.gone {
			c.Send(peer, &pb.Attached{Id: a.Id, Refusal: protocol.Refuse(protocol.Ended, "the cluster no longer has the match")})
		}
	}
	if f.looking = false; m.past != nil || m.gone {
		f.lookedAt = -lookEvery
	}
	clear(f.asking)
}

// Concluded reads a match that is over from its journal. It returns nil for one that is not.
func Concluded(ctx context.Context, store *journal.Store, key string) (*master.State, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	tail, err := store.Tail(ctx, ZoneID(key))
	if err != nil || !tail.Closed {
		return nil, err
	}
	if latest, err := store.Latest(ctx, tail); !latest {
		return nil, err
	}
	past, err := master.ReadState(nil, tail.Records)
	if err != nil {
		return nil, err
	}
	return past, nil
}
