package matcher

// maxSteps bounds one search for a packing. The problem is NP-hard, but only large teams of large parties come near it.
const maxSteps = 4096

type verdict uint8

const (
	unknown verdict = iota // the search was given up
	possible
	impossible
)

// A packer fills every team exactly with whole parties. It knows only how many there are of each size. Large parties go
// first, since small ones fit anywhere.
type packer struct {
	teams, teamSize int
	sizes           []int // by class, largest first

	verdicts map[uint64]verdict // by key, with the class that must be in the match
	deadEnds map[uint64]bool    // by key, with the number of teams that are still empty
	steps    int
	placed   []int // the classes of the packing so far, team after team
}

func newPacker(rules Rules, sizes []int) packer {
	return packer{teams: rules.Teams, teamSize: rules.TeamSize, sizes: sizes, verdicts: map[uint64]verdict{}, deadEnds: map[uint64]bool{}}
}

func key(first int, counts []int) uint64 {
	hash := uint64(first) + 1
	for _, n := range counts {
		hash = (hash^hash>>29)*0x9e3779b97f4a7c15 + uint64(n)
	}
	return hash
}

// fits reports whether one party of a class, and some of those counted, make a match.
func (p *packer) fits(own int, counts []int) verdict {
	players := p.sizes[own]
	for class, n := range counts {
		players += n * p.sizes[class]
	}
	if players < p.teams*p.teamSize {
		return impossible
	}
	k := key(own, counts)
	v, known := p.verdicts[k]
	if !known {
		v = p.search(own, counts)
		p.verdicts[k] = v
	}
	return v
}

// pack returns the classes in each team of a match that fits. The first is own.
func (p *packer) pack(own int, counts []int) (teams Teams) {
	p.search(own, counts) // it takes no more steps than it did for fits
	room := 0
	for _, class := range p.placed {
		if room == 0 {
			teams, room = append(teams, nil), p.teamSize
		}
		teams[len(teams)-1], room = append(teams[len(teams)-1], class), room-p.sizes[class]
	}
	return teams
}

func (p *packer) search(own int, counts []int) verdict {
	p.steps, p.placed = 0, append(p.placed[:0], own)
	return p.fill(counts, p.teams-1, p.teamSize-p.sizes[own], 0)
}

// fill completes a team with the classes from one on, and then fills the empty teams. It leaves counts as they were.
func (p *packer) fill(counts []int, empty, room, from int) verdict {
	if room == 0 {
		return p.fillEmpty(counts, empty)
	}
	available := 0
	for class := from; class < len(counts); class++ {
		available += counts[class] * p.sizes[class]
	}
	for class := from; class < len(counts) && available >= room; class++ {
		available -= counts[class] * p.sizes[class]
		if counts[class] == 0 || p.sizes[class] > room {
			continue
		}
		p.steps++
		if p.steps > maxSteps {
			return unknown
		}
		counts[class]--
		p.placed = append(p.placed, class)
		v := p.fill(counts, empty, room-p.sizes[class], class)
		counts[class]++
		if v != impossible {
			return v
		}
		p.placed = p.placed[:len(p.placed)-1]
	}
	return impossible
}

func (p *packer) fillEmpty(counts []int, empty int) verdict {
	if empty == 0 {
		return possible
	}
	k := key(empty, counts)
	if p.deadEnds[k] {
		return impossible
	}
	v := p.fill(counts, empty-1, p.teamSize, 0)
	if v == impossible {
		p.deadEnds[k] = true
	}
	return v
}
