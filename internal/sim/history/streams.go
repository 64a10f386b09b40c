package history

import "time"

// planRaises adds journal streams before the first match is made, and amid the faults. Only some nodes hear of each raise
// at once, so they disagree about where a new journal belongs.
func (h *history) planRaises() {
	raise := func() { h.AddStreams(pick(h, 1, 3, 6), pick(h, h.Nodes...), pick(h, h.Nodes...)) }
	if h.Chance(0.8) {
		raise()
		h.Run(pick(h, 50*ms, time.Second))
	}
	for range h.Rand().IntN(3) {
		h.After(h.Between(0, h.length), raise)
	}
}
