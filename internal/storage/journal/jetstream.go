package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// The API is called directly: the client library's stream handles cost a request to the stream's leader,
// which a takeover must not wait for, and it has no batched direct get.

// CodeUnavailable is JetStream's answer while its metadata has no leader.
const CodeUnavailable jetstream.ErrorCode = 10008

const (
	codeNoResources     jetstream.ErrorCode = 10002
	codeStreamLimit     jetstream.ErrorCode = 10027
	codeStreamBytes     jetstream.ErrorCode = 10122
	codeNoTier          jetstream.ErrorCode = 10120
	codeNoStorage       jetstream.ErrorCode = 10047
	codeInvalidStream   jetstream.ErrorCode = 10052
	codeSubjectsOverlap jetstream.ErrorCode = 10065
	codeNotClustered    jetstream.ErrorCode = 10074
)

const (
	maxTimeout   = streams.MaxTimeout
	batchRecords = 512
	batchBytes   = 2 << 20
	// headroom is left in a NATS message for the headers that the server adds when it is read back.
	headroom = 1024
)

// outboxPrefix is where key events are sent. The stream stores them, and sends them on, under schema.EventPrefix.
const outboxPrefix = "tickmesh.outbox."

// jetStream is the streams.Log of a real node.
type jetStream struct {
	nc    *nats.Conn
	reads chan struct{} // a semaphore
	full  sync.Map      // of the journal streams that have refused a write at their MaxBytes
	pause pause
}

// Code returns that of JetStream's refusal, or 0 for any other error.
func Code(err error) jetstream.ErrorCode {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.ErrorCode
	}
	return 0
}

func final(err error) error { return streams.Permanent{Err: err} }

func request(ctx context.Context, nc *nats.Conn, m *nats.Msg) (*nats.Msg, error) {
	// The reconnect buffer would fill with retries, and deliver them long after they were given up.
	if nc.IsReconnecting() {
		return nil, errors.New("not connected to NATS")
	}
	reply, err := nc.RequestMsgWithContext(ctx, m)
	return reply, translate(err)
}

// translate puts an error of NATS in the terms of streams.Log.
func translate(err error) error {
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return streams.ErrNoLeader
	case errors.Is(err, context.DeadlineExceeded):
		return streams.ErrTimeout
	case errors.Is(err, nats.ErrConnectionClosed):
		return final(err)
	}
	return err
}

// CallJetStream makes one request of JetStream's API. The body and the response may be nil.
func CallJetStream(ctx context.Context, nc *nats.Conn, name string, body, response any) error {
	m := &nats.Msg{Subject: "$JS.API." + name}
	if body != nil {
		var err error
		if m.Data, err = json.Marshal(body); err != nil {
			return err
		}
	}
	reply, err := request(ctx, nc, m)
	if err != nil {
		return err
	}
	var failure struct{ Error *jetstream.APIError }
	if err := json.Unmarshal(reply.Data, &failure); err != nil {
		return err
	}
	if failure.Error != nil {
		return failure.Error
	}
	if response == nil {
		return nil
	}
	return json.Unmarshal(reply.Data, response)
}

func (js *jetStream) Append(ctx context.Context, w streams.Write) (uint64, error) {
	if limit := int(js.nc.MaxPayload()) - headroom; len(w.Data) > limit && limit > 0 {
		return 0, final(fmt.Errorf("%d bytes are %w (%d)", len(w.Data), streams.ErrTooLarge, limit))
	}
	m := &nats.Msg{Subject: w.Subject, Data: w.Data, Header: nats.Header{}}
	maps.Copy(m.Header, w.Header)
	if rest, isEvent := strings.CutPrefix(w.Subject, schema.EventPrefix); isEvent {
		m.Subject = outboxPrefix + rest
	}
	if err := js.pause.awaitRelease(ctx, w.Stream); err != nil {
		return 0, err
	}
	if w.LastOf != "" {
		m.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(w.LastSeq, 10))
	}
	if w.LastOf != "" && w.LastOf != w.Subject {
		m.Header.Set(jetstream.ExpectedLastSubjSeqSubjHeader, w.LastOf)
	}
	if w.NoAck {
		return 0, js.nc.PublishMsg(m)
	}
	reply, err := request(ctx, js.nc, m)
	if err != nil {
		return 0, err
	}
	var ack struct {
		Seq   uint64
		Error *jetstream.APIError
	}
	if err := json.Unmarshal(reply.Data, &ack); err != nil {
		return 0, err
	}
	switch {
	case ack.Error == nil:
		return ack.Seq, nil
	case ack.Error.ErrorCode == jetstream.JSErrCodeStreamMessageExceedsMaximum, strings.Contains(ack.Error.Description, "too large"):
		return 0, final(fmt.Errorf("%d bytes are %w: %w", len(w.Data), streams.ErrTooLarge, ack.Error))
	case ack.Error.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence: // unlike 10164, which only means that another write is in flight
		return 0, streams.ErrConflict
	case w.Stream != schema.EventStream && strings.Contains(ack.Error.Description, "maximum bytes"): // key events can wait in the journal
		js.full.Store(w.Stream, true)
	}
	return 0, ack.Error
}

// Purge leaves a stream alone while a backup copies it. A later purge makes up for that, as for one that a crash prevents.
func (js *jetStream) Purge(ctx context.Context, p streams.Purge) error {
	if js.pause.keeps(time.Now(), p.Stream) {
		return nil
	}
	return js.purge(ctx, p)
}

func (js *jetStream) purge(ctx context.Context, p streams.Purge) error {
	return CallJetStream(ctx, js.nc, "STREAM.PURGE."+p.Stream, jetstream.StreamPurgeRequest{Subject: p.Filter, Sequence: p.Before}, nil)
}
