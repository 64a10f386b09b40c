package journal

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

func TestPagesComeBackInOrderAndADamagedOneCostsNoOtherZone(t *testing.T) {
	t.Parallel()
	y := newYard(t, 64<<20)
	id := mainOf("paged")
	y.play(id, 1)
	read := func(limit int) (pages []string) {
		must(0, y.ReadPages(y.ctx, id, func(page []byte) bool {
			pages = append(pages, string(page))
			return len(pages) < limit
		}))
		return pages
	}
	if pages := read(1); pages != nil {
		t.Errorf("a new zone has the pages %q", pages)
	}
	var want []string
	var damaged uint64
	for i := range batchRecords + 10 {
		want = append(want, fmt.Sprint(i))
		must(0, y.AddPage(y.ctx, id, []byte(want[i])))
		if i == 5 {
			damaged = must(y.js.Publish(y.ctx, id.Subject(schema.Pages), []byte("\x01 what a bad disk leaves"))).Sequence
		}
	}
	if all, some := read(len(want)+1), read(3); !slices.Equal(all, want) || !slices.Equal(some, want[:3]) {
		t.Errorf("%d of %d pages come back, and the first three are %q", len(all), len(want), some)
	}
	if ended := must(y.Isolate(y.ctx, NewLoss(id.Stream(), damaged-1, id.Subject(schema.Pages), nil))); ended != nil {
		t.Errorf("the page's loss has cost the records of %v", ended)
	}
}
