package master

// WorkingSet lists what every tick uses, for a driver that prefetches it. Values whose slices are used
// too go to deep, and the others to shallow.
func (m *Master) WorkingSet(deep, shallow func(pointer any)) {
	deep(m)
	shallow(m.State.Spec)
	shallow(m.status)
	shallow(m.status.Pace)
	deep(m.guesses)
	for i := range m.seats.occupants {
		shallow(m.seats.occupants[i].member)
	}
	for _, a := range m.State.accounts {
		if !a.Left {
			shallow(a)
		}
	}
	if m.ticks.zone != nil {
		m.ticks.zone.WorkingSet(deep)
	}
}
