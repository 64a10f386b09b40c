package journal

import (
	"context"
	"slices"
	"testing"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// A stalledLog has one stream that answers. The others do not before it has been asked, and then fail.
type stalledLog struct {
	streams.Log
	working string
	asked   func()
	wait    context.Context
}

func (l stalledLog) Subjects(ctx context.Context, stream, filter string) (map[string]uint64, streams.State, error) {
	if stream == l.working {
		defer l.asked()
		return l.Log.Subjects(ctx, stream, filter)
	}
	<-l.wait.Done()
	return nil, streams.State{}, streams.ErrTimeout
}

func TestStreamsThatDoNotAnswerDelayNoOther(t *testing.T) {
	t.Parallel()
	const count = 12
	y := newYard(t, 256<<20)
	is(t, y.SetShape(y.ctx, Shape{Streams: count, Parts: count}), nil)
	id := schema.ZoneID{Match: "m", Zone: "z", Added: count - 1}
	y.play(id, 1)
	for i, list := range []func(*Store, context.Context) ([]schema.ZoneID, error){(*Store).Marked, (*Store).Live} {
		wait, asked := context.WithCancel(y.ctx)
		zones, err := list(New(stalledLog{y.log, id.Stream(), asked, wait}, y.clock), y.ctx)
		if is(t, err, streams.ErrTimeout); !slices.Equal(zones, []schema.ZoneID{id.Home()}) {
			t.Errorf("listing %d finds %v", i, zones)
		}
	}
}
