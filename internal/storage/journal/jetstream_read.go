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

	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// directGet is a request that any replica answers.
func directGet(q streams.Query, batch, maxBytes int) *nats.Msg {
	data, _ := json.Marshal(struct { // numbers and strings cannot fail
		streams.Query
		Batch    int `json:"batch,omitempty"`
		MaxBytes int `json:"max_bytes,omitempty"`
	}{q, batch, maxBytes})
	return &nats.Msg{Subject: "$JS.API.DIRECT.GET." + q.Stream, Data: data}
}

func (js *jetStream) Read(ctx context.Context, q streams.Query) (streams.Message, error) {
	if q.Leader {
		return hedge(ctx, js, hedgeLeader, func(ctx context.Context) (streams.Message, error) {
			var response struct{ Message streams.Message }
			err := CallJetStream(ctx, js.nc, "STREAM.MSG.GET."+q.Stream, q, &response)
			switch Code(err) {
			case jetstream.JSErrCodeMessageNotFound:
				return streams.Message{}, nil
			case jetstream.JSErrCodeStreamNotFound:
				err = fmt.Errorf("%w: %w", streams.ErrNoStream, err)
			case CodeUnavailable:
				err = fmt.Errorf("%w: %w", streams.ErrNoLeader, err)
			}
			response.Message.Age = time.Since(response.Message.Time)
			return response.Message, err
		})
	}
	return hedge(ctx, js, hedgeReplica, func(ctx context.Context) (streams.Message, error) {
		reply, err := request(ctx, js.nc, directGet(q, 0, 0))
		if err != nil {
			return streams.Message{}, err
		}
		return direct(reply)
	})
}

func (js *jetStream) Subjects(ctx context.Context, stream, filter string) (map[string]uint64, streams.State, error) {
	all := map[string]uint64{}
	for offset := 0; ; {
		var page struct {
			Total int
			State struct {
				streams.State
				Subjects map[string]uint64
			}
			Cluster *jetstream.ClusterInfo
		}
		if err := CallJetStream(ctx, js.nc, "STREAM.INFO."+stream, map[string]any{"subjects_filter": filter, "offset": offset}, &page); err != nil {
			return nil, page.State.State, err
		}
		if page.Cluster != nil && page.Cluster.Leader == "" {
			return nil, page.State.State, streams.ErrNoLeader
		}
		maps.Copy(all, page.State.Subjects)
		offset += len(page.State.Subjects)
		if offset >= page.Total || len(page.State.Subjects) == 0 {
			return all, page.State.State, nil
		}
	}
}

func (js *jetStream) ReadBatch(ctx context.Context, stream, subject string, from uint64) ([]streams.Message, error) {
	return hedge(ctx, js, hedgeReplica, func(ctx context.Context) ([]streams.Message, error) {
		batch, err := js.batch(ctx, stream, subject, from)
		return batch, translate(err)
	})
}

func (js *jetStream) batch(ctx context.Context, stream, subject string, from uint64) ([]streams.Message, error) {
	m := directGet(streams.Query{Stream: stream, Seq: from, NextFor: subject}, batchRecords, batchBytes)
	m.Reply = js.nc.NewInbox()
	sub, err := js.nc.SubscribeSync(m.Reply)
	if err != nil {
		return nil, err
	}
	defer func() { _ = sub.Unsubscribe() }()
	if err := js.nc.PublishMsg(m); err != nil {
		return nil, err
	}
	var all []streams.Message
	for last := uint64(0); ; {
		reply, err := sub.NextMsgWithContext(ctx)
		if err != nil {
			return nil, err
		}
		one, err := direct(reply)
		if err != nil {
			return nil, err
		}
		if one.Seq == 0 {
			return all, nil
		}
		// A reply lost on the way must not look like a hole in the journal.
		if reply.Header.Get("Nats-Last-Sequence") != strconv.FormatUint(last, 10) {
			return nil, errors.New("part of a reply was lost")
		}
		all, last = append(all, one), one.Seq
	}
}

func direct(reply *nats.Msg) (streams.Message, error) {
	switch status := reply.Header.Get("Status"); status {
	case "":
	case "404", "204": // nothing, or the end of a batch
		return streams.Message{}, nil
	default:
		return streams.Message{}, fmt.Errorf("direct get: %s %s", status, reply.Header.Get("Description"))
	}
	seq, err := strconv.ParseUint(reply.Header.Get(jetstream.SequenceHeader), 10, 64)
	at, _ := time.Parse(time.RFC3339Nano, reply.Header.Get(jetstream.TimeStampHeaer)) // zero if it is missing
	return streams.Message{Seq: seq, Subject: reply.Header.Get(jetstream.SubjectHeader), Time: at, Age: time.Since(at), Data: reply.Data, Header: reply.Header}, err
}
