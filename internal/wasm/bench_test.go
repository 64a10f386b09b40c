package wasm_test

import (
	"testing"

	"github.com/tickmesh/tickmesh/game"
)

// BenchmarkArena times each call of an 8-player match, compiled in and as modules.
func BenchmarkArena(b *testing.B) {
	names, games := arenas(b)
	steps := arenaSteps(2000)
	for _, call := range []string{"Step", "Save", "Load", "View", "New"} {
		for i, g := range games {
			b.Run(call+"/"+names[i], func(b *testing.B) {
				s := start(b, g, endless)
				first := save(b, s)
				var step game.Step
				next := 0
				play := func() {
					if next == len(steps) {
						next, _ = 0, s.UnmarshalBinary(first)
					}
					events := step.Events[:0]
					step = steps[next]
					step.Events, next = events, next+1
					s.Step(&step)
				}
				for range 500 {
					play()
				}
				saved := save(b, s)
				var view []game.Entity
				f := map[string]func(){
					"Step": play,
					"Save": func() { saved, _ = s.AppendBinary(saved[:0]) },
					"Load": func() { _ = s.UnmarshalBinary(saved) },
					"View": func() { view = s.(game.Viewer).View(view[:0]) },
					"New":  func() { fresh, _ := g.New(endless); game.Release(fresh) },
				}[call]
				b.ReportAllocs()
				for b.Loop() {
					f()
				}
			})
		}
	}
}
