package core

import (
	"cmp"
	"context"
	"slices"

	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	defaultPage = 100
	maxPage     = 500
)

// List answers from the directory, which has no watermarks and does not know who is connected.
func (m *Matches) List(ctx context.Context, _ string, r api.List) (api.Page, error) {
	page := api.Page{Matches: []api.Match{}}
	if r.Limit < 0 || r.Limit > maxPage {
		return page, api.Errorf(protocol.Invalid, "limit: %d is not from 1 to %d", r.Limit, maxPage)
	}
	if !slices.Contains([]string{"", "waiting", "running", "paused", "ended"}, r.Status) {
		return page, api.Errorf(protocol.Invalid, "status: %.40q is none of waiting, running, paused and ended", r.Status)
	}
	if err := cmp.Or(checkName("player", cmp.Or(r.Player, "-")), r.Labels.Check()); err != nil {
		return page, err
	}
	passes := func(filter, value string) bool { return filter == "" || filter == value }
	for _, l := range mainZones(m.cluster) {
		if l.Match <= r.After || !passes(r.Game, l.Game) || r.Open && !l.Open {
			continue
		}
		d := listed(l)
		if !r.Labels.In(d.Spec.Labels) {
			continue
		}
		if has, err := m.hasPlayer(ctx, d, r.Player); err != nil {
			return page, err
		} else if !has {
			continue
		}
		match := describe(d)
		if !passes(r.Mode, match.Mode) || !passes(r.Status, match.Status) || !passes(r.Node, match.Node) {
			continue
		}
		if n := len(page.Matches); n == cmp.Or(r.Limit, defaultPage) {
			page.Next = page.Matches[n-1].ID
			break
		}
		page.Matches = append(page.Matches, match)
	}
	return page, nil
}

// hasPlayer asks the match itself if its listing had room only for a hash of the name. An empty name passes.
func (m *Matches) hasPlayer(ctx context.Context, d *pb.Description, player string) (bool, error) {
	if player == "" || seated(d, player) {
		return true, nil
	}
	if !slices.Contains(d.Unlisted, protocol.PlayerHash(player)) {
		return false, nil
	}
	d, err := m.calls.describe(ctx, d.Spec.Match, "", get)
	return err == nil && seated(d, player), err
}

func seated(d *pb.Description, player string) bool {
	return slices.ContainsFunc(cmp.Or(d.Census, d.Roster).GetMembers(), func(m *pb.Member) bool { return m.Player == player })
}

func listed(l cluster.Listing) *pb.Description {
	d := new(pb.Description)
	if err := d.UnmarshalVT(l.Info); err != nil || d.Spec == nil {
		return &pb.Description{Spec: &pb.Spec{Match: l.Match, Game: l.Game, GameVersion: l.Version}, Epoch: uint32(l.Epoch)}
	}
	return d
}
