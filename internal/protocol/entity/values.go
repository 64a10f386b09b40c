// Package entity carries a game's entity table on a zone's frames, as the protobuf message
// tickmesh.v1.Entities: a key frame, or the differences from the frame before.
//
// It reads and writes the wire format directly, because the generated types cost an allocation for
// each entity on each tick. Its tests hold it to the generated code.
package entity

import "github.com/tickmesh/tickmesh/game"

// Values is an entity's numbers, in the order of EntityChange's fields, for code that treats them
// all alike. The ID and SeenBy are not among them.
type Values [numValues]int32

// The indexes of Values.
const (
	X = iota
	Y
	VelX
	VelY
	Angle
	Z
	VelZ
	AccX
	AccY
	AccZ
	Kind
	Owner
	Teleports
	Avatar
	Field0

	// Priority and what follows it are for gateways, and never reach a player.
	Priority   = Field0 + game.EntityFields
	secret     = Priority + 1
	everywhere = secret + 1
	numValues  = everywhere + 1
)

// Load sets v from e.
func (v *Values) Load(e *game.Entity) {
	v[X], v[Y], v[Z] = e.Pos.X, e.Pos.Y, e.Pos.Z
	v[VelX], v[VelY], v[VelZ] = e.Vel.X, e.Vel.Y, e.Vel.Z
	v[AccX], v[AccY], v[AccZ] = e.Acc.X, e.Acc.Y, e.Acc.Z
	v[Angle], v[Kind], v[Owner] = int32(e.Angle), int32(e.Kind), int32(e.Owner)
	v[Teleports], v[Priority] = int32(e.Teleports), int32(e.Priority)
	v[Avatar], v[secret], v[everywhere] = bit(e.Avatar), bit(e.Secret), bit(e.Everywhere)
	*(*[game.EntityFields]int32)(v[Field0:]) = e.Fields
}

// Store sets e from v. A value that is too wide for its field wraps around.
func (v *Values) Store(e *game.Entity) {
	e.Pos = game.Vec{X: v[X], Y: v[Y], Z: v[Z]}
	e.Vel = game.Vec{X: v[VelX], Y: v[VelY], Z: v[VelZ]}
	e.Acc = game.Vec{X: v[AccX], Y: v[AccY], Z: v[AccZ]}
	e.Angle, e.Kind, e.Owner = game.Angle(v[Angle]), uint16(v[Kind]), game.Seat(v[Owner])
	e.Teleports, e.Priority = uint8(v[Teleports]), uint8(v[Priority])
	e.Avatar, e.Secret, e.Everywhere = v[Avatar] != 0, v[secret] != 0, v[everywhere] != 0
	e.Fields = [game.EntityFields]int32(v[Field0:])
}

func bit(b bool) int32 {
	if b {
		return 1
	}
	return 0
}

// The field numbers of entity.proto.
const (
	fieldKey     = 1
	fieldChanged = 2
	fieldRemoved = 3
	fieldExtras  = 4
	fieldGlobals = 5

	fieldID     = 1
	fieldValues = 2 // the first of them
	fieldSeenBy = fieldValues + numValues
)
