package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/entity"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// watcher turns a match's messages into lines.
type watcher struct {
	match string
	print func(line any) error
	// The key events in the frames of a zone other than the main one do not have the match's numbers.
	secondary bool
	own       string // the main zone's name in its events: none, if it is the only one
	nonce     string
	replaced  func() bool // asks whether a later match has the id

	epoch     protocol.Epoch
	seq       uint64
	entities  entity.Decoder
	lastEvent uint64
	ending    *pb.Status // once a frame has it
	toldEnd   bool       // the key event "ended" is printed
}

func (w *watcher) over() bool { return w.ending != nil && w.toldEnd }

// ofAnother reports whether a nonce is another match's. Nodes of 0.1.0 give none, and a damaged match may have lost its own.
func (w *watcher) ofAnother(nonce string) bool {
	return w.nonce != "" && nonce != "" && nonce != "0" && nonce != w.nonce
}

func (w *watcher) take(msg *nats.Msg) error {
	if strings.HasPrefix(msg.Subject, api.EventSubject(w.match, "")) {
		if w.ofAnother(msg.Header.Get("Tickmesh-Nonce")) {
			return nil
		}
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
	epoch := protocol.Epoch(f.Epoch)
	if epoch < w.epoch || epoch == w.epoch && f.Seq <= w.seq {
		return nil
	}
	if epoch != w.epoch && w.nonce != "" && w.replaced() {
		return nil
	}
	line := frameLine{
		Type: "frame", Match: w.match, Epoch: epoch, Seq: f.Seq, Shown: f.Shown, Sealed: f.Sealed, Final: f.Final,
		Hash: fmt.Sprintf("%08x", f.Hash), Status: api.StatusOf(f.Status.GetPhase()), Reason: f.Status.GetReason(), Rollback: f.Rollback,
	}
	if epoch == w.epoch && w.seq > 0 {
		line.Missed = f.Seq - w.seq - 1
	}
	if epoch != w.epoch || line.Missed > 0 {
		w.entities.Reset()
	}
	w.epoch, w.seq = epoch, f.Seq
	if len(f.Entities) > 0 {
		table, err := w.entities.Decode(f.Entities)
		if err == nil {
			globals := w.entities.Globals()
			line.Entities, line.Globals = entityLines(table, w.entities.Extras()), globalsLine{globals.Fields.Append(nil), globals.Text}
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
		if err == nil && !w.secondary && (w.lastEvent == 0 || e.Seq == w.lastEvent+1) {
			err = w.event(journal.EventOf(w.match, w.own, e))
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
	Epoch    protocol.Epoch `json:"epoch"`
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
	Globals  globalsLine    `json:"globals,omitzero"`
}

type globalsLine struct {
	Fields []int32 `json:"fields,omitempty"`
	Text   string  `json:"text,omitempty"`
}

type cosmeticLine struct {
	Tick   uint32 `json:"tick"`
	Kind   string `json:"kind"`
	Player string `json:"player,omitempty"`
	Data   []byte `json:"data,omitempty"`
}

type entityLine struct {
	ID      game.EntityID            `json:"id"`
	Kind    uint16                   `json:"kind"`
	Owner   *game.Seat               `json:"owner,omitempty"`
	Avatar  bool                     `json:"avatar,omitempty"`
	Secret  bool                     `json:"secret,omitempty"`
	Pos     [3]int32                 `json:"pos"`
	Vel     [3]int32                 `json:"vel,omitzero"`
	Acc     [3]int32                 `json:"acc,omitzero"`
	Angle   game.Angle               `json:"angle"`
	Fields  [game.EntityFields]int32 `json:"fields"`
	More    []int32                  `json:"more,omitempty"`
	Private []int32                  `json:"private,omitempty"`
	Text    string                   `json:"text,omitempty"`
}

func entityLines(table []game.Entity, extras []game.Extras) []entityLine {
	vec := func(v game.Vec) [3]int32 { return [3]int32{v.X, v.Y, v.Z} }
	lines := make([]entityLine, len(table))
	for i, e := range table {
		x := game.FindExtras(extras, e.ID)
		lines[i] = entityLine{ID: e.ID, Kind: e.Kind, Avatar: e.Avatar, Secret: e.Secret,
			Pos: vec(e.Pos), Vel: vec(e.Vel), Acc: vec(e.Acc), Angle: e.Angle, Fields: e.Fields,
			More: x.More.Append(nil), Private: x.Private.Append(nil), Text: x.Text}
		if e.Owner != game.Nobody {
			lines[i].Owner = &e.Owner
		}
	}
	return lines
}
