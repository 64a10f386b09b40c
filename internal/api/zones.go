package api

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// defaultVisitors is max_players in a match of many zones.
const defaultVisitors = 1024

// Zone is one of a match's many. In a request it adds a zone, or changes one of the game's own; what
// it leaves out is as for the match.
type Zone struct {
	Name     string  `json:"name"`
	Area     []int32 `json:"area,omitempty"` // least x and y, and the x and y just beyond it
	Entrance *bool   `json:"entrance,omitempty"`
	Scheme
}

// ZoneStatus is one of a Match's many zones. One that does not answer has only its name, and the
// status "moving".
type ZoneStatus struct {
	Zone
	Status  string         `json:"status"`
	Node    string         `json:"node"`
	Epoch   protocol.Epoch `json:"epoch"`
	Shown   uint32         `json:"shown"`
	Sealed  uint32         `json:"sealed"`
	Final   uint32         `json:"final"`
	Hash    string         `json:"hash"`
	Players int            `json:"players"`
}

func (s Settings) checkZones() error {
	for i, z := range s.Zones {
		switch {
		case i == game.MaxZones:
			return fmt.Errorf("zones: %d, and the limit is %d", len(s.Zones), game.MaxZones)
		case !protocol.ValidID(z.Name):
			return fmt.Errorf("zones: the name %.80q is not %s", z.Name, protocol.IDRule)
		case slices.ContainsFunc(s.Zones[:i], func(o Zone) bool { return o.Name == z.Name }):
			return fmt.Errorf("zones: %s is given twice", z.Name)
		case z.Area != nil && len(z.Area) != 4:
			return fmt.Errorf("zones: the area of %s has %d numbers, and needs 4", z.Name, len(z.Area))
		case z.Area != nil && (z.Area[0] >= z.Area[2] || z.Area[1] >= z.Area[3]):
			return fmt.Errorf("zones: the area of %s is empty; give the least x and y, and then the x and y just beyond it", z.Name)
		}
	}
	return nil
}

// under returns a scheme with what it leaves out taken from another. The settings that belong to one
// mode, or to one kind of replication, are only taken along with that.
func (s Scheme) under(o Scheme) Scheme {
	if s.Mode == "" || s.Mode == o.Mode {
		s.Mode, s.Playout, s.Window = o.Mode, cmp.Or(s.Playout, o.Playout), cmp.Or(s.Window, o.Window)
		s.Turns = s.Turns || o.Turns
		if s.Delays == nil {
			s.Delays = o.Delays
		}
	}
	if s.Replication = cmp.Or(s.Replication, o.Replication); s.Replication == "state" || s.prefersState() {
		s.Budget = cmp.Or(s.Budget, o.Budget)
	}
	s.Tick, s.Late, s.MaxDefer = cmp.Or(s.Tick, o.Tick), cmp.Or(s.Late, o.Late), cmp.Or(s.MaxDefer, o.MaxDefer)
	s.Timeout, s.MaxRewind = cmp.Or(s.Timeout, o.Timeout), cmp.Or(s.MaxRewind, o.MaxRewind)
	return s
}

// declared returns the zones of a game and of a request together, the main one first.
func declared(g game.Game, spec *pb.Spec, s Settings) (all []Zone, err error) {
	var own []game.Zone
	if g.Zones != nil {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("options: %s failed to lay out its zones: %v", g.Name, cause)
			}
		}()
		if own, err = g.Zones(game.Setup{Seed: spec.Seed, Tick: protocol.Micros(spec.Tick), Options: spec.Options}); err != nil {
			return nil, fmt.Errorf("options: %s does not start: %w", g.Name, err)
		}
	}
	for _, z := range own {
		scheme := Scheme{Mode: z.Mode, Replication: z.Replication}
		if z.Tick != 0 {
			scheme.Tick = z.Tick.String()
		}
		all = append(all, Zone{Name: z.Name, Entrance: &z.Entrance, Scheme: s.under(scheme)})
		if a := z.Area; a != (game.Area{}) {
			all[len(all)-1].Area = []int32{a.MinX, a.MinY, a.MaxX, a.MaxY}
		}
	}
	named := func(name string) int { return slices.IndexFunc(all, func(z Zone) bool { return z.Name == name }) }
	for _, z := range s.Zones {
		if i := named(z.Name); i >= 0 {
			if z.Area == nil {
				z.Area = all[i].Area
			}
			all[i] = Zone{Name: z.Name, Area: z.Area, Entrance: cmp.Or(z.Entrance, all[i].Entrance), Scheme: z.under(all[i].Scheme)}
		} else {
			z.Scheme = z.under(s.Scheme)
			all = append(all, z)
		}
	}
	if i := named(game.MainZone); i >= 0 {
		all = slices.Concat(all[i:i+1], all[:i], all[i+1:])
	} else if len(all) > 0 {
		all = slices.Insert(all, 0, Zone{Name: game.MainZone, Scheme: s.Scheme})
	}
	return all, Settings{Zones: all}.checkZones()
}

// layOut makes a spec that of the main zone of many.
func layOut(g game.Game, spec *pb.Spec, s Settings, all []Zone) error {
	if s.MinPlayers != nil && *s.MinPlayers != 0 {
		return errors.New("min_players: a match of many zones starts at once, so give 0 or nothing")
	}
	spec.Zone, spec.Seats, spec.MinPlayers = game.MainZone, uint32(min(cmp.Or(g.MaxPlayers, game.MaxSeats), game.MaxSeats)), 0
	spec.MaxPlayers = uint32(*cmp.Or(s.MaxPlayers, new(min(defaultVisitors, len(all)*int(spec.Seats)))))
	for i, z := range all {
		zone := &pb.Zone{Name: z.Name, Entrance: z.Entrance != nil && *z.Entrance, Scheme: new(pb.Spec)}
		if a := z.Area; a != nil {
			zone.MinX, zone.MinY, zone.MaxX, zone.MaxY = a[0], a[1], a[2], a[3]
		}
		scheme := zone.Scheme
		if i == 0 {
			scheme, zone.Scheme = spec, nil
		}
		if err := z.apply(scheme); err != nil {
			return fmt.Errorf("zones: in %s, %w", z.Name, err)
		}
		zone.Tick, spec.Zones = scheme.Tick, append(spec.Zones, zone)
	}
	for i, z := range spec.Zones[1:] {
		state, err := all[i+1].replicatesState(g, protocol.ZoneSpec(spec, z))
		if err != nil {
			return fmt.Errorf("zones: in %s, %w", z.Name, err)
		}
		z.Scheme.StateReplication = state
	}
	state, err := all[0].replicatesState(g, spec)
	spec.StateReplication = state
	protocol.HideSeed(spec)
	return err
}

// AddZone completes a match of many zones with what one of them says of itself, or nil, and the name of
// its node.
func (m *Match) AddZone(z *pb.Zone, d *pb.Description, node string) {
	s := ZoneStatus{Zone: Zone{Name: z.Name, Entrance: &z.Entrance}, Status: "moving"}
	if z.MinX < z.MaxX {
		s.Area = []int32{z.MinX, z.MinY, z.MaxX, z.MaxY}
	}
	if d != nil {
		s.Scheme, s.Status, s.Node, s.Players = schemeOf(d.Spec), StatusOf(d.Status.GetPhase()), node, len(d.Roster.GetMembers())
		s.Epoch, s.Shown, s.Sealed, s.Final, s.Hash = protocol.Epoch(d.Epoch), d.Shown, d.Sealed, d.Final, fmt.Sprintf("%08x", d.Hash)
	}
	m.Zones = append(m.Zones, s)
	for _, p := range d.GetRoster().GetMembers() {
		if i, ok := slices.BinarySearchFunc(m.Players, p.Visitor, func(p Player, n uint32) int { return cmp.Compare(p.Visitor, n) }); ok {
			m.Players[i].Zone, m.Players[i].Seat, m.Players[i].Connected = z.Name, game.Seat(p.Seat), slices.Contains(d.Connected, p.Seat)
		}
	}
}
