package abi

import (
	"bytes"
	"fmt"

	"github.com/tickmesh/tickmesh/game"
)

// Description appends the fields of g that are not functions.
func (w Writer) Description(g *game.Game, has Features) Writer {
	k := g.Reckoning
	w = w.U32(Version).U32(uint32(has)).Text(g.Name).Text(g.Version).count(g.MaxPlayers)
	w = w.i32(k.Threshold).u16(uint16(k.Turn)).duration(k.Heartbeat).duration(k.Horizon)
	return w.i32(g.Interest.Near).i32(g.Interest.Far).Texts(g.PublicOptions).Texts(g.UpgradesFrom)
}

// Description reads a game, without its functions.
func (r *Reader) Description() (g game.Game, has Features) {
	if v := r.U32(); v != Version {
		r.fail(fmt.Errorf("it is for version %d of the module interface, and this host has version %d", v, Version))
	}
	if has = Features(r.U32()); has&^known != 0 {
		r.fail(fmt.Errorf("it has the feature bits %#x, which this host does not know", uint32(has&^known)))
	}
	g.Name, g.Version, g.MaxPlayers = r.Text(), r.Text(), r.count("players", 0, game.MaxSeats)
	g.Reckoning = game.Reckoning{Threshold: r.i32(), Turn: game.Angle(r.u16()), Heartbeat: r.duration(), Horizon: r.duration()}
	g.Interest = game.Interest{Near: r.i32(), Far: r.i32()}
	g.PublicOptions, g.UpgradesFrom = r.Texts(), r.Texts()
	return g, has
}

// Setup appends a setup.
func (w Writer) Setup(s game.Setup) Writer {
	return Writer(le.AppendUint64(w, s.Seed)).duration(s.Tick).Bytes(s.Options).Bytes(s.Level).Text(s.Zone).Zones(s.Zones)
}

// Setup reads a setup, which the game may keep.
func (r *Reader) Setup() game.Setup {
	return game.Setup{Seed: r.u64(), Tick: r.duration(), Options: bytes.Clone(r.Bytes()), Level: bytes.Clone(r.Bytes()),
		Zone: r.Text(), Zones: r.Zones()}
}

// Zones appends a list of zones.
func (w Writer) Zones(zones []game.Zone) Writer {
	w = w.count(len(zones))
	for _, z := range zones {
		w = w.Text(z.Name).i32(z.Area.MinX).i32(z.Area.MinY).i32(z.Area.MaxX).i32(z.Area.MaxY)
		w = w.bool(z.Entrance).Text(z.Mode).duration(z.Tick).Text(z.Replication)
	}
	return w
}

// Zones reads a list of zones.
func (r *Reader) Zones() (zones []game.Zone) {
	for range r.count("zones", 1, game.MaxZones) {
		zones = append(zones, game.Zone{Name: r.Text(), Area: game.Area{MinX: r.i32(), MinY: r.i32(), MaxX: r.i32(), MaxY: r.i32()},
			Entrance: r.bool(), Mode: r.Text(), Tick: r.duration(), Replication: r.Text()})
	}
	return zones
}
