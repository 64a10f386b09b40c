package actors

import (
	"slices"
	"sync"

	"github.com/asynkron/protoactor-go/actor"
)

// maxMailbox is how many messages may wait for one actor.
const maxMailbox = 4096

// traffic is a message that its sender repeats, or can do without, so a full mailbox refuses it. An
// actor's own few messages, such as its timer's, always go in.
type traffic interface{ SizeVT() int }

// bounded gives an actor a mailbox that runs it on a goroutine.
func (e *Env) bounded(queue string) actor.PropsOption {
	return actor.WithMailbox(func() actor.Mailbox { return &mailbox{env: e, queue: queue} })
}

// Spawn starts an actor that serves the whole node, under a name that other nodes know.
func (e *Env) Spawn(name string, receive actor.ReceiveFunc) error {
	_, err := e.System.Root.SpawnNamed(actor.PropsFromFunc(receive, e.bounded("match")), name)
	return err
}

// inline gives an actor a mailbox in which a sender who finds it idle runs it, for that message,
// unless the mailbox defers such messages.
func (e *Env) inline(queue string, m *mailbox) actor.PropsOption {
	m.env, m.queue, m.inline = e, queue, true
	return actor.WithMailbox(func() actor.Mailbox { return m })
}

// A mailbox takes the place of protoactor's, which has no bound that refuses, and which queues and
// allocates even for an idle actor. A sender never runs another's message, so the goroutine that
// reads the socket can never be caught in a game's step.
type mailbox struct {
	mu           sync.Mutex
	started      bool // protoactor lets senders find an actor before it is made, so their messages wait
	busy         bool
	suspended    bool
	inline       bool
	defers       func(message any) bool // if set, the messages that their senders must not run
	open         bool                   // to enter: the actor has started, and is not stopping
	invoker      actor.MessageInvoker
	system, user []any
	env          *Env
	queue        string
}

func (m *mailbox) RegisterHandlers(invoker actor.MessageInvoker, _ actor.Dispatcher) {
	m.invoker = invoker
}

func (m *mailbox) Start() {}

func (m *mailbox) UserMessageCount() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.user)
}

func (m *mailbox) PostUserMessage(message any)   { m.post(message, false) }
func (m *mailbox) PostSystemMessage(message any) { m.post(message, true) }

func (m *mailbox) post(message any, system bool) {
	_, first := message.(*actor.Started)
	m.mu.Lock()
	m.started = m.started || first
	switch {
	case m.inline && m.started && !m.busy && (system || !m.suspended) && (m.defers == nil || !m.defers(message)):
		m.busy = true
		m.mu.Unlock()
		m.invoke(message, system)
		m.mu.Lock()
		m.busy = false
	case first:
		m.system = slices.Insert(m.system, 0, message)
	case system:
		m.system = append(m.system, message)
	case len(m.user) >= maxMailbox && isTraffic(message):
		m.env.Telemetry.Shed.Inc(m.queue)
	default:
		m.user = append(m.user, message)
	}
	m.resume()
}

// resume has what is waiting run, and unlocks.
func (m *mailbox) resume() {
	if !m.busy && m.waiting() {
		m.busy = true
		go m.drain()
	}
	m.mu.Unlock()
}

// enter is the way in for packets and frames. If the actor is idle, the caller has it to itself, as if
// for a message, and must defer leave. If not, the caller sends the message as usual. That saves the
// five pointers between a PID and its actor, each of which is a cache miss.
func (m *mailbox) enter() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	idle := m.open && !m.busy && !m.suspended
	m.busy = m.busy || idle
	return idle
}

func (m *mailbox) leave() {
	if reason := recover(); reason != nil {
		m.invoker.EscalateFailure(reason, nil)
	}
	m.mu.Lock()
	m.busy = false
	m.resume()
}

// setOpen is for the actor to call.
func (m *mailbox) setOpen(open bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.open = open
}

func isTraffic(message any) bool {
	_, ok := actor.UnwrapEnvelopeMessage(message).(traffic)
	return ok
}

func (m *mailbox) waiting() bool {
	return m.started && (len(m.system) > 0 || len(m.user) > 0 && !m.suspended)
}

func (m *mailbox) drain() {
	m.mu.Lock()
	for m.waiting() {
		queue, system := &m.user, len(m.system) > 0
		if system {
			queue = &m.system
		}
		message := (*queue)[0]
		(*queue)[0], *queue = nil, (*queue)[1:]
		m.mu.Unlock()
		m.invoke(message, system)
		m.mu.Lock()
	}
	m.busy = false
	m.mu.Unlock()
	m.env.Scheduler.Flush() // the burst that brought these may be over
}

func (m *mailbox) invoke(message any, system bool) {
	defer func() {
		if reason := recover(); reason != nil {
			m.invoker.EscalateFailure(reason, message)
		}
	}()
	if !system {
		m.invoker.InvokeUserMessage(message)
		return
	}
	switch message.(type) {
	case *actor.SuspendMailbox, *actor.ResumeMailbox:
		m.mu.Lock()
		_, m.suspended = message.(*actor.SuspendMailbox)
		m.mu.Unlock()
	default:
		m.invoker.InvokeSystemMessage(message)
	}
}
