package inspector

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/entity"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// maxWatchers is how many matches a node follows live for its pages.
	maxWatchers = 16
	// maxDrawn bounds the entities of a picture.
	maxDrawn = 4096
)

// A scene is one zone's entity view in one tick, secret entities included.
type scene struct {
	Zone     string    `json:"zone"`
	Tick     game.Tick `json:"tick"`
	Entities []figure  `json:"entities"` // null if the game has no entity view
	Omitted  int       `json:"omitted,omitempty"`
	Globals  []int32   `json:"globals,omitempty"`
	Text     string    `json:"text,omitempty"`
	Age      int64     `json:"age_ms,omitempty"` // of a live one
}

// A figure is an entity as the page draws it.
type figure struct {
	ID     game.EntityID `json:"id"`
	Kind   uint16        `json:"kind"`
	Owner  game.Seat     `json:"owner"`
	Pos    [3]int32      `json:"pos"`
	Angle  game.Angle    `json:"angle,omitempty"`
	Avatar bool          `json:"avatar,omitempty"`
	Secret bool          `json:"secret,omitempty"`
	Fields []int32       `json:"fields,omitempty"`
	Text   string        `json:"text,omitempty"`
}

// draw fills a scene in with up to so many entities. If that is not all, the avatars come first.
func (s *scene) draw(view []game.Entity, extras []game.Extras, globals game.Globals, room int) {
	s.Entities, s.Globals, s.Text = []figure{}, globals.Fields.Append(nil), globals.Text
	for _, avatars := range []bool{true, false} {
		for i := range view {
			if e := &view[i]; e.Avatar == avatars && len(s.Entities) < room {
				x := game.FindExtras(extras, e.ID)
				fields := x.More.Append(slices.Clone(e.Fields[:]))
				for len(fields) > 0 && fields[len(fields)-1] == 0 {
					fields = fields[:len(fields)-1]
				}
				s.Entities = append(s.Entities, figure{e.ID, e.Kind, e.Owner, [3]int32{e.Pos.X, e.Pos.Y, e.Pos.Z}, e.Angle, e.Avatar, e.Secret, fields, x.Text})
			}
		}
	}
	s.Omitted = len(view) - len(s.Entities)
}

// A watcher follows the frames of all of a match's zones, as a backend would.
type watcher struct {
	subscription *nats.Subscription
	err          error

	mu    sync.Mutex
	zones map[string]*watchedZone
}

type watchedZone struct {
	epoch   uint32
	seq     uint64
	decoder entity.Decoder

	// Of the last frame that could be decoded.
	at      time.Time
	shown   game.Tick
	view    []game.Entity
	hasView bool
}

func watch(conn *nats.Conn, match string) *watcher {
	w := &watcher{zones: map[string]*watchedZone{}}
	if w.subscription, w.err = conn.Subscribe(protocol.StateSubject(match, "*"), w.receive); w.err == nil {
		w.err = w.subscription.SetPendingLimits(1024, protocol.MaxMessage)
	}
	return w
}

func (w *watcher) close() { _ = w.subscription.Unsubscribe() } // it fails if there is nothing to end

func (w *watcher) receive(m *nats.Msg) {
	var f pb.Frame
	if f.UnmarshalVT(m.Data) != nil || f.Version != protocol.Version {
		return
	}
	name := m.Subject[strings.LastIndexByte(m.Subject, '.')+1:]
	w.mu.Lock()
	defer w.mu.Unlock()
	z := w.zones[name]
	if z == nil {
		z = new(watchedZone)
		w.zones[name] = z
	}
	if f.Epoch < z.epoch || f.Epoch == z.epoch && f.Seq <= z.seq {
		return
	}
	if f.Epoch != z.epoch || f.Seq != z.seq+1 {
		z.decoder.Reset()
	}
	z.epoch, z.seq = f.Epoch, f.Seq
	// A frame in which nothing has changed is as empty as those of a game without a view, which never sends a key frame.
	if len(f.Entities) > 0 || z.hasView {
		view, err := z.decoder.Decode(f.Entities)
		if err != nil {
			return
		}
		z.view, z.hasView = view, true
	}
	z.at, z.shown = time.Now(), game.Tick(f.Shown)
}

// live returns the latest scene of a zone, or with none that of each.
func (s *Server) live(_ context.Context, r *http.Request) (any, error) {
	match, only := r.PathValue("id"), r.URL.Query().Get("zone")
	w := s.watchers.renew(match, func() *watcher { return watch(s.Conn, match) })
	w.mu.Lock()
	defer w.mu.Unlock()
	scenes := []scene{}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(w.zones)), func(name string) bool { return only != "" && name != only || w.zones[name].at.IsZero() })
	for _, name := range names {
		z := w.zones[name]
		next := scene{Zone: name, Tick: z.shown, Age: time.Since(z.at).Milliseconds()}
		if z.hasView {
			next.draw(z.view, z.decoder.Extras(), z.decoder.Globals(), maxDrawn/len(names))
		}
		scenes = append(scenes, next)
	}
	return scenes, w.err
}
