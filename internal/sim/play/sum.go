package play

import (
	"maps"
	"slices"
)

// Sum adds two runs up, without their figures by link. Percentiles do not add up, so each is the higher of the two.
func Sum(a, b Report) Report {
	counts := func(a, b map[string]int) map[string]int {
		all := map[string]int{}
		maps.Copy(all, a)
		for word, n := range b {
			all[word] += n
		}
		return all
	}
	j, k := a.KeyEvents, b.KeyEvents
	return Report{
		Figures: sumFigures(a.Figures, b.Figures),
		Matches: slices.Concat(a.Matches, b.Matches), PerMatch: slices.Concat(a.PerMatch, b.PerMatch),
		DropReasons: counts(a.DropReasons, b.DropReasons), Cheats: counts(a.Cheats, b.Cheats), Failures: counts(a.Failures, b.Failures),
		KeyEvents: KeyEvents{Received: j.Received + k.Received, Repeated: j.Repeated + k.Repeated,
			OutOfOrder: j.OutOfOrder + k.OutOfOrder, Differing: j.Differing + k.Differing},
	}
}

func sumFigures(a, b Figures) Figures {
	higher := func(p, q Percentiles) Percentiles {
		return Percentiles{P50: max(p.P50, q.P50), P95: max(p.P95, q.P95), P99: max(p.P99, q.P99), Max: max(p.Max, q.Max), Count: p.Count + q.Count}
	}
	mean := func(x, y float64) float64 {
		return (x*float64(a.Connected) + y*float64(b.Connected)) / float64(max(a.Connected+b.Connected, 1))
	}
	c, d, l, m := a.Commands, b.Commands, a.Latency, b.Latency
	return Figures{
		Players: a.Players + b.Players, Connected: a.Connected + b.Connected, Elsewhere: a.Elsewhere + b.Elsewhere,
		Commands: Commands{Issued: c.Issued + d.Issued, Executed: c.Executed + d.Executed, Dropped: c.Dropped + d.Dropped,
			Duplicated: c.Duplicated + d.Duplicated, Unaccounted: c.Unaccounted + d.Unaccounted},
		Latency: Latency{Response: higher(l.Response, m.Response), Confirm: higher(l.Confirm, m.Confirm),
			Remote: higher(l.Remote, m.Remote), KeyEvent: higher(l.KeyEvent, m.KeyEvent)},
		Rollbacks:     Rollbacks{Count: a.Rollbacks.Count + b.Rollbacks.Count, MaxDepth: max(a.Rollbacks.MaxDepth, b.Rollbacks.MaxDepth)},
		HashesChecked: a.HashesChecked + b.HashesChecked, Desyncs: a.Desyncs + b.Desyncs, Reconnects: a.Reconnects + b.Reconnects,
		Transfers: a.Transfers + b.Transfers, LongestGap: max(a.LongestGap, b.LongestGap),
		Bytes: Bytes{Up: mean(a.Bytes.Up, b.Bytes.Up), Down: mean(a.Bytes.Down, b.Bytes.Down)},
	}
}
