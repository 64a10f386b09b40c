package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/replayfile"
)

const (
	// maxExports leaves most of a node's reads of the journal to takeovers.
	maxExports = 4
	minChunk   = 1 << 10
)

// Replays answers match.replay, from the journal alone.
type Replays struct {
	exporter replayfile.Exporter
	serving  atomic.Int32
}

// Chunk answers match.replay.
func (s *Replays) Chunk(ctx context.Context, _ string, r api.Replay) (api.Chunk, error) {
	limit := cmp.Or(r.Limit, replayfile.MaxChunk)
	if limit < minChunk || limit > replayfile.MaxChunk {
		return api.Chunk{}, api.Errorf(protocol.Invalid, "limit: %d is not from %d to %d", limit, minChunk, replayfile.MaxChunk)
	}
	if err := cmp.Or(protocol.CheckID("id", r.ID), protocol.CheckID("zone", cmp.Or(r.Zone, protocol.MainZone))); err != nil {
		return api.Chunk{}, api.Errorf(protocol.Invalid, "%v", err)
	}
	if !s.awaitTurn(ctx) {
		return api.Chunk{}, api.Errorf(protocol.Busy, "the node is reading %d other replays", maxExports)
	}
	defer s.serving.Add(-1)
	at, err := s.locate(ctx, r)
	if err != nil {
		return api.Chunk{}, replayError(err)
	}
	data, more, err := s.exporter.Chunk(ctx, at, limit)
	if err != nil {
		return api.Chunk{}, replayError(err)
	}
	chunk := api.Chunk{Nonce: fmt.Sprintf("%x", at.Nonce), Data: data}
	if more {
		chunk.Next = at.String()
	}
	return chunk, nil
}

// awaitTurn leaves a request half of its time for reading. Many matches may end at once, and each be fetched.
func (s *Replays) awaitTurn(ctx context.Context) bool {
	clock := s.exporter.Store.Clock()
	for began := clock.Now(); s.serving.Add(1) > maxExports; {
		s.serving.Add(-1)
		if clock.Now()-began > protocol.RequestTimeout/2 || !clock.Sleep(ctx, askAgain/2+time.Duration(clock.Random()%uint64(askAgain))) {
			return false
		}
	}
	return true
}

func (s *Replays) locate(ctx context.Context, r api.Replay) (*replayfile.Cursor, error) {
	nonce, err := api.ParseNonce(r.Nonce)
	if err != nil {
		return nil, err
	}
	if r.After == "" {
		return s.exporter.Begin(ctx, r.ID, nonce, r.Zone)
	}
	at, err := replayfile.ParseCursor(r.ID, r.After)
	if err != nil || nonce != 0 && nonce != at.Nonce {
		return nil, api.Errorf(protocol.Invalid, "after: %v", replayfile.ErrCursor)
	}
	return at, nil
}

func replayError(err error) error {
	if _, missing := errors.AsType[replayfile.Missing](err); missing {
		return api.Errorf(protocol.NotFound, "%v", err)
	} else if errors.Is(err, schema.ErrDamaged) {
		return api.Errorf(protocol.Ended, "the replay is lost, or retention has just removed part of it: %v", err)
	}
	return api.AsError(err)
}
