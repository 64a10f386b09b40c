package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/entity"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const (
	// watchQueue is the messages that may wait for a slow reader. Past it they are dropped, and the
	// next frame says so.
	watchQueue = 4096
	// watchSilence is many heartbeats. After it, the match may have ended unheard.
	watchSilence = 2 * time.Second
)

type watchCmd struct {
	Match string `arg:"" help:"The match's id."`
	Zone  string `default:"main" placeholder:"NAME" help:"Of a match of many zones, the one whose frames to print."`
	clusterFlags
	JSON bool `name:"json" hidden:""` // it prints JSON anyway
}

func (*watchCmd) Help() string {
	return `Each line has a "type": "frame", "event" for a key event, and "end" last. A frame has the game's entities from the first key frame on.

Examples:

  tickmesh watch duel-1
  tickmesh watch duel-1 | jq -c 'select(.type == "event")'`
}

func (c *watchCmd) Run(ctx context.Context, e *env) error {
	if !protocol.ValidID(c.Match) {
		return usage(fmt.Errorf("%.80q is not a match's id: 1 to 64 of A-Z a-z 0-9 _ -", c.Match))
	}
	if !protocol.ValidID(c.Zone) {
		return usage(fmt.Errorf("--zone: %.80q is not 1 to 64 of A-Z a-z 0-9 _ -", c.Zone))
	}
	client, err := c.connect(ctx, e)
	if err != nil {
		return err
	}
	defer client.Conn.Close()
	// Subscribing comes first, so that the end cannot fall between the question and the answer.
	messages := make(chan *nats.Msg, watchQueue)
	for _, subject := range []string{api.StateSubject(c.Match, c.Zone), api.EventSubject(c.Match, "*")} {
		if _, err := client.Conn.ChanSubscribe(subject, messages); err != nil {
			return err
		}
	}
	w := watcher{match: c.Match, print: func(line any) error { return e.encode(line, "") }}
	m, err := client.Get(ctx, c.Match)
	if err != nil {
		return err
	}
	if len(m.Zones) > 0 {
		w.own = protocol.MainZone
	}
	if w.outlying = c.Zone != protocol.MainZone; !w.outlying {
		w.epoch = m.Epoch
	} else if !slices.ContainsFunc(m.Zones, func(z api.ZoneStatus) bool { return z.Name == c.Zone }) {
		return usage(fmt.Errorf("--zone: match %s has no zone %s", c.Match, c.Zone))
	}
	for !w.over() && m.Status != api.StatusOf(pb.Phase_PHASE_ENDED) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case msg := <-messages:
			err = w.take(msg)
		case <-time.After(watchSilence):
			if m, err = client.Get(ctx, c.Match); api.Transient(err) {
				e.progress("waiting for %s: %v", c.Match, err)
				err = nil
			}
		}
		if err != nil {
			return err
		}
	}
	if w.over() {
		m.Reason, m.Detail = w.ending.Reason, w.ending.Detail
	}
	return w.print(map[string]string{"type": "end", "match": c.Match, "reason": m.Reason, "detail": m.Detail})
}

// watcher turns a match's messages into lines.
type watcher struct {
	match string
	print func(line any) error
	// The key events in the frames of a zone other than the main one do not have the match's numbers.
	outlying bool
	own      string // the main zone's name in its events: none, if it is the only one

	epoch     uint32
	seq       uint64
	entities  entity.Decoder
	lastEvent uint64
	ending    *pb.Status // once a frame has it
	toldEnd   bool       // the key event "ended" is printed
}

func (w *watcher) over() bool { return w.ending != nil && w.toldEnd }

func (w *watcher) take(msg *nats.Msg) error {
	if strings.HasPrefix(msg.Subject, api.EventSubject(w.match, "")) {
		var event api.Event
		if err := json.Unmarshal(msg.Data, &event); err != nil {
			return fmt.Errorf("a key event is unreadable: %w", err)
		}
		return w.event(event)
	}
	var f pb.Frame
	if err := f.UnmarshalVT(msg.Data); err != nil {
		return fmt.Errorf("a frame is unreadable: %w", err)
	}
	if f.Version != protocol.Version {
		return fmt.Errorf("the frames have format %d, and this version of tickmesh reads %d", f.Version, protocol.Version)
	}
	return w.frame(&f)
}

func (w *watcher) event(e api.Event) error {
	if e.Seq <= w.lastEvent {
		return nil
	}
	w.lastEvent, w.toldEnd = e.Seq, e.Kind == protocol.EventEnded
	return w.print(struct {
		Type string `json:"type"`
		api.Event
	}{"event", e})
}

func (w *watcher) frame(f *pb.Frame) error {
	if f.Epoch < w.epoch || f.Epoch == w.epoch && f.Seq <= w.seq {
		return nil
	}
	line := frameLine{
		Type: "frame", Match: w.match, Epoch: f.Epoch, Seq: f.Seq, Shown: f.Shown, Sealed: f.Sealed, Final: f.Final,
		Hash: fmt.Sprintf("%08x", f.Hash), Status: api.StatusOf(f.Status.GetPhase()), Reason: f.Status.GetReason(), Rollback: f.Rollback,
	}
	if f.Epoch == w.epoch && w.seq > 0 {
		line.Missed = f.Seq - w.seq - 1
	}
	if f.Epoch != w.epoch || line.Missed > 0 {
		w.entities.Reset()
	}
	w.epoch, w.seq = f.Epoch, f.Seq
	if len(f.Entities) > 0 {
		table, err := w.entities.Decode(f.Entities)
		if err == nil {
			line.Entities = entityLines(table)
		} else if !errors.Is(err, entity.ErrNoBase) {
			return fmt.Errorf("frame %d: %w", f.Seq, err)
		}
	}
	for _, e := range f.Events {
		if e.Seq == 0 {
			line.Cosmetic = append(line.Cosmetic, cosmeticLine{e.Tick, e.Kind, e.Player, e.Data})
		}
	}
	err := w.print(line)
	for _, e := range f.Events {
		// A frame is sooner than the event stream, but after a lost frame only the stream has the next in order.
		if err == nil && !w.outlying && (w.lastEvent == 0 || e.Seq == w.lastEvent+1) {
			event := api.EventOf(w.match, e)
			event.Zone = cmp.Or(event.Zone, w.own)
			err = w.event(event)
		}
	}
	if f.Status.GetPhase() == pb.Phase_PHASE_ENDED {
		w.ending = f.Status
	}
	return err
}

type frameLine struct {
	Type     string         `json:"type"`
	Match    string         `json:"match"`
	Epoch    uint32         `json:"epoch"`
	Seq      uint64         `json:"seq"`
	Missed   uint64         `json:"missed,omitempty"`
	Shown    uint32         `json:"shown"`
	Sealed   uint32         `json:"sealed"`
	Final    uint32         `json:"final"`
	Hash     string         `json:"hash"`
	Status   string         `json:"status"`
	Reason   string         `json:"reason,omitempty"`
	Rollback uint32         `json:"rollback,omitempty"`
	Cosmetic []cosmeticLine `json:"cosmetic,omitempty"`
	Entities []entityLine   `json:"entities,omitzero"`
}

type cosmeticLine struct {
	Tick   uint32 `json:"tick"`
	Kind   string `json:"kind"`
	Player string `json:"player,omitempty"`
	Data   []byte `json:"data,omitempty"`
}

type entityLine struct {
	ID     game.EntityID            `json:"id"`
	Kind   uint16                   `json:"kind"`
	Owner  *game.Seat               `json:"owner,omitempty"`
	Avatar bool                     `json:"avatar,omitempty"`
	Secret bool                     `json:"secret,omitempty"`
	Pos    [3]int32                 `json:"pos"`
	Vel    [3]int32                 `json:"vel,omitzero"`
	Acc    [3]int32                 `json:"acc,omitzero"`
	Angle  game.Angle               `json:"angle"`
	Fields [game.EntityFields]int32 `json:"fields"`
}

func entityLines(table []game.Entity) []entityLine {
	vec := func(v game.Vec) [3]int32 { return [3]int32{v.X, v.Y, v.Z} }
	lines := make([]entityLine, len(table))
	for i, e := range table {
		lines[i] = entityLine{ID: e.ID, Kind: e.Kind, Avatar: e.Avatar, Secret: e.Secret,
			Pos: vec(e.Pos), Vel: vec(e.Vel), Acc: vec(e.Acc), Angle: e.Angle, Fields: e.Fields}
		if e.Owner != game.Nobody {
			lines[i].Owner = &e.Owner
		}
	}
	return lines
}
