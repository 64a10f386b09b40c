package registry

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// minBytes is room for a few of the largest modules.
const minBytes = 64 << 20

// Reader returns the registry in JetStream, for a program that uploads nothing.
func Reader(nc *nats.Conn) *Store { return New(journal.Reader(nc).Streams(), scheduler.NewReal(), 0) }

// Open returns the registry in JetStream. Beside the journal's maxStore, its stream may take half as much again.
func Open(nc *nats.Conn, replicas int, maxStore int64) *Store {
	s := Reader(nc)
	s.prepare = func(ctx context.Context) (int64, error) {
		return ensure(ctx, nc, jetstream.StreamConfig{Name: Stream, Subjects: []string{Subjects}, Storage: jetstream.FileStorage, AllowDirect: true,
			Discard: jetstream.DiscardNew, Replicas: replicas, MaxBytes: max(maxStore/2, minBytes),
			Metadata: map[string]string{"tickmesh.format": strconv.Itoa(schema.Format)}})
	}
	return s
}

// ensure makes the stream, or raises its limit, and returns that.
func ensure(ctx context.Context, nc *nats.Conn, want jetstream.StreamConfig) (int64, error) {
	var info jetstream.StreamInfo
	err := journal.CallJetStream(ctx, nc, "STREAM.INFO."+Stream, nil, &info)
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	switch have := info.Config; {
	case refused && refusal.ErrorCode == jetstream.JSErrCodeStreamNotFound:
		err = journal.CallJetStream(ctx, nc, "STREAM.CREATE."+Stream, want, nil)
	case err == nil && have.MaxBytes > 0 && have.MaxBytes < want.MaxBytes:
		have.MaxBytes = want.MaxBytes
		if journal.CallJetStream(ctx, nc, "STREAM.UPDATE."+Stream, have, nil) != nil {
			return info.Config.MaxBytes, nil // an operator may have made it as large as the account allows
		}
	case err == nil:
		return max(have.MaxBytes, want.MaxBytes), nil
	}
	// The name is in use if another node, with other settings, has just made the stream.
	if refusal, refused = errors.AsType[*jetstream.APIError](err); refused && refusal.ErrorCode != journal.CodeUnavailable && refusal.ErrorCode != jetstream.JSErrCodeStreamNameInUse {
		err = streams.Permanent{Err: fmt.Errorf("%w; let the account have one more stream, of %d MiB: %w", ErrNoStream, want.MaxBytes>>20, err)}
	}
	return want.MaxBytes, err
}
