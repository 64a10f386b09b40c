package queue

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const ms = time.Millisecond

var (
	duels = &pb.Pool{Id: 1, Game: "g", Teams: 2, TeamSize: 1, Spread: 100, Widening: 20, MaxSpread: math.Inf(1)}
	pairs = &pb.Pool{Id: 3, Game: "g", Teams: 2, TeamSize: 2, Spread: 100, MaxSpread: 100, Version: "1"}
	quick = &pb.Pool{Id: 5, Game: "g"}
)

// A rig drives a queue, with a journal that stores each record at once. Plans wait for the test.
type rig struct {
	testing.TB
	*Queue
	now      time.Duration
	records  [][]byte // from the base on
	copyFrom int
	copies   int
	largest  int
	matches  map[string]*pb.Description

	answers   map[Caller]*pb.Answer
	plans     []*Plan
	published []*pb.QueueTicket
	calls     int
}

func newRig(t testing.TB) *rig {
	r := &rig{TB: t, matches: map[string]*pb.Description{}, answers: map[Caller]*pb.Answer{}}
	r.records = [][]byte{NewState(r.wall()).Claim()}
	r.takeOver()
	return r
}

func (r *rig) wall() time.Time                       { return time.Unix(1e9, 0).Add(r.now) }
func (r *rig) Describe(match string) *pb.Description { return r.matches[match] }
func (r *rig) Alive(node string) bool                { return node != "dead" }

func (r *rig) state() *State {
	s, err := ReadState(r.records)
	if err != nil {
		r.Fatal(err)
	}
	return s
}

func (r *rig) takeOver() {
	s := r.state()
	r.records, r.plans = append(r.records, s.Claim()), nil
	r.Queue = New(s, r, r.now, r.wall(), uint64(len(r.records))+uint64(r.now))
	for id := range r.matches {
		r.Changed(id)
	}
}

func (r *rig) store(w *Write) {
	if w.BeginsCopy {
		r.copyFrom = len(r.records)
	}
	r.records, r.largest = append(r.records, w.Data), max(r.largest, len(w.Data))
	if w.EndsCopy {
		r.records, r.copies = r.records[r.copyFrom:], r.copies+1
	}
}

// run lets time pass as the queue's own deadlines say.
func (r *rig) run(d time.Duration) {
	for end := r.now + d; ; {
		if w := r.Advance(r.now, r.wall()); w != nil {
			r.store(w)
			effects := r.Stored()
			for _, reply := range effects.Replies {
				r.answers[reply.To] = reply.Answer
			}
			r.plans = append(r.plans, effects.Plans...)
		}
		for out := r.Outbox(); len(out) > 0; out = r.Outbox() {
			r.published = append(r.published, out...)
			r.Published(r.now, out[len(out)-1].Outcome)
		}
		due, ok := r.Deadline(r.now)
		if !ok || due > end {
			r.now = end
			return
		}
		if due <= r.now {
			r.Fatalf("at %v, the queue is due again at %v", r.now, due)
		}
		r.now = due
	}
}

func (r *rig) send(call *pb.QueueCall) Caller {
	r.calls++
	if answer := r.Call(r.now, r.calls, call); answer != nil {
		r.answers[r.calls] = answer
	}
	return r.calls
}

func (r *rig) ask(call *pb.QueueCall) *pb.Answer {
	from := r.send(call)
	r.run(recordEvery)
	return r.answers[from]
}

func enter(p *pb.Pool, id string, rating float64, players ...string) *pb.QueueCall {
	if players == nil {
		players = []string{id}
	}
	return &pb.QueueCall{Pool: p, Body: &pb.QueueCall_Enter{Enter: &pb.QueueTicket{Id: id, Digest: uint64(rating), Rating: rating, Players: players,
		Data: make([][]byte, len(players)), Timeout: time.Minute.Microseconds(), QuickPlay: p.Teams == 0}}}
}

func get(id string) *pb.QueueCall    { return &pb.QueueCall{Body: &pb.QueueCall_Get{Get: id}} }
func cancel(id string) *pb.QueueCall { return &pb.QueueCall{Body: &pb.QueueCall_Cancel{Cancel: id}} }

// is checks an answer's status, or the reason for its refusal.
func (r *rig) is(a *pb.Answer, want string) *pb.QueueTicket {
	r.Helper()
	if a == nil || a.Refusal.GetReason() != want && (a.Ticket == nil || StatusOf(a.Ticket) != want) {
		r.Fatalf("at %v: got %v, want %s", r.now, a, want)
	}
	return a.Ticket
}

// plan waits for the only plan.
func (r *rig) plan(want string) *Plan {
	r.Helper()
	r.run(widenEvery + roundEvery)
	var got []string
	for _, p := range r.plans {
		for _, t := range p.Tickets {
			got = append(got, t.Id+":"+t.Team)
		}
	}
	if fmt.Sprint(got) != want || len(r.plans) > 1 {
		r.Fatalf("at %v: the plans have %v, want %s", r.now, got, want)
	}
	if len(r.plans) == 0 {
		return nil
	}
	defer func() { r.plans = nil }()
	return r.plans[0]
}

// seat carries a plan out, in a match of four seats. The directory is not told.
func (r *rig) seat(p *Plan) *pb.Description {
	d := &pb.Description{Spec: &pb.Spec{Match: p.Match, Nonce: 7, Game: "g", MaxPlayers: 4, Public: p.Pool.Teams == 0}, Roster: new(pb.Roster)}
	if l := r.listings.byID[p.Match]; l != nil && r.matches[p.Match] != nil {
		d = &pb.Description{Spec: r.matches[p.Match].Spec, Admission: r.matches[p.Match].Admission,
			Roster: &pb.Roster{Members: r.matches[p.Match].Roster.Members, LastTicket: l.lastTicket}}
	}
	var result Result
	for _, t := range p.Tickets {
		for _, player := range t.Players {
			d.Roster.LastTicket++
			m := &pb.Member{Player: player, Team: t.Team, Ticket: d.Roster.LastTicket}
			d.Roster.Members, result.Seats = append(d.Roster.Members, m), append(result.Seats, &pb.Answer{Match: d, Member: m})
		}
	}
	if p.Pool.Teams > 0 {
		result = Result{Match: d}
	}
	r.Seated(r.now, p, result)
	return d
}

func (r *rig) fail(p *Plan, reason, player string) {
	r.Seated(r.now, p, Result{Refusal: &pb.Refusal{Reason: reason, Detail: "why", Player: player}})
}

// list puts a match of four seats in the directory. A player is its name's first letter, and on the team that follows.
func (r *rig) list(id string, change func(*pb.Description), players ...string) {
	d := &pb.Description{Spec: &pb.Spec{Match: id, Nonce: 7, Game: "g", GameVersion: "1", MaxPlayers: 4}, Roster: &pb.Roster{LastTicket: uint32(len(players))}}
	for _, p := range players {
		d.Roster.Members = append(d.Roster.Members, &pb.Member{Player: p[:1], Team: p[1:]})
	}
	change(d)
	r.matches[id] = d
	r.Changed(id)
}

func public(d *pb.Description) { d.Spec.Public = true }

var errFull = protocol.Refuse(protocol.Full, "")
