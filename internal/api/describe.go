package api

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// StatusOf names a phase as Match.Status does.
func StatusOf(p pb.Phase) string { return strings.ToLower(strings.TrimPrefix(p.String(), "PHASE_")) }

// MatchOf converts a match's description. The node's name is the caller's to give.
func MatchOf(d *pb.Description, node string) Match {
	m := Match{
		ID: d.Spec.Match, Nonce: fmt.Sprintf("%x", d.Spec.Nonce), Settings: settingsOf(d.Spec), Version: d.Spec.GameVersion,
		Status: StatusOf(d.Status.GetPhase()), Reason: d.Status.GetReason(), Detail: d.Status.GetDetail(),
		Node: node, Epoch: protocol.Epoch(d.Epoch), Shown: d.Shown, Sealed: d.Sealed, Final: d.Final, Hash: fmt.Sprintf("%08x", d.Hash),
		Players: []Player{}, Upgraded: upgradedOf(d.Spec), Module: fmt.Sprintf("%x", d.Spec.GameHash),
	}
	m.Admission = strings.ToLower(strings.TrimPrefix(cmp.Or(d.Admission, pb.Admission_ADMISSION_OPEN).String(), "ADMISSION_"))
	if d.Spec.Previous != 0 {
		m.RematchOf = fmt.Sprintf("%x", d.Spec.Previous)
	}
	if d.Census != nil {
		for _, p := range d.Census.Members {
			m.Players = append(m.Players, Player{Player: p.Player, Team: p.Team, Visitor: p.Visitor, Zone: p.Zone})
		}
		return m
	}
	for _, p := range d.Roster.GetMembers() {
		m.Players = append(m.Players, Player{Player: p.Player, Seat: game.Seat(p.Seat), Team: p.Team, Connected: slices.Contains(d.Connected, p.Seat)})
	}
	return m
}
