package cluster

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// letter is an actor's message between nodes. A NATS message is the version byte and then letters, each a row
// of varints and length-prefixed strings: flags, target, type, sender if flagged, headers, and the message.
type letter struct {
	system  bool
	target  string
	sender  *actor.PID
	header  map[string]string
	message any
}

const (
	flagSystem = 1 << iota
	flagSender
)

var errTruncated = errors.New("a batch of actor messages is cut short")

func (l letter) append(b []byte) ([]byte, error) {
	message, ok := l.message.(proto.Message)
	if !ok {
		return nil, fmt.Errorf("%T is not a protobuf message", l.message)
	}
	b = protowire.AppendVarint(b, uint64(count(l.system)*flagSystem|count(l.sender != nil)*flagSender))
	b = protowire.AppendString(b, l.target)
	b = protowire.AppendString(b, string(proto.MessageName(message)))
	if l.sender != nil {
		b = protowire.AppendString(b, l.sender.Address)
		b = protowire.AppendString(b, l.sender.Id)
		b = protowire.AppendVarint(b, uint64(l.sender.RequestId))
	}
	b = protowire.AppendVarint(b, uint64(len(l.header)))
	for key, value := range l.header {
		b = protowire.AppendString(protowire.AppendString(b, key), value)
	}
	if fast, ok := message.(sized); ok {
		size := fast.SizeVT()
		b = slices.Grow(protowire.AppendVarint(b, uint64(size)), size)
		_, err := fast.MarshalToSizedBufferVT(b[len(b) : len(b)+size])
		return b[:len(b)+size], err
	}
	return proto.MarshalOptions{}.MarshalAppend(protowire.AppendVarint(b, uint64(proto.Size(message))), message)
}

// sized is a message with vtprotobuf's methods.
type sized interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
}

// maxMemo is more names than a full node hears from.
const maxMemo = 1 << 14

// A memo keeps what was made of names that come again and again. When it is full it starts afresh.
type memo[T any] map[string]T

func (m *memo[T]) keep(name string, made T) T {
	if *m == nil || len(*m) == maxMemo {
		*m = memo[T]{}
	}
	(*m)[name] = made
	return made
}

// names spares a letter every allocation but that of its message.
type names struct {
	targets memo[string]
	senders memo[*actor.PID] // by their bytes in a letter
	types   memo[protoreflect.MessageType]
}

// letters reads a batch. A message of an unknown type is an error of its own, and the rest still arrive.
func (n *names) letters(batch []byte) iter.Seq2[letter, error] {
	return func(yield func(letter, error) bool) {
		if len(batch) == 0 || batch[0] != version {
			yield(letter{}, errVersion)
			return
		}
		for r := (reader{names: n, rest: batch[1:]}); len(r.rest) > 0; {
			if !yield(r.letter()) {
				return
			}
		}
	}
}

type reader struct {
	*names
	rest []byte
	bad  bool
}

func (r *reader) letter() (letter, error) {
	flags := r.varint()
	l := letter{system: flags&flagSystem != 0, target: r.target()}
	name := r.bytes()
	if flags&flagSender != 0 {
		l.sender = r.sender()
	}
	for n := r.varint(); n > 0 && !r.bad; n-- {
		if l.header == nil {
			l.header = map[string]string{}
		}
		key := string(r.bytes())
		l.header[key] = string(r.bytes())
	}
	data := r.bytes()
	if r.bad {
		return letter{}, errTruncated
	}
	kind, known := r.types[string(name)]
	if !known {
		var err error
		if kind, err = protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName(name)); err != nil {
			return letter{}, fmt.Errorf("type %q: %w", name, err)
		}
		r.types.keep(string(name), kind)
	}
	message := kind.New().Interface()
	l.message = message
	if fast, ok := message.(interface{ UnmarshalVT([]byte) error }); ok {
		return l, fast.UnmarshalVT(data)
	}
	return l, proto.Unmarshal(data, message)
}

func (r *reader) target() string {
	id := r.bytes()
	target, known := r.targets[string(id)]
	if !known {
		target = string(id)
		r.targets.keep(target, target)
	}
	return target
}

func (r *reader) sender() *actor.PID {
	from := r.rest
	address, id, request := r.bytes(), r.bytes(), r.varint()
	whole := from[:len(from)-len(r.rest)]
	pid, known := r.senders[string(whole)]
	if !known {
		pid = &actor.PID{Address: string(address), Id: string(id), RequestId: uint32(request)}
		if request == 0 && !r.bad { // a request's PID does not come again
			r.senders.keep(string(whole), pid)
		}
	}
	return pid
}

func (r *reader) varint() uint64 {
	v, n := protowire.ConsumeVarint(r.rest)
	r.skip(n)
	return v
}

func (r *reader) bytes() []byte {
	v, n := protowire.ConsumeBytes(r.rest)
	r.skip(n)
	return v
}

func (r *reader) skip(n int) {
	if n < 0 {
		r.rest, r.bad = nil, true
		return
	}
	r.rest = r.rest[n:]
}
