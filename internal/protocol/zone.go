package protocol

import (
	"cmp"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/game"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// ZoneKey names a zone in the cluster. A main zone has its match's id, as it lives with the match.
func ZoneKey(match, zone string) string {
	if zone == "" || zone == MainZone {
		return match
	}
	return match + "." + zone
}

// StateSubject carries a zone's frames.
func StateSubject(match, zone string) string { return "tickmesh.state." + match + "." + zone }

// KeyOf returns the ZoneKey of the zone that a spec is for.
func KeyOf(s *pb.Spec) string { return ZoneKey(s.GetMatch(), s.GetZone()) }

// SplitKey is the reverse of ZoneKey.
func SplitKey(key string) (match, zone string) {
	match, zone, _ = strings.Cut(key, ".")
	return match, cmp.Or(zone, MainZone)
}

// SecondaryZone reports whether a spec is for a zone other than the main one.
func SecondaryZone(s *pb.Spec) bool { return s.GetZone() != "" && s.GetZone() != MainZone }

// FindZone returns one of a match's many zones, or nil.
func FindZone(s *pb.Spec, name string) *pb.Zone {
	for _, z := range s.GetZones() {
		if z.Name == name {
			return z
		}
	}
	return nil
}

// AreaOf converts a zone's area from the wire.
func AreaOf(z *pb.Zone) game.Area {
	return game.Area{MinX: z.GetMinX(), MinY: z.GetMinY(), MaxX: z.GetMaxX(), MaxY: z.GetMaxY()}
}

// ZoneSpec returns the spec of one of the main zone's others.
func ZoneSpec(main *pb.Spec, z *pb.Zone) *pb.Spec {
	s := proto.CloneOf(cmp.Or(z.Scheme, new(pb.Spec)))
	s.Match, s.Nonce, s.Game, s.GameVersion, s.Seed, s.Options = main.Match, main.Nonce, main.Game, main.GameVersion, *cmp.Or(z.Seed, &main.Seed), main.Options
	s.GameHash, s.ClientHash = main.GameHash, main.ClientHash
	s.MaxPlayers, s.Seats, s.IdleTimeout, s.Mesh, s.Zone, s.Zones = main.MaxPlayers, main.Seats, main.IdleTimeout, main.Mesh, z.Name, Map(main)
	s.SeatHold, s.Previous, s.Region = main.SeatHold, main.Previous, main.Region
	return s
}

// Map returns a match's zones without their schemes.
func Map(s *pb.Spec) (all []*pb.Zone) {
	for _, z := range s.Zones {
		all = append(all, &pb.Zone{Name: z.Name, MinX: z.MinX, MinY: z.MinY, MaxX: z.MaxX, MaxY: z.MaxY, Entrance: z.Entrance, Tick: z.Tick})
	}
	return all
}
