// Package listing is a node's table of its own zones, from which it answers match.list. Each zone writes its row about
// once a second, so a search wakes no zone, and finds one that is stuck.
package listing

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// Table is ready as its zero value, and safe from any goroutine.
type Table struct {
	mu   sync.Mutex
	rows map[string]*Row // by protocol.ZoneKey
}

// Row is one epoch of one zone.
type Row struct {
	key   string
	added time.Duration

	mu      sync.Mutex
	zone    *pb.Description // replaced, and never changed
	at      time.Duration
	meter   meter
	trouble *pb.Trouble

	// In the main zone of many.
	reports map[string]report
	players map[uint32]*pb.ListedPlayer // by visitor
}

type report struct {
	epoch   uint32
	at      time.Duration
	trouble *pb.Trouble
}

// Begin fills a new row in.
func (r *Row) Begin(now time.Duration, zone *pb.Description) {
	r.key, r.added, r.zone, r.at = protocol.KeyOf(zone.Spec), now, zone, now
	if zone.Spec.Zone == protocol.MainZone {
		r.reports, r.players = map[string]report{}, map[uint32]*pb.ListedPlayer{}
	}
}

// Add lists a zone that starts.
func (t *Table) Add(r *Row) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.rows == nil {
		t.rows = map[string]*Row{}
	}
	t.rows[r.key] = r
}

// Remove takes a row out, unless a later epoch has its place.
func (t *Table) Remove(r *Row) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.rows[r.key] == r {
		delete(t.rows, r.key)
	}
}

// Put takes a zone's present condition. For one of many zones it returns what the main zone's table has to Hear.
func (r *Row) Put(now time.Duration, zone *pb.Description, sample Sample) *pb.ZoneReport {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.zone, r.at, r.trouble = zone, now, r.meter.assess(now, zone, sample)
	spec := zone.Spec
	if spec.Zone == "" {
		return nil
	}
	if census := zone.Census.GetMembers(); len(r.players) > len(census) {
		maps.DeleteFunc(r.players, func(visitor uint32, _ *pb.ListedPlayer) bool {
			_, found := slices.BinarySearchFunc(census, visitor, func(m *pb.Member, n uint32) int { return cmp.Compare(m.Visitor, n) })
			return !found
		})
	}
	z := &pb.ZoneReport{Match: spec.Match, Nonce: spec.Nonce, Zone: spec.Zone, Epoch: zone.Epoch, Trouble: r.trouble}
	for _, m := range zone.Roster.GetMembers() {
		z.Players = append(z.Players, &pb.ListedPlayer{Seat: m.Seat, Visitor: m.Visitor, Visit: m.Visit, Connected: slices.Contains(zone.Connected, m.Seat)})
	}
	return z
}

// Hear takes a zone's report, if its match's main zone is here. It keeps the report.
func (t *Table) Hear(now time.Duration, z *pb.ZoneReport) {
	t.mu.Lock()
	r := t.rows[z.Match]
	t.mu.Unlock()
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.reports == nil || r.zone.Spec.Nonce != z.Nonce || z.Epoch < r.reports[z.Zone].epoch {
		return
	}
	r.reports[z.Zone] = report{z.Epoch, now, z.Trouble}
	for _, p := range z.Players {
		before := r.players[p.Visitor]
		if p.Visit < before.GetVisit() {
			continue
		}
		// A player who has just crossed a border is connected, though its new zone has yet to hear from it.
		p.Zone, p.Connected = z.Zone, p.Connected || p.Visit > before.GetVisit() && before.GetConnected()
		r.players[p.Visitor] = p
	}
}

func (t *Table) all() []*Row {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.AppendSeq(make([]*Row, 0, len(t.rows)), maps.Values(t.rows))
}

// Count returns how many zones run here, and how many matches have their main zone here.
func (t *Table) Count() *pb.Listed {
	rows, counts := t.all(), map[[2]string]uint32{}
	listed := &pb.Listed{Zones: uint32(len(rows))}
	for _, r := range rows {
		r.mu.Lock()
		spec := r.zone.Spec
		r.mu.Unlock()
		if !protocol.SecondaryZone(spec) {
			listed.Matches++
			counts[[2]string{spec.Game, spec.GameVersion}]++
		}
	}
	for _, name := range slices.SortedFunc(maps.Keys(counts), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		listed.Versions = append(listed.Versions, &pb.VersionCount{Game: name[0], Version: name[1], Matches: counts[name]})
	}
	return listed
}
