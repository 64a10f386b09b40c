package replay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/replayfile"
)

const (
	// A chunk is asked for so many times, through a busy node or a failover. The pause doubles.
	maxTries   = 6
	firstPause = 100 * time.Millisecond
)

// ErrNotKept is in the error of Fetch and Save if the cluster does not have the replay: there was no such match or
// zone, its retention has passed, or its journal is damaged.
var ErrNotKept = errors.New("the replay is not kept")

// Source names a match in a cluster.
type Source struct {
	ID    string
	Nonce string // of an earlier match with the id; by default the latest
	Zone  string // by default all
}

// Fetch writes a match's replay file, up to its last final tick if it is still running. A backend's credentials are
// enough for the connection.
func Fetch(ctx context.Context, nc *nats.Conn, from Source, w io.Writer) error {
	// Base64 takes a third more, and the cursor some more still.
	limit := min(replayfile.MaxChunk, int(nc.MaxPayload()/2))
	request := api.Replay{ID: from.ID, Nonce: from.Nonce, Zone: from.Zone, Limit: limit}
	for {
		chunk, err := fetchChunk(ctx, api.Client{Conn: nc}, request)
		if code := api.Code(err); code == protocol.NotFound || code == protocol.Ended {
			return fmt.Errorf("%w: %w", ErrNotKept, err)
		}
		if err == nil {
			_, err = w.Write(chunk.Data)
		}
		if err != nil || chunk.Next == "" {
			return err
		}
		request.After = chunk.Next
	}
}

func fetchChunk(ctx context.Context, c api.Client, request api.Replay) (api.Chunk, error) {
	for try := 1; ; try++ {
		chunk, err := c.Replay(ctx, request)
		if !api.Transient(err) || try == maxTries {
			return chunk, err
		}
		select {
		case <-ctx.Done():
			return chunk, ctx.Err()
		case <-time.After(firstPause << (try - 1)):
		}
	}
}

// Save is Fetch into a file, which is written whole or not at all. Only its owner can read it.
func Save(ctx context.Context, nc *nats.Conn, from Source, path string) error {
	return replayfile.Save(path, func(w io.Writer) error { return Fetch(ctx, nc, from, w) })
}
