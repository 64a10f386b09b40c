package cluster

import (
	"errors"
	"fmt"
	"iter"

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
	if fast, ok := message.(interface{ MarshalVT() ([]byte, error) }); ok {
		data, err := fast.MarshalVT()
		return protowire.AppendBytes(b, data), err
	}
	return proto.MarshalOptions{}.MarshalAppend(protowire.AppendVarint(b, uint64(proto.Size(message))), message)
}

// letters reads a batch. A message of an unknown type is an error of its own, and the rest still arrive.
func letters(batch []byte) iter.Seq2[letter, error] {
	return func(yield func(letter, error) bool) {
		if len(batch) == 0 || batch[0] != version {
			yield(letter{}, errVersion)
			return
		}
		for r := (reader{rest: batch[1:]}); len(r.rest) > 0; {
			if !yield(r.letter()) {
				return
			}
		}
	}
}

type reader struct {
	rest []byte
	bad  bool
}

func (r *reader) letter() (letter, error) {
	flags := r.varint()
	l := letter{system: flags&flagSystem != 0, target: string(r.bytes())}
	name := protoreflect.FullName(r.bytes())
	if flags&flagSender != 0 {
		l.sender = &actor.PID{Address: string(r.bytes()), Id: string(r.bytes()), RequestId: uint32(r.varint())}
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
	kind, err := protoregistry.GlobalTypes.FindMessageByName(name)
	if err != nil {
		return letter{}, fmt.Errorf("type %q: %w", name, err)
	}
	message := kind.New().Interface()
	l.message = message
	if fast, ok := message.(interface{ UnmarshalVT([]byte) error }); ok {
		return l, fast.UnmarshalVT(data)
	}
	return l, proto.Unmarshal(data, message)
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
