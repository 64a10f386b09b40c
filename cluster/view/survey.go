package view

import (
	"maps"
	"slices"
	"time"
)

// surveyPage is how many listings one answer has.
const surveyPage = 1024

// A Survey asks every node about its own matches.
type Survey struct {
	Listings []Listing // without Info

	id      uint64
	waiting map[*node]string // for the page after this match
}

type question struct {
	ID    uint64 `json:"id"`
	After string `json:"after,omitempty"`
}

type report struct {
	question
	Listings []Listing `json:"listings,omitempty"`
	More     bool      `json:"more,omitempty"`
}

// StartSurvey asks for all listings.
func (v *View) StartSurvey() *Survey {
	v.seq++
	s := &Survey{id: v.seq, waiting: map[*node]string{}}
	v.surveys[s.id] = s
	for _, n := range v.sorted {
		switch {
		case n.dead:
		case n == v.self || n.legacy != nil:
			for q, more := (question{}), true; more; q.After = s.last() {
				more = s.take(n, n.report(q))
			}
		default:
			s.waiting[n] = ""
		}
	}
	if len(s.waiting) > 0 {
		v.send(Message{Survey: &question{ID: s.id}})
	}
	return s
}

// Surveyed reports whether all the nodes that are heard have answered.
func (v *View) Surveyed(now time.Duration, s *Survey) bool {
	for n := range s.waiting {
		if v.hears(now, n) {
			return false
		}
	}
	return true
}

// EndSurvey stops asking. The Survey no longer changes.
func (v *View) EndSurvey(s *Survey) { delete(v.surveys, s.id) }

func (s *Survey) last() string {
	if len(s.Listings) == 0 {
		return ""
	}
	return s.Listings[len(s.Listings)-1].Match
}

func (s *Survey) take(n *node, r *report) (more bool) {
	for _, l := range r.Listings {
		l.Owner = n.address
		s.Listings = append(s.Listings, l)
	}
	return r.More && len(r.Listings) > 0
}

func (n *node) report(q question) *report {
	r := &report{question: q}
	for _, match := range slices.Sorted(maps.Keys(n.entries)) {
		switch e := n.entries[match]; {
		case e.superseded || match <= q.After:
		case len(r.Listings) == surveyPage:
			r.More = true
			return r
		default:
			r.Listings = append(r.Listings, e.brief())
		}
	}
	return r
}

func (v *View) receiveSurvey(n *node, m Message) {
	if m.Survey != nil {
		v.send(Message{To: n.address, Report: v.self.report(*m.Survey)})
	}
	if m.Report == nil || v.surveys[m.Report.ID] == nil {
		return
	}
	s := v.surveys[m.Report.ID]
	if after, waits := s.waiting[n]; !waits || after != m.Report.After {
		return
	}
	if s.take(n, m.Report) {
		s.waiting[n] = s.last()
		v.askAgain(s, n)
	} else {
		delete(s.waiting, n)
	}
}

func (v *View) askAgain(s *Survey, n *node) {
	v.send(Message{To: n.address, Survey: &question{s.id, s.waiting[n]}})
}

func (v *View) repeatSurveys() {
	for _, id := range slices.Sorted(maps.Keys(v.surveys)) {
		for _, n := range slices.SortedFunc(maps.Keys(v.surveys[id].waiting), ringOrder) {
			v.askAgain(v.surveys[id], n)
		}
	}
}
