package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

type query struct {
	Seq      uint64 `json:"seq,omitempty"`
	LastFor  string `json:"last_by_subj,omitempty"`
	NextFor  string `json:"next_by_subj,omitempty"`
	Batch    int    `json:"batch,omitempty"`
	MaxBytes int    `json:"max_bytes,omitempty"`

	From time.Time `json:"start_time,omitzero"`
}

type stored struct {
	Seq     uint64
	Subject string
	Time    time.Time
	Data    []byte
	Header  nats.Header `json:"-"`
}

func (q query) message(stream string) *nats.Msg {
	data, _ := json.Marshal(q) // numbers and strings cannot fail
	return &nats.Msg{Subject: "$JS.API.DIRECT.GET." + stream, Data: data}
}

// get asks any replica. What it returns is committed, but later records may exist.
func (s *Store) get(ctx context.Context, stream string, q query) (stored, error) {
	return hedge(ctx, s, hedgeReplica, func(ctx context.Context) (stored, error) {
		reply, err := request(ctx, s.nc, q.message(stream))
		if err != nil {
			return stored{}, err
		}
		return direct(reply)
	})
}

// getFromLeader is for when an absence matters.
func (s *Store) getFromLeader(ctx context.Context, stream string, q query) (stored, error) {
	return hedge(ctx, s, hedgeLeader, func(ctx context.Context) (stored, error) {
		var response struct{ Message stored }
		err := CallJetStream(ctx, s.nc, "STREAM.MSG.GET."+stream, q, &response)
		if code(err) == codeNoMessage {
			err = ErrNotFound
		}
		return response.Message, err
	})
}

// subjects has a stream's leader count the messages on each subject that matches a filter.
func (s *Store) subjects(ctx context.Context, stream, filter string) (map[string]uint64, jetstream.StreamState, error) {
	all := map[string]uint64{}
	for offset := 0; ; {
		var page struct {
			Total   int
			State   jetstream.StreamState
			Cluster *jetstream.ClusterInfo
		}
		if err := CallJetStream(ctx, s.nc, "STREAM.INFO."+stream, map[string]any{"subjects_filter": filter, "offset": offset}, &page); err != nil {
			return nil, page.State, err
		}
		if page.Cluster != nil && page.Cluster.Leader == "" {
			return nil, page.State, errors.New("the stream has no leader")
		}
		maps.Copy(all, page.State.Subjects)
		if offset += len(page.State.Subjects); offset >= page.Total || len(page.State.Subjects) == 0 {
			return all, page.State, nil
		}
	}
}

// batch returns the next records of a subject from any replica: none if it has none, and not always all that it has.
func (s *Store) batch(ctx context.Context, stream, subject string, from uint64) ([]stored, error) {
	m := query{Seq: from, NextFor: subject, Batch: batchRecords, MaxBytes: batchBytes}.message(stream)
	m.Reply = s.nc.NewInbox()
	sub, err := s.nc.SubscribeSync(m.Reply)
	if err != nil {
		return nil, err
	}
	defer func() { _ = sub.Unsubscribe() }()
	if err := s.nc.PublishMsg(m); err != nil {
		return nil, err
	}
	var all []stored
	for {
		reply, err := sub.NextMsgWithContext(ctx)
		if err != nil {
			return nil, err
		}
		one, err := direct(reply)
		if errors.Is(err, ErrNotFound) {
			return all, nil
		}
		if err != nil {
			return nil, err
		}
		// A reply lost on the way must not look like a hole in the journal.
		if n := len(all); n > 0 && reply.Header.Get("Nats-Last-Sequence") != strconv.FormatUint(all[n-1].Seq, 10) ||
			n == 0 && reply.Header.Get("Nats-Last-Sequence") != "0" {
			return nil, errors.New("part of a reply was lost")
		}
		all = append(all, one)
	}
}

func direct(reply *nats.Msg) (stored, error) {
	switch status := reply.Header.Get("Status"); status {
	case "":
	case "404", "204": // nothing, or the end of a batch
		return stored{}, ErrNotFound
	default:
		return stored{}, fmt.Errorf("direct get: %s %s", status, reply.Header.Get("Description"))
	}
	seq, err := strconv.ParseUint(reply.Header.Get(jetstream.SequenceHeader), 10, 64)
	return stored{Seq: seq, Subject: reply.Header.Get(jetstream.SubjectHeader), Data: reply.Data, Header: reply.Header}, err
}
