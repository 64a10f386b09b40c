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
func (m *Matches) List(_ context.Context, _ string, r api.List) (api.Page, error) {
	page := api.Page{Matches: []api.Match{}}
	if r.Limit < 0 || r.Limit > maxPage {
		return page, api.Errorf(protocol.Invalid, "limit: %d is not from 1 to %d", r.Limit, maxPage)
	}
	if !slices.Contains([]string{"", "waiting", "running", "paused", "ended"}, r.Status) {
		return page, api.Errorf(protocol.Invalid, "status: %.40q is none of waiting, running, paused and ended", r.Status)
	}
	passes := func(filter, value string) bool { return filter == "" || filter == value }
	for _, l := range mainZones(m.cluster) {
		if l.Match <= r.After || !passes(r.Game, l.Game) || r.Open && !l.Open {
			continue
		}
		match := describe(listed(l))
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

func listed(l cluster.Listing) *pb.Description {
	d := new(pb.Description)
	if err := d.UnmarshalVT(l.Info); err != nil || d.Spec == nil {
		return &pb.Description{Spec: &pb.Spec{Match: l.Match, Game: l.Game, GameVersion: l.Version}, Epoch: uint32(l.Epoch)}
	}
	return d
}
