//go:build (faults || soak) && linux

package faults

import (
	"bytes"
	"maps"
	"slices"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// In a match of many zones each numbers its own key events for its players, and the main zone numbers
// them all for backends.

func same(a, b *pb.Event) bool {
	return a.Tick == b.Tick && a.Kind == b.Kind && a.Player == b.Player && bytes.Equal(a.Data, b.Data)
}

// relaysAll demands that the main zone has each other zone's key events once and in order, and in the end all.
func (z *zone) relaysAll(over bool) error {
	for _, declared := range z.past.Spec.GetZones() {
		other := z.named(declared.Name)
		if other == z {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(other.events), func(e *pb.Event) bool { return e.Kind == protocol.EventEnded })
		relayed := slices.DeleteFunc(slices.Clone(z.events), func(e *pb.Event) bool { return e.Zone != declared.Name })
		if !over {
			own = own[:min(len(own), len(relayed))]
		}
		if !slices.EqualFunc(own, relayed, same) {
			return violate(2, "zone %s has the key events %v, and the main zone has them as %v", declared.Name, own, relayed)
		}
	}
	return nil
}

// travelsAgainst demands that each key event that a bot got is final in the zone that it names, that it got each
// zone's once and in order, and that it missed none of a zone's while it stayed there.
func (b told) travelsAgainst(main *zone) error {
	last := map[*zone]uint64{}
	var own *heard // the last that was not passed on from another zone
	var ownZone *zone
	for i, got := range b.events {
		zones := []*zone{main.named(got.Zone)}
		if got.Zone == "" { // a client of 0.1.0 does not say
			zones = append(slices.Collect(maps.Values(main.outlying)), main)
		}
		stayed := got.ZoneSeq == 0 && own != nil && own.before == got.after
		found := slices.IndexFunc(zones, func(z *zone) bool {
			if got.Seq <= last[z] || got.Seq > uint64(len(z.events)) {
				return false
			}
			e := z.events[got.Seq-1]
			return e.Zone == "" && same(e, got.Event) && (!stayed || z == ownZone &&
				!slices.ContainsFunc(z.events[last[z]:got.Seq-1], func(missed *pb.Event) bool { return missed.Zone == "" }))
		})
		if found < 0 {
			return violate(2, "its key event number %d, %v, is the next of no zone; before it came %v", i+1, got.Event, b.events[max(i-1, 0):i])
		}
		if last[zones[found]] = got.Seq; got.ZoneSeq == 0 {
			own, ownZone = &b.events[i], zones[found]
		}
	}
	if n := len(b.events); b.sawEnd && (n == 0 || b.events[n-1].Kind != protocol.EventEnded) {
		return violate(2, "its %d key events do not close with the end", n)
	}
	return nil
}
