package node

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/tickmesh/tickmesh/internal/observe/history"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/store"
)

// isolateLosses deals with the damaged files that the store has set aside, before any match is taken over.
func isolateLosses(ctx context.Context, s *store.Store, j *journal.Store, log *slog.Logger) error {
	for _, loss := range s.Lost() {
		zones, err := j.Isolate(ctx, loss)
		if err != nil {
			return fmt.Errorf("finding the matches of a damaged file: %w", err)
		}
		reportLoss(log.With("stream", loss.Stream, "after", loss.After), loss, zones)
	}
	return s.Acknowledge()
}

func reportLoss(log *slog.Logger, loss journal.Loss, zones []schema.ZoneID) {
	if match := loss.Match(); match != "" {
		log = log.With("match", match)
	}
	if loss.Stream == history.Stream {
		log.Warn("a damaged file has cost part of the history that the inspector shows")
		return
	}
	if loss.Stream == schema.EventStream {
		log.Error("a damaged file has cost a key event; its journal still has it, and it is published again if it was its match's last")
		return
	}
	var ending []string
	for _, z := range zones {
		ending = append(ending, z.Match)
	}
	slices.Sort(ending)
	log.Error("a damaged file has cost journal records; the matches that need them end with the reason journal", "ending", slices.Compact(ending))
}
