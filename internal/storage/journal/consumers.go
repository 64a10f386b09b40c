package journal

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// A consumer is a reader of EventStream.
type consumer struct {
	floor   uint64 // it has acknowledged all that it wants, up to this stream sequence
	filters []string
}

// consumers returns them all by name, or an error.
func (s *Store) consumers(ctx context.Context) (map[string]consumer, error) {
	infos, err := s.listConsumers(ctx)
	if err != nil {
		return nil, err
	}
	all := map[string]consumer{}
	for name, info := range infos {
		c := consumer{acknowledged(info).Stream, info.Config.FilterSubjects}
		if len(c.filters) == 0 {
			c.filters = []string{info.Config.FilterSubject}
		}
		all[name] = c
	}
	return all, nil
}

// acknowledged is the position up to which a consumer has acknowledged all that it wants.
func acknowledged(info *jetstream.ConsumerInfo) jetstream.SequenceInfo {
	if info.NumAckPending == 0 {
		return info.Delivered
	}
	return info.AckFloor
}

func (s *Store) listConsumers(ctx context.Context) (map[string]*jetstream.ConsumerInfo, error) {
	all := map[string]*jetstream.ConsumerInfo{}
	for offset := 0; ; {
		var page struct {
			Total     int
			Consumers []*jetstream.ConsumerInfo
			Missing   []string
		}
		if err := CallJetStream(ctx, s.js.nc, "CONSUMER.LIST."+schema.EventStream, map[string]int{"offset": offset}, &page); err != nil {
			return nil, fmt.Errorf("the consumers of key events: %w", err)
		}
		for _, info := range page.Consumers {
			all[info.Name] = info
		}
		offset += len(page.Consumers)
		switch {
		case len(all) == page.Total && len(page.Missing) == 0:
			return all, nil
		case offset >= page.Total || len(page.Consumers) == 0 || len(page.Missing) > 0:
			return nil, errors.New("some consumers of key events do not answer")
		}
	}
}

// intersect returns the subject of those of a match's events that a consumer's filter passes, if it passes any.
func intersect(filter, match string) (subject string, passes bool) {
	tokens := strings.Split(schema.Events(match), ".")
	wanted := strings.Split(filter, ".")
	for i, token := range wanted {
		switch {
		case filter == "" || token == ">":
			return strings.Join(tokens, "."), true
		case i >= len(tokens):
			return "", false
		case tokens[i] == "*":
			tokens[i] = token
		case token != "*" && token != tokens[i]:
			return "", false
		}
	}
	return strings.Join(tokens, "."), len(wanted) == len(tokens)
}

// firstUnread finds the first of a match's events, up to a sequence, that some consumer has yet to acknowledge.
// It notes that in the span, and returns 0 if there is none.
func (c *cleaner) firstUnread(ctx context.Context, sp *span, upTo uint64) (uint64, error) {
	readers, err := c.readers()
	if err != nil {
		return 0, err
	}
	sp.reader, sp.unread = "", 0
	for name, reader := range readers {
		for _, filter := range reader.filters {
			subject, passes := intersect(filter, sp.id.Match)
			if !passes || reader.floor >= upTo {
				continue
			}
			m, err := c.readOnce(ctx, streams.Query{Stream: schema.EventStream, Leader: true, Seq: reader.floor + 1, NextFor: subject})
			if err != nil {
				return 0, err
			}
			if m.Seq != 0 && m.Seq <= upTo {
				sp.reader, sp.unread, upTo = name, m.Seq, m.Seq-1
			}
		}
	}
	return sp.unread, nil
}

// stillUnread spares the store a question about each match that waits for a consumer which has not moved.
func (c *cleaner) stillUnread(sp *span) (bool, error) {
	if sp.unread == 0 {
		return false, nil
	}
	readers, err := c.readers()
	reader, exists := readers[sp.reader]
	return exists && reader.floor < sp.unread && c.now.Sub(sp.checkedAt) < checkEvery, err
}
