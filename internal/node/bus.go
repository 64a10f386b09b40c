package node

import (
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/actors"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/store"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// maxQueuedFrames wait for NATS; past that, frames are lost, which gateways repair.
	maxQueuedFrames = 8192
	// maxPendingFrames of one zone wait for a gateway.
	maxPendingFrames = 512
)

// A bus publishes frames from another goroutine, so that a slow NATS stalls no tick, and after each
// burst of ticks, so that NATS is woken once for all of them.
type bus struct {
	store *store.Store
	env   *actors.Env
	drain func()

	mu       sync.Mutex
	queue    frameQueue
	draining bool
	own      map[string]int // this node's subscriptions that NATS has for sure

	batch frameQueue
}

type frameQueue struct {
	frames []queuedFrame
	bytes  []byte
}

type queuedFrame struct {
	subject string
	end     int
}

func newBus(s *store.Store, env *actors.Env) *bus {
	b := &bus{store: s, env: env, own: map[string]int{}}
	b.drain = b.publishAll
	return b
}

func (b *bus) Publisher(key string) (func(*pb.Frame), func() bool) {
	match, zone := protocol.SplitKey(key)
	subject := api.StateSubject(match, zone)
	// NATS may stop counting at this node's own subscription. Only wildcards match an id that nothing can have.
	anyZone, anyMatch := api.StateSubject(match, "~"), api.StateSubject("~", zone)
	return func(f *pb.Frame) { b.publish(subject, f) }, func() bool { return b.heard(subject) || b.heard(anyZone) || b.heard(anyMatch) }
}

// heard spares the usual match, whose players are all on its own node, the cost of publishing.
func (b *bus) heard(subject string) bool {
	all, known := b.store.Subscribers(subject)
	b.mu.Lock()
	defer b.mu.Unlock()
	return !known || all > b.own[subject]
}

func (b *bus) publish(subject string, f *pb.Frame) {
	b.mu.Lock()
	defer b.mu.Unlock()
	q := &b.queue
	if len(q.frames) == maxQueuedFrames || len(q.bytes) > 4*protocol.MaxMessage {
		b.env.Telemetry.Shed.Inc("frames")
		return
	}
	q.bytes = protocol.Marshal(q.bytes, f)
	if q.frames = append(q.frames, queuedFrame{subject, len(q.bytes)}); !b.draining {
		b.draining = true
		b.env.Scheduler.Go(b.drain)
	}
}

func (b *bus) publishAll() {
	for {
		if cap(b.batch.bytes) > protocol.MaxMessage/8 { // what a stall has made room for is not kept
			b.batch = frameQueue{}
		}
		b.mu.Lock()
		b.queue, b.batch = frameQueue{b.batch.frames[:0], b.batch.bytes[:0]}, b.queue
		more := len(b.batch.frames) > 0
		b.draining = more
		b.mu.Unlock()
		if !more {
			return
		}
		start := 0
		for _, f := range b.batch.frames {
			if err := b.store.Conn().Publish(f.subject, b.batch.bytes[start:f.end]); err != nil {
				b.env.Telemetry.Shed.Inc("frames")
			}
			start = f.end
		}
	}
}

func (b *bus) queued() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.queue.frames)
}

// Subscribe is called from the goroutine that starts every tick, and the connection's lock is held
// through a blocked write, so it too is done on another.
func (b *bus) Subscribe(key string, deliver func([]byte)) func() {
	cancel := make(chan func(), 1)
	go func() { cancel <- b.subscribe(api.StateSubject(protocol.SplitKey(key)), deliver) }()
	return func() { go func() { (<-cancel)() }() }
}

func (b *bus) subscribe(subject string, deliver func([]byte)) func() {
	sub, err := b.store.Conn().Subscribe(subject, func(m *nats.Msg) {
		if len(m.Data) > 0 {
			deliver(m.Data)
			b.env.Scheduler.Flush()
		}
	})
	if err != nil { // the connection is closed, and so is the node
		return func() {}
	}
	_ = sub.SetPendingLimits(maxPendingFrames, protocol.MaxMessage)
	sure := 0
	if b.store.Conn().FlushTimeout(time.Second) == nil {
		sure = 1
	}
	b.count(subject, sure)
	return func() {
		b.count(subject, -sure)
		_ = sub.Unsubscribe()
	}
}

func (b *bus) count(subject string, change int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.own[subject] += change; b.own[subject] == 0 {
		delete(b.own, subject)
	}
}
