package node

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func (s *service) join(ctx context.Context, _ string, r api.Join) (api.Seat, error) {
	err := cmp.Or(checkName("player", r.Player), checkName("team", cmp.Or(r.Team, "-")), checkData(r.Data, protocol.MaxJoinData))
	if err == nil {
		err = s.checkVia(ctx, r.Via)
	}
	var answer *pb.Answer
	switch {
	case err != nil:
	case (r.ID == "") == (r.Game == ""):
		err = api.Errorf(protocol.Invalid, "id: give either that of a match, or a game")
	case r.Settings != nil && (r.ID != "" || r.Settings.Game != ""):
		err = api.Errorf(protocol.Invalid, "settings: they go with a game beside them, and not with an id")
	case r.Settings != nil && r.Settings.Public != nil && !*r.Settings.Public:
		err = api.Errorf(protocol.Invalid, "settings: the matches of quick play are public; use match.create for a private one")
	case r.ID != "":
		answer, err = s.reserve(ctx, r.ID, r)
	default:
		answer, err = s.quickPlay(ctx, r)
	}
	if err != nil {
		return api.Seat{}, err
	}
	m := answer.Member
	return s.admit(answer.Match, protocol.Pass{Seat: game.Seat(m.Seat), Ticket: protocol.Ticket(cmp.Or(m.Visitor, m.Ticket)), Zone: m.Zone}, r.Via)
}

// viaPatience is how long the news may take that a node is ready, which a backend can have sooner.
const viaPatience = 2 * time.Second

// checkVia waits a moment for a node that seems to be starting. One that is not ready then, or
// has fallen silent, is passed over.
func (s *service) checkVia(ctx context.Context, via string) error {
	for began := time.Now(); via != ""; {
		members := s.cluster.Members()
		i := slices.IndexFunc(members, named(via))
		if i < 0 && s.silent(named(via)) {
			break
		} else if i < 0 {
			return api.Errorf(protocol.NotFound, "via: the cluster has no node %.80q", via)
		}
		starting := members[i].Status == membership.Starting || members[i].UDP == ""
		if !starting || time.Since(began) > viaPatience || !retry.Sleep(ctx, askAgain) {
			break
		}
	}
	return nil
}

func (n *Node) reserve(ctx context.Context, match string, r api.Join) (*pb.Answer, error) {
	want := &pb.Member{Player: r.Player, Team: r.Team, Data: r.Data, Zone: r.Zone, QuickPlay: r.ID == ""}
	for {
		answer, past, err := n.call(ctx, match, &pb.Call{Body: &pb.Call_Join{Join: want}})
		if m := answer.GetMember(); m.GetReturning() { // the census has it, but its own zone holds its seat
			_, past, err = n.callZone(ctx, match, m.Zone, &pb.Call{Body: &pb.Call_Expect{Expect: m.Visitor}})
			if api.Code(err) == protocol.NotFound && retry.Sleep(ctx, askAgain) {
				continue
			} else if api.Code(err) == protocol.NotFound {
				err = api.Errorf(api.Timeout, "the player is between two zones of match %s", match)
			}
		}
		if past != nil {
			err = over(past)
		}
		if err != nil {
			return nil, err
		}
		return answer, nil
	}
}

func (s *service) watch(ctx context.Context, _ string, r api.Watch) (api.Seat, error) {
	delay, err := time.ParseDuration(cmp.Or(r.Delay, "0s"))
	if err != nil || delay < 0 || delay > protocol.MaxDelay {
		return api.Seat{}, api.Errorf(protocol.Invalid, "delay: %.40q is not a duration from 0s to %v", r.Delay, protocol.MaxDelay)
	}
	if err := s.checkVia(ctx, r.Via); err != nil {
		return api.Seat{}, err
	}
	answer, past, err := s.callZone(ctx, r.ID, r.Zone, get)
	if past != nil {
		err = over(past)
	}
	if err != nil {
		return api.Seat{}, err
	}
	return s.admit(answer.Match, protocol.Pass{Seat: game.Nobody, Ticket: protocol.Ticket(rand.Uint32() | 1), Delay: delay, Zone: answer.Match.Spec.Zone}, r.Via)
}

// admit mints a token that names the zone's own node first, which spares the player a hop.
func (s *service) admit(d *pb.Description, pass protocol.Pass, via string) (api.Seat, error) {
	pass.Match, pass.Nonce = d.Spec.Match, d.Spec.Nonce
	node := membership.NameOf(d.Node)
	if _, owner, ok := s.cluster.Find(protocol.ZoneKey(pass.Match, pass.Zone)); ok && pass.Zone != "" {
		node = membership.NameOf(owner)
	}
	servers := gateways(s.cluster.Members(), cmp.Or(via, node))
	token, err := s.mint(pass, tokenLife, servers)
	if err != nil {
		return api.Seat{}, err
	}
	return api.Seat{Match: pass.Match, Token: token, Seat: uint32(pass.Seat), Zone: pass.Zone, Node: node, Gateway: servers[0].Name,
		WebSocket: websockets(servers)}, nil
}
