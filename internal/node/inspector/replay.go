package inspector

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/observe/inspect"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/zones"
)

const (
	// A clip has up to so many ticks, and ends early once it has so many entities.
	clipTicks, clipEntities = 64, 4 * maxDrawn
	// A moment is the last maxDeeds entries in the momentSpan before a tick.
	momentSpan, maxDeeds = 2 * time.Second, 50
)

// open returns the recording that a request names, for the caller to release, and the nearest tick to the one that it names.
func (s *Server) open(ctx context.Context, r *http.Request) (*recording, game.Tick, error) {
	q := r.URL.Query()
	source := api.Replay{ID: r.PathValue("id"), Nonce: q.Get("nonce"), Zone: cmp.Or(q.Get("zone"), protocol.MainZone)}
	tick, err := number(r, "tick", 32)
	if err != nil {
		return nil, 0, err
	}
	if source.Nonce == "" {
		return nil, 0, api.Errorf(protocol.Invalid, "nonce: give the match's, since its id may be used again")
	}
	rec := s.replays.renew(source.ID+" "+source.Nonce+" "+source.Zone, func() *recording { return &recording{source: source} })
	rec.Lock()
	if err := rec.reach(ctx, s.Core.Replays, game.Tick(tick)); err != nil {
		rec.release()
		return nil, 0, err
	}
	return rec, min(max(game.Tick(tick), rec.zone.First), rec.zone.Last), nil
}

// A clip is a zone's scenes in some ticks in a row, as the final history has them.
type clip struct {
	// First and Last are the ticks that the journal has.
	First  game.Tick           `json:"first"`
	Last   game.Tick           `json:"last"`
	Scenes []scene             `json:"scenes"`
	Names  map[game.Tick]names `json:"names"` // from each of these ticks on
	Error  string              `json:"error,omitempty"`
}

// clip executes the game again. Where this node cannot, it says why, and its one scene is empty.
func (s *Server) clip(ctx context.Context, r *http.Request) (any, error) {
	rec, from, err := s.open(ctx, r)
	if err != nil {
		return nil, err
	}
	defer rec.release()
	to := from + min(clipTicks-1, rec.zone.Last-from)
	c := clip{First: rec.zone.First, Last: rec.zone.Last, Names: rec.namesAt(from, to)}
	if rec.playback == nil {
		rec.playback, err = rec.file.Play(rec.zone.Name, s.Games...)
	}
	for tick, drawn := from, 0; err == nil && tick <= to && drawn < clipEntities; tick++ {
		p, next := rec.playback, scene{Zone: rec.zone.Name, Tick: tick}
		if err = cmp.Or(p.Seek(tick), ctx.Err()); err != nil {
			break
		}
		if _, hasView := p.State().(game.Viewer); hasView {
			next.draw(p.Entities(), p.Extras(), p.Globals(), maxDrawn)
		}
		if err = p.Err(); err == nil {
			c.Scenes, drawn = append(c.Scenes, next), drawn+len(next.Entities)
		}
	}
	if len(c.Scenes) == 0 {
		c.Scenes, c.Error = []scene{{Zone: rec.zone.Name, Tick: from}}, problem(err)
	}
	return c, nil
}

// A deed is an entry of a zone's final history.
type deed struct {
	Tick    game.Tick `json:"tick"`
	Seat    game.Seat `json:"seat"`
	Player  string    `json:"player"` // empty for a backend
	Kind    string    `json:"kind"`
	Buttons uint32    `json:"buttons,omitempty"`
	Data    []byte    `json:"data,omitempty"`
	Rewind  uint8     `json:"rewind,omitempty"`
	Dropped string    `json:"dropped,omitempty"`
	// Measured is set if the player's gateway was recording the match then.
	Measured *inspect.Action `json:"measured,omitempty"`
}

var kinds = map[zones.Kind]string{zones.Input: "input", zones.Command: "command", zones.Dropped: "dropped", zones.Join: "join", zones.Leave: "leave",
	zones.Absent: "absent", zones.Present: "present", zones.Disconnect: "disconnect", zones.Reconnect: "reconnect", zones.End: "end"}

// moment returns what some players and the backends did up to a tick, with each action's latency and trace.
func (s *Server) moment(ctx context.Context, r *http.Request) (any, error) {
	players, err := playersOf(r)
	if err != nil {
		return nil, err
	}
	rec, to, err := s.open(ctx, r)
	if err != nil {
		return nil, err
	}
	nonce, _ := api.ParseNonce(rec.source.Nonce) // the journal was found by it
	m := inspect.Moment{Zone: rec.zone.Name, From: to - min(to, game.Tick(momentSpan/rec.zone.Tick)), To: to}
	entries := slices.DeleteFunc(rec.entries(m.From, m.To), func(e zones.Entry) bool {
		return len(players) > 0 && e.Seat != game.Nobody && !slices.Contains(players, e.Player)
	})
	rec.release()

	entries = entries[max(0, len(entries)-maxDeeds):]
	measured := s.gather(ctx, nil, inspect.Question{Match: r.PathValue("id"), Nonce: nonce, Players: players, Moment: &m}).Actions
	deeds := make([]deed, len(entries))
	for i, e := range slices.Backward(entries) { // both lists may be cut short at the beginning
		deeds[i] = deed{Tick: e.Tick, Seat: e.Seat, Player: e.Player, Kind: kinds[e.Kind], Buttons: e.Buttons, Data: e.Data, Rewind: e.Rewind, Dropped: e.Reason.String()}
		for k, a := range slices.Backward(measured) {
			if a.Player == e.Player && a.Tick == e.Tick && a.Kind == e.Kind {
				deeds[i].Measured, measured = &a, slices.Delete(measured, k, k+1)
				break
			}
		}
	}
	return deeds, nil
}
