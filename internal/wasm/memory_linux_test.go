package wasm_test

import (
	"os"
	"regexp"
	"runtime/debug"
	"strconv"
	"testing"

	"github.com/tickmesh/tickmesh/game"
)

// resident returns the process's memory in kB. A page that several instances share counts once.
func resident(t testing.TB) float64 {
	debug.FreeOSMemory()
	text, err := os.ReadFile("/proc/self/smaps_rollup")
	found := regexp.MustCompile(`\nPss: +(\d+)`).FindSubmatch(text)
	if found == nil {
		t.Skip("the system does not report its memory: ", err)
	}
	kB, _ := strconv.ParseFloat(string(found[1]), 64)
	return kB
}

// BenchmarkMemory reports what one state of an 8-player match takes after 40 s of play.
func BenchmarkMemory(b *testing.B) {
	names, games := arenas(b)
	steps := arenaSteps(1000)
	for i, g := range games {
		b.Run(names[i], func(b *testing.B) {
			before, states := resident(b), 0
			for b.Loop() {
				s := start(b, g, endless)
				var saved []byte
				var view []game.Entity
				for _, step := range steps {
					s.Step(&step)
					saved, _ = s.AppendBinary(saved[:0])
					view = s.(game.Viewer).View(view[:0])
				}
				states++
			}
			b.ReportMetric((resident(b)-before)/float64(states), "kB/state")
		})
	}
}
