package dev

import (
	"testing"
	"testing/fstest"
)

func TestOnlyItsSourceRestartsABackend(t *testing.T) {
	files := fstest.MapFS{}
	w := &watcher{files: files, counts: isBackend}
	w.seen = w.fingerprint()
	w.acted = w.seen
	for name, want := range map[string]bool{
		"main.js": true, "lib/db.ts": true, "main.go": true, "package.json": true,
		"results/a.json": false, "scores.sqlite": false, "backend.log": false,
	} {
		files[name] = &fstest.MapFile{}
		if first, second := w.changed(), w.changed(); first || second != want {
			t.Errorf("after %s is written, two looks give %v and %v", name, first, second)
		}
	}
}
