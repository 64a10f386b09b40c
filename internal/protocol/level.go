package protocol

import (
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"github.com/tickmesh/tickmesh/game"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// PublicSetupOf returns what clients are sent of a game's public setup, or nil if it has no level and no options.
func PublicSetupOf(public game.Setup) *pb.PublicSetup {
	if len(public.Level)+len(public.Options) == 0 {
		return nil
	}
	sum := xxhash.Sum64(append(binary.LittleEndian.AppendUint64(nil, LevelHash(public.Level)), public.Options...))
	return &pb.PublicSetup{Hash: max(sum, 1), Level: public.Level, Options: public.Options}
}

// LevelHash returns 0 for no level.
func LevelHash(level []byte) uint64 {
	if len(level) == 0 {
		return 0
	}
	return max(xxhash.Sum64(level), 1)
}

// RememberLevel returns the game with a Level that does not make the same zone's level twice in a row. It is
// for the creation of one zone, in which the game is started several times.
func RememberLevel(g game.Game) game.Game {
	makeLevel := g.Level
	if makeLevel == nil {
		return g
	}
	var last *game.Setup
	g.Level = func(s game.Setup) (_ []byte, err error) {
		if last == nil || last.Zone != s.Zone || last.Seed != s.Seed {
			if s.Level, err = makeLevel(s); err != nil {
				return nil, err
			}
			last = &s
		}
		return last.Level, nil
	}
	return g
}

// Prefer returns a catalog that has these rules in place of its own of that name and version.
func Prefer(r Rules, c Catalog) Catalog { return preferring{r, c} }

type preferring struct {
	first Rules
	rest  Catalog
}

func (p preferring) Lookup(name, version string) (Rules, bool) {
	if name == p.first.Name && version == p.first.Version {
		return p.first, true
	}
	return p.rest.Lookup(name, version)
}
