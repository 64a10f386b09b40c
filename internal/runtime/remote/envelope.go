package remote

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

	"github.com/tickmesh/tickmesh/internal/protocol"
)

// An envelope is an actor's message between nodes. A NATS message is the version byte and then envelopes,
// each a row of varints and length-prefixed strings: flags, target, type, sender if flagged, headers, and the message.
type envelope struct {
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

// version is the first byte of a batch.
const version = 1

var (
	errVersion   = errors.New("a node speaks another version of the cluster protocol")
	errTruncated = errors.New("a batch of actor messages is cut short")
)

func (e envelope) append(b []byte) ([]byte, error) {
	message, ok := e.message.(proto.Message)
	if !ok {
		return nil, fmt.Errorf("%T is not a protobuf message", e.message)
	}
	var flags uint64
	if e.system {
		flags |= flagSystem
	}
	if e.sender != nil {
		flags |= flagSender
	}
	b = protowire.AppendVarint(b, flags)
	b = protowire.AppendString(b, e.target)
	b = protowire.AppendString(b, string(proto.MessageName(message)))
	if e.sender != nil {
		b = protowire.AppendString(b, e.sender.Address)
		b = protowire.AppendString(b, e.sender.Id)
		b = protowire.AppendVarint(b, uint64(e.sender.RequestId))
	}
	b = protowire.AppendVarint(b, uint64(len(e.header)))
	for key, value := range e.header {
		b = protowire.AppendString(protowire.AppendString(b, key), value)
	}
	if fast, ok := message.(protocol.Message); ok {
		size := fast.SizeVT()
		b = slices.Grow(protowire.AppendVarint(b, uint64(size)), size)
		_, err := fast.MarshalToSizedBufferVT(b[len(b) : len(b)+size])
		return b[:len(b)+size], err
	}
	return proto.MarshalOptions{}.MarshalAppend(protowire.AppendVarint(b, uint64(proto.Size(message))), message)
}

// maxCached is more names than a full node hears from.
const maxCached = 1 << 14

// A cache keeps what was made of names that come again and again. When it is full it starts afresh.
type cache[T any] map[string]T

func (m *cache[T]) put(name string, made T) T {
	if *m == nil || len(*m) == maxCached {
		*m = cache[T]{}
	}
	(*m)[name] = made
	return made
}

// A decoder spares an envelope every allocation but that of its message.
type decoder struct {
	targets cache[string]
	senders cache[*actor.PID] // by their bytes in an envelope
	types   cache[protoreflect.MessageType]
}

// envelopes reads a batch. A message of an unknown type is an error of its own, and the rest still arrive.
func (d *decoder) envelopes(batch []byte) iter.Seq2[envelope, error] {
	return func(yield func(envelope, error) bool) {
		if len(batch) == 0 || batch[0] != version {
			yield(envelope{}, errVersion)
			return
		}
		for r := (reader{decoder: d, rest: batch[1:]}); len(r.rest) > 0; {
			if !yield(r.envelope()) {
				return
			}
		}
	}
}

type reader struct {
	decoder *decoder
	rest    []byte
	bad     bool
}

func (r *reader) envelope() (envelope, error) {
	flags := r.varint()
	e := envelope{system: flags&flagSystem != 0, target: r.target()}
	name := r.bytes()
	if flags&flagSender != 0 {
		e.sender = r.sender()
	}
	for n := r.varint(); n > 0 && !r.bad; n-- {
		if e.header == nil {
			e.header = map[string]string{}
		}
		key := string(r.bytes())
		e.header[key] = string(r.bytes())
	}
	data := r.bytes()
	if r.bad {
		return envelope{}, errTruncated
	}
	kind, known := r.decoder.types[string(name)]
	if !known {
		var err error
		kind, err = protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName(name))
		if err != nil {
			return envelope{}, fmt.Errorf("type %q: %w", name, err)
		}
		r.decoder.types.put(string(name), kind)
	}
	message := kind.New().Interface()
	e.message = message
	if fast, ok := message.(interface{ UnmarshalVT([]byte) error }); ok {
		return e, fast.UnmarshalVT(data)
	}
	return e, proto.Unmarshal(data, message)
}

func (r *reader) target() string {
	id := r.bytes()
	target, known := r.decoder.targets[string(id)]
	if !known {
		target = string(id)
		r.decoder.targets.put(target, target)
	}
	return target
}

func (r *reader) sender() *actor.PID {
	from := r.rest
	address, id, request := r.bytes(), r.bytes(), r.varint()
	whole := from[:len(from)-len(r.rest)]
	pid, known := r.decoder.senders[string(whole)]
	if !known {
		pid = &actor.PID{Address: string(address), Id: string(id), RequestId: uint32(request)}
		if request == 0 && !r.bad { // a request's PID does not come again
			r.decoder.senders.put(string(whole), pid)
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
