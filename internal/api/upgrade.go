package api

import (
	"context"

	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// MatchUpgrade is the subject of match.upgrade.
const MatchUpgrade = "tickmesh.api.match.upgrade"

// Upgrade is the request of match.upgrade. The reply is the Match.
type Upgrade struct {
	ID      string `json:"id"`
	Nonce   string `json:"nonce,omitempty"`
	Version string `json:"version"`
}

// Upgraded is a match's last upgrade.
type Upgraded struct {
	From string `json:"from"`
	Tick uint32 `json:"tick"` // the last that the earlier version has run
}

func upgradedOf(s *pb.Spec) *Upgraded {
	if s.UpgradedFrom == nil {
		return nil
	}
	return &Upgraded{From: s.GetUpgradedFrom(), Tick: s.UpgradedAt}
}

// Upgrade calls match.upgrade.
func (c Client) Upgrade(ctx context.Context, r Upgrade) (Match, error) {
	return call[Match](ctx, c, MatchUpgrade, r)
}
