package journal

import (
	"crypto/sha256"
	"testing"
	"time"
)

func TestAModuleIsNeededUntilItsLastJournalGoes(t *testing.T) {
	t.Parallel()
	y := newYard(t, 64<<20)
	used, other, id := sha256.Sum256([]byte("used")), sha256.Sum256([]byte("other")), mainOf("m")
	needs := func(want bool) {
		t.Helper()
		if must(y.NeedsModule(y.ctx, used[:])) != want || must(y.NeedsModule(y.ctx, other[:])) {
			t.Fatal("the module should be needed:", want)
		}
	}
	needs(false)
	is(t, y.NoteModule(y.ctx, id, used[:]), nil)
	w := y.play(id, 2)
	y.clean(1000 * time.Hour)
	needs(true)
	y.end(w)
	y.clean(59 * time.Minute)
	needs(true)
	y.clean(1000 * time.Hour)
	needs(false)

	is(t, y.NoteModule(y.ctx, mainOf("never-made"), used[:]), nil)
	y.clean(2000 * time.Hour)
	needs(false)
}
