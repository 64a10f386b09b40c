package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// The API is called directly: the client library's stream handles cost a request to the stream's leader,
// which a takeover must not wait for, and it has no batched direct get.

const (
	codeUnavailable     jetstream.ErrorCode = 10008
	codeNoResources     jetstream.ErrorCode = 10002
	codeConsumerLimit   jetstream.ErrorCode = 10026
	codeStreamLimit     jetstream.ErrorCode = 10027
	codeStreamBytes     jetstream.ErrorCode = 10122
	codeNoTier          jetstream.ErrorCode = 10120
	codeNoMessage       jetstream.ErrorCode = 10037
	codeNoStorage       jetstream.ErrorCode = 10047
	codeInvalidStream   jetstream.ErrorCode = 10052
	codeTooLarge        jetstream.ErrorCode = 10054
	codeSubjectsOverlap jetstream.ErrorCode = 10065
	codeMismatch        jetstream.ErrorCode = 10071 // unlike 10164, which only means that another write is in flight
	codeNotClustered    jetstream.ErrorCode = 10074
)

const (
	writeTimeout = 250 * time.Millisecond
	maxTimeout   = 4 * time.Second
	batchRecords = 512
	batchBytes   = 2 << 20
	// headroom is left in a NATS message for the headers that the server adds when it is read back.
	headroom = 1024
)

var errSilent = errors.New("the store does not answer")

func code(err error) jetstream.ErrorCode {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.ErrorCode
	}
	return 0
}

// finalError ends a retry.
type finalError struct{ error }

func final(err error) error { return finalError{err} }

// retry runs attempt until it succeeds, fails for good, or ctx ends. The first timeout is short, because
// a request to a dead replica is never answered; it grows after each that ran out, for a slow link's sake.
// For as long as an election can take, timeouts and pauses stay short, since a key event waits them out.
func retry(ctx context.Context, timeout time.Duration, trouble func(error), attempt func(context.Context) error) error {
	pause := backoff.ExponentialBackOff{
		InitialInterval: 5 * time.Millisecond, MaxInterval: 100 * time.Millisecond, Multiplier: 2, RandomizationFactor: 0.3,
	}
	for {
		try, cancel := context.WithTimeout(ctx, timeout)
		err := attempt(try)
		if try.Err() != nil {
			timeout = longer(timeout)
		}
		cancel()
		if f, ok := errors.AsType[finalError](err); ok {
			return f.error
		}
		if err == nil || errors.Is(err, nats.ErrConnectionClosed) {
			return err
		}
		if trouble != nil {
			trouble(err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w (the store: %s)", ctx.Err(), err.Error())
		case <-time.After(pause.NextBackOff()):
		}
	}
}

// longer repeats an unanswered write after about 0.25, 0.6, 1 and 1.5 s, and then doubles its timeout.
func longer(timeout time.Duration) time.Duration {
	if timeout < 2*writeTimeout {
		return timeout + timeout/4
	}
	return min(2*timeout, maxTimeout)
}

func request(ctx context.Context, nc *nats.Conn, m *nats.Msg) (*nats.Msg, error) {
	// The reconnect buffer would fill with retries, and deliver them long after they were given up.
	if nc.IsReconnecting() {
		return nil, errors.New("not connected to NATS")
	}
	reply, err := nc.RequestMsgWithContext(ctx, m)
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return nil, errors.New("the stream has no leader")
	case errors.Is(err, context.DeadlineExceeded):
		return nil, errSilent
	}
	return reply, err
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

// publish makes one attempt to store m, and returns its stream sequence.
func (s *Store) publish(ctx context.Context, m *nats.Msg) (uint64, error) {
	if limit := int(s.nc.MaxPayload()) - headroom; len(m.Data) > limit && limit > 0 {
		return 0, final(fmt.Errorf("%d bytes are %w (%d)", len(m.Data), ErrTooLarge, limit))
	}
	reply, err := request(ctx, s.nc, m)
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
	case ack.Error.ErrorCode == codeTooLarge, strings.Contains(ack.Error.Description, "too large"):
		return 0, final(fmt.Errorf("%d bytes are %w: %w", len(m.Data), ErrTooLarge, ack.Error))
	}
	s.noteRefusal(m.Subject, ack.Error)
	return 0, ack.Error
}
