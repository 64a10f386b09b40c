package master

import (
	"slices"
	"testing"
)

func TestTheWaysThroughAnEpoch(t *testing.T) {
	for name, way := range map[string]struct {
		triggers []trigger
		stages   []stage
	}{
		"a handover":                {[]trigger{onStart, onStop, onHandOver, onHandOverStored}, []stage{running, stopped, handingOver, released}},
		"the game is over":          {[]trigger{onStart, onEnd, onZonesEnded, onEndStored}, []stage{running, windingUp, ending, ended}},
		"the main zone of many":     {[]trigger{onStop, onEnd, onWindUpStored, onZonesEnded, onEndStored}, []stage{stopped, windingUp, notifyingZones, ending, ended}},
		"zones that end quickly":    {[]trigger{onEnd, onZonesEnded, onWindUpStored, onEndStored}, []stage{windingUp, ending, ending, ended}},
		"no handover after the end": {[]trigger{onEnd, onStop, onHandOver, onStart}, []stage{windingUp, windingUp, windingUp, windingUp}},
		"a fault during a handover": {[]trigger{onStop, onHandOver, onEnd, onZonesEnded, onHandOverStored}, []stage{stopped, handingOver, windingUp, ending, released}},
	} {
		s, got := waiting, []stage(nil)
		for _, trigger := range way.triggers {
			s.fire(trigger)
			got = append(got, s)
		}
		if !slices.Equal(got, way.stages) {
			t.Errorf("%s goes through %v, not %v", name, got, way.stages)
		}
	}
}

// reachable returns the stages that can follow one, by any number of transitions.
func reachable(from stage) map[stage]bool {
	seen := map[stage]bool{}
	for queue := []stage{from}; len(queue) > 0; queue = queue[1:] {
		for _, next := range transitions[queue[0]] {
			if !seen[next] {
				seen[next], queue = true, append(queue, next)
			}
		}
	}
	return seen
}

func TestEveryStageLeadsOnwardToAReleaseOrTheEnd(t *testing.T) {
	for s := waiting; s <= ended; s++ {
		after, last := reachable(s), s == released || s == ended
		if s != waiting && !reachable(waiting)[s] {
			t.Errorf("stage %d cannot be reached", s)
		}
		if after[s] || last != (len(after) == 0) || !last && !after[ended] {
			t.Errorf("stage %d can be followed by %v", s, after)
		}
		for next := range after {
			if s.halted() && !next.halted() || s.leaving() && !next.leaving() {
				t.Errorf("stage %d can go back to %d", s, next)
			}
		}
	}
}

func TestOnlyTheJournalReleasesOrEndsAZone(t *testing.T) {
	needs := map[stage]trigger{released: onHandOverStored, notifyingZones: onWindUpStored, ended: onEndStored}
	for from, row := range transitions {
		for trigger, to := range row {
			if want, ok := needs[to]; ok && trigger != want {
				t.Errorf("trigger %d takes stage %d to %d", trigger, from, to)
			}
		}
	}
}
