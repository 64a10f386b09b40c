package backup

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/registry"
)

// maxSeq is far beyond any real stream, and keeps sums from overflowing.
const maxSeq = 1 << 62

// A Manifest begins a backup.
type Manifest struct {
	Taken     time.Time          `json:"taken"`
	Streams   []*Stream          `json:"streams"`
	Consumers []journal.Position `json:"consumers"` // of the key events
}

// A Stream is a stream's settings and state at the instant of the backup.
type Stream struct {
	Config   jetstream.StreamConfig `json:"config"`
	FirstSeq uint64                 `json:"first_seq"`
	LastSeq  uint64                 `json:"last_seq"`
	LastTime time.Time              `json:"last_time"`
	Bytes    uint64                 `json:"bytes"`
}

func (m *Manifest) check() error {
	var names []string
	for _, s := range m.Streams {
		if s == nil || s.LastSeq > maxSeq || s.Bytes > maxSeq || s.FirstSeq > s.LastSeq+1 || s.FirstSeq == 0 && s.LastSeq != 0 {
			return damaged("a stream's sequence numbers or size are impossible")
		}
		names = append(names, s.Config.Name)
	}
	if len(names) > 0 && names[0] == registry.Stream {
		names = names[1:]
	}
	if count := len(names) - 1; count < schema.Shards || count > schema.MaxShards || !slices.Equal(names, journal.StreamNames(count)) {
		return damaged("its streams are not those of a store")
	}
	for _, s := range m.Streams {
		if err := journal.CheckFormat(s.Config); err != nil {
			return FileError{fmt.Errorf("the backup's stream %s: %w", s.Config.Name, err)}
		}
	}
	seen := map[string]bool{}
	for _, c := range m.Consumers {
		name := c.Config.Name
		if name == "" || strings.ContainsAny(name, "./\\*> \t\r\n") || seen[name] || c.Stream > maxSeq || c.Deliveries > maxSeq {
			return damaged("the consumer %.100q is impossible", name)
		}
		seen[name] = true
	}
	return nil
}

// prefix begins the subjects of a stream's messages.
func (s *Stream) prefix() string {
	if shard, ok := journal.ShardOf(s.Config.Name); ok {
		return schema.Prefix(shard)
	} else if s.Config.Name == schema.EventStream {
		return schema.EventPrefix
	}
	return strings.TrimSuffix(registry.Subjects, ">")
}

func (s *Stream) takes(subject string) bool {
	return strings.HasPrefix(subject, s.prefix()) && server.IsValidSubject(subject)
}

// A Summary says what a backup holds.
type Summary struct {
	Taken     time.Time       `json:"taken"`
	Retention string          `json:"retention"`
	Streams   []StreamSummary `json:"streams"`
	Consumers []string        `json:"consumers"`
}

// A StreamSummary counts a stream's messages, and the bytes of their subjects, headers and data.
type StreamSummary struct {
	Name     string `json:"name"`
	Messages int64  `json:"messages"`
	Bytes    int64  `json:"bytes"`
}

func (s *StreamSummary) add(m message) {
	s.Messages, s.Bytes = s.Messages+1, s.Bytes+int64(len(m.subject)+len(m.header)+len(m.data))
}

// summary has yet to count the messages.
func (m *Manifest) summary() *Summary {
	events := m.Streams[len(m.Streams)-1].Config
	s := &Summary{Taken: m.Taken, Retention: journal.Retention(events.MaxAge, events.Metadata).String(), Consumers: []string{}}
	for _, stream := range m.Streams {
		s.Streams = append(s.Streams, StreamSummary{Name: stream.Config.Name})
	}
	for _, c := range m.Consumers {
		s.Consumers = append(s.Consumers, c.Config.Name)
	}
	return s
}

// Check reads a whole backup.
func Check(ctx context.Context, in io.Reader) (*Summary, error) {
	r, err := newReader(in)
	if err != nil {
		return nil, err
	}
	summary := r.summary()
	for i, s := range r.Streams {
		err := r.messages(s, func(m message) error {
			summary.Streams[i].add(m)
			return ctx.Err()
		})
		if err != nil {
			return nil, err
		}
	}
	return summary, nil
}
