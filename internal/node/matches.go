package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	mathrand "math/rand/v2"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/tickmesh/tickmesh/internal/actors"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/cluster"
	"github.com/tickmesh/tickmesh/internal/journal"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	defaultPage = 100
	maxPage     = 500
)

func (s *service) create(ctx context.Context, _ string, r api.Create) (api.Match, error) {
	spec, err := r.Spec()
	if err != nil {
		return api.Match{}, api.Errorf(protocol.Invalid, "%v", err)
	}
	if spec.Match = cmp.Or(r.ID, strings.ToLower(rand.Text()[:16])); !protocol.ValidID(spec.Match) {
		return api.Match{}, api.Errorf(protocol.Invalid, "id: %.80q is not 1 to 64 of A-Z a-z 0-9 _ -", r.ID)
	}
	canonical, _ := json.Marshal(r.Settings) // it has just been decoded
	digest := sha256.Sum256(canonical)
	if spec.Nonce = mathrand.Uint64(); r.Seed == nil {
		spec.Seed = mathrand.Uint64() >> 11 // a JSON number holds 53 bits
	}
	request := &pb.Create{Spec: spec, RequestDigest: digest[:16], Settings: canonical}
	for {
		d, err := s.place(ctx, request)
		if c := code(err); c == protocol.Conflict || c == protocol.Full && r.ID != "" {
			if earlier, again := s.earlier(ctx, request); code(again) != protocol.NotFound {
				d, err = earlier, again
			} else if c == protocol.Conflict { // another request is just making it, or has failed to
				err = api.Errorf(protocol.Unavailable, "match %s is being made", spec.Match)
			}
		}
		if err == nil {
			return describe(d), nil
		}
		if code(err) != protocol.Unavailable || !sleep(ctx, askAgain) {
			return api.Match{}, err
		}
	}
}

// place offers a new match to the nodes that have its game, least loaded first.
func (s *service) place(ctx context.Context, request *pb.Create) (*pb.Description, error) {
	spec := request.Spec
	if _, _, listed := s.cluster.Find(spec.Match); listed {
		return nil, api.Errorf(protocol.Conflict, "")
	}
	var err error = api.Errorf(protocol.Full, "every node that has %s is full or draining", spec.Game)
	for _, m := range s.cluster.Place(spec.Game, "", journal.Shard(spec.Match)) {
		offer := proto.CloneOf(request)
		offer.Spec.GameVersion = m.Games[spec.Game][0]
		var answer *pb.Answer
		answer, err = s.ask(ctx, actors.HostPID(m.Address()), offer)
		if code(err) == protocol.Unavailable && !s.cluster.Alive(m.Address()) {
			// Starting this very match may be what killed it, so no other node is offered it unasked.
			return nil, api.Errorf(api.Timeout, "node %s died while it was making the match", m.Name)
		}
		if code(err) != protocol.Full {
			return answer.GetMatch(), err
		}
	}
	var games []string
	for _, m := range s.cluster.Members() {
		if m.Has(spec.Game, "") {
			return nil, err
		}
		for name := range m.Games {
			games = append(games, name)
		}
	}
	slices.Sort(games)
	return nil, api.Errorf(protocol.Invalid, "game: no node has %q; there are %q", spec.Game, slices.Compact(games))
}

// earlier returns the match that has a request's id already, if the same request made it.
func (s *service) earlier(ctx context.Context, request *pb.Create) (*pb.Description, error) {
	d, err := s.describe(ctx, request.Spec.Match, get)
	if err == nil && !slices.Equal(d.Roster.GetRequestDigest(), request.RequestDigest) {
		return nil, api.Errorf(protocol.Conflict, "match %s exists already, with other settings", request.Spec.Match)
	}
	return d, err
}

// describe makes a call that a match which is over answers too.
func (s *service) describe(ctx context.Context, match string, c *pb.Call) (*pb.Description, error) {
	answer, past, err := s.call(ctx, match, c)
	if past != nil {
		return past.Describe(), nil
	}
	return answer.GetMatch(), err
}

func (s *service) get(ctx context.Context, _ string, r api.Ref) (api.Match, error) {
	d, err := s.describe(ctx, r.ID, get)
	if err != nil {
		return api.Match{}, err
	}
	// A zone that is between owners does not hold the answer up.
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	zones := make([]*pb.Description, len(d.Spec.Zones))
	var asking sync.WaitGroup
	for i, z := range d.Spec.Zones {
		if zones[i] = d; z.Name != protocol.MainZone {
			asking.Go(func() {
				answer, past, _ := s.callZone(ctx, r.ID, z.Name, get)
				if zones[i] = answer.GetMatch(); past != nil {
					zones[i] = past.Describe()
				}
			})
		}
	}
	asking.Wait()
	m := describe(d)
	for i, z := range d.Spec.Zones {
		m.AddZone(z, zones[i], cluster.NameOf(zones[i].GetNode()))
	}
	return m, nil
}

func (s *service) end(ctx context.Context, _ string, r api.Ref) (api.Match, error) {
	return asMatch(s.describe(ctx, r.ID, &pb.Call{Body: &pb.Call_End{End: true}}))
}

func asMatch(d *pb.Description, err error) (api.Match, error) {
	if err != nil {
		return api.Match{}, err
	}
	return describe(d), nil
}

func (s *service) kick(ctx context.Context, _ string, r api.Kick) (api.Match, error) {
	if err := checkName("player", r.Player); err != nil {
		return api.Match{}, err
	}
	answer, past, err := s.call(ctx, r.ID, &pb.Call{Body: &pb.Call_Kick{Kick: r.Player}})
	if past != nil {
		err = over(past)
	}
	return asMatch(answer.GetMatch(), err)
}

func (s *service) command(ctx context.Context, traceparent string, r api.Command) (api.Executed, error) {
	if err := cmp.Or(checkName("key", r.Key), checkData(r.Data, protocol.MaxCommand)); err != nil {
		return api.Executed{}, err
	}
	answer, past, err := s.callZone(ctx, r.ID, r.Zone, &pb.Call{Traceparent: traceparent,
		Body: &pb.Call_Command{Command: &pb.BackendCommand{Key: r.Key, Data: r.Data}}})
	if past == nil {
		return api.Executed{Tick: answer.GetTick()}, err
	}
	if tick, ok := past.CommandTick(master.KeyOf(r.Key)); ok {
		return api.Executed{Tick: uint32(tick)}, nil
	}
	return api.Executed{}, over(past)
}

func checkName(field, name string) error {
	if name == "" || len(name) > protocol.MaxName {
		return api.Errorf(protocol.Invalid, "%s: give 1 to %d bytes, not %d", field, protocol.MaxName, len(name))
	}
	return nil
}

func checkData(data []byte, limit int) error {
	if len(data) > limit {
		return api.Errorf(protocol.Invalid, "data: %d bytes, and the limit is %d", len(data), limit)
	}
	return nil
}

// list answers from the directory, which has no watermarks and does not know who is connected.
func (s *service) list(_ context.Context, _ string, r api.List) (api.Page, error) {
	page := api.Page{Matches: []api.Match{}}
	if r.Limit < 0 || r.Limit > maxPage {
		return page, api.Errorf(protocol.Invalid, "limit: %d is not from 1 to %d", r.Limit, maxPage)
	}
	if !slices.Contains([]string{"", "waiting", "running", "paused", "ended"}, r.Status) {
		return page, api.Errorf(protocol.Invalid, "status: %.40q is none of waiting, running, paused and ended", r.Status)
	}
	passes := func(filter, value string) bool { return filter == "" || filter == value }
	for _, l := range s.matches() {
		if l.Match <= r.After || !passes(r.Game, l.Game) || r.Open && !l.Open {
			continue
		}
		m := describe(listed(l))
		if !passes(r.Mode, m.Mode) || !passes(r.Status, m.Status) || !passes(r.Node, m.Node) {
			continue
		}
		if n := len(page.Matches); n == cmp.Or(r.Limit, defaultPage) {
			page.Next = page.Matches[n-1].ID
			break
		}
		page.Matches = append(page.Matches, m)
	}
	return page, nil
}

func listed(l cluster.Listing) *pb.Description {
	d := new(pb.Description)
	if err := d.UnmarshalVT(l.Info); err != nil || d.Spec == nil {
		return &pb.Description{Spec: &pb.Spec{Match: l.Match, Game: l.Game, GameVersion: l.Version}, Epoch: l.Epoch}
	}
	return d
}
