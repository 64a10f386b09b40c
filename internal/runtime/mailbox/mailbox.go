// Package mailbox decides when, and on which goroutine, an actor takes its messages. All that the packet path does for
// speed is here, behind protoactor's Mailbox interface, and actors only send and receive.
//
// Waking a goroutine costs more than handling a message, so whoever sends to an idle actor may run it, for that one
// message. And a player's packets may wait in a batch until just before their zone's tick.
package mailbox

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
)

// capacity is how many messages may wait for one actor.
const capacity = 4096

// sheddable is a message that its sender repeats, or can do without, so a full mailbox refuses it. Every protobuf
// message is one. An actor's own few messages, such as its timer's, always go in.
type sheddable interface{ SizeVT() int }

// Dispatcher makes the mailboxes of a node, and runs them on its Scheduler.
type Dispatcher struct {
	scheduler scheduler.Scheduler
	shed      func(queue string)

	mu      sync.Mutex
	batches map[string]*batch
}

// NewDispatcher makes a Dispatcher, which calls shed for each message that a full mailbox refuses.
func NewDispatcher(s scheduler.Scheduler, shed func(queue string)) *Dispatcher {
	return &Dispatcher{scheduler: s, shed: shed, batches: map[string]*batch{}}
}

// Always lets the sender of any message run the actor.
func Always(any) bool { return true }

// Never has the actor take every message apart from its sender.
func Never(any) bool { return false }

// Mailbox takes the place of protoactor's, which has no bound that refuses, and which queues and allocates even for an
// idle actor. A sender never runs another's message, so the goroutine that reads the socket is never caught in a tick.
type Mailbox struct {
	mu         sync.Mutex
	started    bool   // protoactor lets senders find an actor before it is made, so their messages wait
	busy       bool   // a goroutine has the actor, or is on its way to it
	suspended  bool   // the actor has failed, and waits for its supervisor
	stopping   bool   // it has been told to stop
	abandoned  bool   // the watchdog has given it up
	turns      uint32 // odd while the actor is in a message
	inline     func(message any) bool
	invoker    actor.MessageInvoker
	batch      atomic.Pointer[batch]
	describeAt time.Duration // only the actor uses it
	props      *actor.Props

	system, user []any
	dispatcher   *Dispatcher
	queue        string
	drain        func()
	watchdog     *watchdog
}

// New makes the mailbox of one actor. Queue names it in the metrics. Inline says which messages their sender may run.
func (d *Dispatcher) New(queue string, inline func(message any) bool) *Mailbox {
	m := &Mailbox{dispatcher: d, queue: queue, inline: inline}
	m.drain = m.runQueued // made once, since a method value allocates
	return m
}

// Props describes an actor that has this mailbox. It can be spawned once.
func (m *Mailbox) Props(produce actor.Producer, options ...actor.PropsOption) *actor.Props {
	options = append(options, actor.WithMailbox(func() actor.Mailbox { return m }))
	m.props = actor.PropsFromProducer(produce, options...)
	return m.props
}

// Address is a way to send to an actor of the same node, for messages that come with every tick. It saves the three
// pointers between a PID and its mailbox, each of which is a cache miss. Messages to an actor that has stopped are lost.
type Address struct{ mailbox *Mailbox }

// Address returns the mailbox's Address.
func (m *Mailbox) Address() Address { return Address{m} }

// Send is like a send to the actor's PID, and keeps its order with those.
func (a Address) Send(message any) { a.mailbox.post(message, false) }

// RegisterHandlers implements actor.Mailbox.
func (m *Mailbox) RegisterHandlers(invoker actor.MessageInvoker, _ actor.Dispatcher) {
	m.invoker = invoker
}

// Start implements actor.Mailbox.
func (m *Mailbox) Start() {}

// UserMessageCount implements actor.Mailbox.
func (m *Mailbox) UserMessageCount() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.user)
}

// PostUserMessage implements actor.Mailbox.
func (m *Mailbox) PostUserMessage(message any) { m.post(message, false) }

// PostSystemMessage implements actor.Mailbox.
func (m *Mailbox) PostSystemMessage(message any) { m.post(message, true) }

func (m *Mailbox) post(message any, system bool) {
	_, first := message.(*actor.Started)
	_, last := message.(*actor.Stop)
	m.mu.Lock()
	m.started, m.stopping = m.started || first, m.stopping || last
	switch {
	case m.abandoned:
	case m.started && !m.busy && (system || !m.suspended) && m.inline(message):
		m.busy = true
		m.run(message, system)
		m.busy = false
	case first:
		m.system = slices.Insert(m.system, 0, message)
	case system:
		m.system = append(m.system, message)
	case len(m.user) >= capacity && isSheddable(message):
		m.dispatcher.shed(m.queue)
	default:
		m.user = append(m.user, own(message))
	}
	wake := !m.busy && m.hasWork()
	m.busy = m.busy || wake
	m.mu.Unlock()
	if wake {
		m.dispatcher.scheduler.Go(m.drain)
	}
}

func isSheddable(message any) bool {
	_, ok := actor.UnwrapEnvelopeMessage(message).(sheddable)
	return ok
}

func (m *Mailbox) hasWork() bool {
	return m.started && (len(m.system) > 0 || len(m.user) > 0 && !m.suspended)
}

func (m *Mailbox) runQueued() {
	m.mu.Lock()
	for m.hasWork() {
		queue, system := &m.user, len(m.system) > 0
		if system {
			queue = &m.system
		}
		message := (*queue)[0]
		(*queue)[0], *queue = nil, (*queue)[1:]
		m.run(message, system)
	}
	m.busy = false
	m.mu.Unlock()
	m.dispatcher.scheduler.Flush() // the burst that brought these may be over
}

// run is called with the lock held, and lets go of it while the actor works.
func (m *Mailbox) run(message any, system bool) {
	switch message.(type) {
	case *actor.SuspendMailbox:
		m.suspended = true
	case *actor.ResumeMailbox:
		m.suspended = false
	default:
		m.turns++
		m.mu.Unlock()
		m.invoke(message, system)
		m.mu.Lock() // not deferred: an actor that ends its goroutine has not returned either
		m.turns++
	}
}

func (m *Mailbox) invoke(message any, system bool) {
	defer func() {
		if reason := recover(); reason != nil {
			m.invoker.EscalateFailure(reason, message)
		}
	}()
	if !system {
		m.invoker.InvokeUserMessage(message)
		return
	}
	if _, stop := message.(*actor.Stop); stop {
		defer m.close()
	}
	m.invoker.InvokeSystemMessage(message)
}

// close frees what the mailbox has of the Dispatcher's.
func (m *Mailbox) close() {
	m.leaveBatch()
	if m.watchdog != nil {
		m.watchdog.stop()
	}
}
