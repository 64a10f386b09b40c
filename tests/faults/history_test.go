//go:build (faults || soak) && linux

package faults

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// A history is what the store holds. It is read as docs/concepts/storage.md describes it, and not through
// package journal, which is among the things on trial.
type history struct {
	read   map[string]uint64 // the last sequence of each stream
	zones  map[string]*zone
	broken []error

	pointers int
}

// A zone is a final history. A main zone stands for its match.
type zone struct {
	outlying map[string]*zone // of a main zone, by name
	past     *master.State
	records  uint64
	epochs   []epoch
	commands map[string]game.Tick // of the whole match, so that one in two zones shows
	events   []*pb.Event          // in the journal
	stream   []streamed
	spoilt   bool // it cannot be followed any further
}

type epoch struct {
	number uint32
	owner  string
	writer uint64
	last   game.Tick
}

type streamed struct {
	api.Event
	at time.Time
}

// A violation is a broken invariant.
type violation struct {
	invariant int
	text      string
}

func (v violation) Error() string {
	return fmt.Sprintf("invariant %d is broken: %s", v.invariant, v.text)
}

func violate(invariant int, format string, args ...any) error {
	return violation{invariant, fmt.Sprintf(format, args...)}
}

func (h *history) zone(match string) *zone {
	if h.zones[match] == nil {
		h.zones[match] = &zone{past: master.NewState(auditGames{}), commands: map[string]game.Tick{}, outlying: map[string]*zone{}}
	}
	return h.zones[match]
}

// named returns one of a main zone's match's zones.
func (z *zone) named(name string) *zone {
	if name == "" || name == protocol.MainZone {
		return z
	}
	if z.outlying[name] == nil {
		z.outlying[name] = &zone{past: master.NewState(auditGames{}), commands: z.commands}
	}
	return z.outlying[name]
}

// update reads what is new. The events come first, so that each must be in the journal by then.
func (h *history) update(nc *nats.Conn) error {
	if h.read == nil {
		h.read, h.zones = map[string]uint64{}, map[string]*zone{}
	}
	errs := []error{h.follow(nc, schema.EventStream, "tickmesh.event.>", h.event)}
	for shard := range schema.MaxShards {
		err := h.follow(nc, schema.StreamName(shard), "tickmesh.journal.*.zone.>", h.record)
		if shard >= schema.Shards && errors.Is(err, nats.ErrNoResponders) {
			break
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (h *history) follow(nc *nats.Conn, stream, filter string, take func(*nats.Msg) error) error {
	const batch = 500
	for count := batch; count == batch; {
		sub, err := nc.SubscribeSync(nc.NewInbox())
		if err != nil {
			return err
		}
		request := fmt.Appendf(nil, `{"seq":%d,"next_by_subj":%q,"batch":%d}`, h.read[stream]+1, filter, batch)
		err = nc.PublishRequest("$JS.API.DIRECT.GET."+stream, sub.Subject, request)
		for count = 0; err == nil; count++ {
			var m *nats.Msg
			if m, err = sub.NextMsg(tryFor); err != nil || m.Header.Get("Status") != "" {
				break
			}
			if count > 0 && m.Header.Get("Nats-Last-Sequence") != fmt.Sprint(h.read[stream]) || count == 0 && m.Header.Get("Nats-Last-Sequence") != "0" {
				err = errors.New("part of a reply was lost")
			} else if h.read[stream], err = strconv.ParseUint(m.Header.Get("Nats-Sequence"), 10, 64); err == nil {
				if broken := take(m); broken != nil {
					h.broken = append(h.broken, broken)
				}
			}
		}
		if _ = sub.Unsubscribe(); err != nil {
			return fmt.Errorf("reading %s: %w", stream, err)
		}
	}
	return nil
}

func (h *history) event(m *nats.Msg) error {
	var e streamed
	if err := json.Unmarshal(m.Data, &e.Event); err != nil {
		return violate(2, "the stream holds %q", m.Data)
	}
	e.at, _ = time.Parse(time.RFC3339Nano, m.Header.Get("Nats-Time-Stamp"))
	z := h.zone(e.Match)
	if z.stream = append(z.stream, e); e.Seq != uint64(len(z.stream)) {
		return violate(2, "key event %d of %s is number %d in the stream", e.Seq, e.Match, len(z.stream))
	}
	return nil
}

func (h *history) record(m *nats.Msg) error {
	if m.Data[0] == 0x80 {
		h.pointers++
		return nil
	}
	subject := strings.Split(m.Header.Get("Nats-Subject"), ".")
	match, name := subject[4], subject[5]
	z := h.zone(match).named(name)
	if z.spoilt {
		return nil
	}
	if err := z.add(m.Data); err != nil {
		z.spoilt = true
		return fmt.Errorf("%s, zone %s: %w", match, name, err)
	}
	return nil
}

func (z *zone) add(b []byte) error {
	le, end := binary.LittleEndian, 35+int(b[34])
	e, index := epoch{number: le.Uint32(b[6:]), owner: string(b[35:end]), writer: le.Uint64(b[26:])}, le.Uint64(b[10:])
	if int(e.number) == len(z.epochs)+1 {
		z.epochs = append(z.epochs, e)
	}
	if len(z.epochs) == 0 {
		return violate(3, "%s wrote record %d in epoch %d, and no first epoch has begun", e.owner, index, e.number)
	}
	current := &z.epochs[len(z.epochs)-1]
	if index != z.records || e.number != current.number || e.writer != current.writer {
		return violate(3, "%s wrote record %d in epoch %d, where record %d was due, and epoch %d of %s had begun",
			e.owner, index, e.number, z.records, current.number, current.owner)
	}
	z.records++
	r, err := z.past.Apply(b[end:])
	if _, differs := errors.AsType[*master.Mismatch](err); differs {
		return violate(4, "%v", err)
	} else if err != nil {
		return violate(3, "%v", err)
	}
	current.last, z.events = game.Tick(r.Last), append(z.events, r.Events...)
	entries, _ := protocol.ParseEntries(nil, game.Tick(r.Last), r.Entries) // Apply has parsed them
	for _, entry := range entries {
		if entry.Kind != zones.Command {
			continue
		}
		if first, twice := z.commands[string(entry.Data)]; twice {
			return violate(1, "the command %q is in the ticks %d and %d", entry.Data, first, entry.Tick)
		}
		z.commands[string(entry.Data)] = entry.Tick
	}
	return nil
}
