package gateway

import (
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/entity"
	"github.com/tickmesh/tickmesh/internal/protocol/interest"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// DecodedFrame is a zone's frame, unpacked once for all of a gateway's peers. Nobody changes it.
type DecodedFrame struct {
	*pb.Frame
	Zone     string // as in FrameDecoder
	History  []zones.Entry
	Received time.Duration
	// World is the entities, if HasWorld: some peer wants them, and a key frame has come.
	World    []game.Entity
	Extras   []game.Extras
	Globals  game.Globals
	HasWorld bool

	corrections   []correction
	secretAvatars []int          // in World
	index         interest.Index // of World
}

// FrameDecoder unpacks one zone's frames on one gateway.
type FrameDecoder struct {
	// Zone is its name, and empty for a main zone.
	Zone string

	epoch     protocol.Epoch
	seq       uint64
	decoder   entity.Decoder
	keyFrames entity.Decoder // of corrections
}

// Accept returns a frame for the peers, or nil for one of an older epoch, or a repeat. Peers see
// for themselves if one was lost, and ask for a new Welcome.
func (f *FrameDecoder) Accept(now time.Duration, raw *pb.Frame, wantWorld bool) (*DecodedFrame, error) {
	frame := new(DecodedFrame)
	if fresh, err := f.AcceptInto(now, raw, wantWorld, frame); !fresh {
		return nil, err
	}
	return frame, nil
}

// AcceptInto is Accept with a frame to overwrite, whose buffers it uses again.
func (f *FrameDecoder) AcceptInto(now time.Duration, raw *pb.Frame, wantWorld bool, frame *DecodedFrame) (fresh bool, err error) {
	return f.accept(now, raw, wantWorld, false, frame)
}

// AcceptWithWorld is AcceptInto for a frame of a zone on the same node, which has set its World, Extras and Globals.
func (f *FrameDecoder) AcceptWithWorld(now time.Duration, raw *pb.Frame, frame *DecodedFrame) (fresh bool, err error) {
	return f.accept(now, raw, true, true, frame)
}

func (f *FrameDecoder) accept(now time.Duration, raw *pb.Frame, wantWorld, hasWorld bool, frame *DecodedFrame) (fresh bool, err error) {
	if raw.Version != protocol.Version || raw.Status == nil || raw.Sealed > raw.Shown || raw.Final > raw.Sealed {
		return false, fmt.Errorf("a frame of format %d is not one that this node can read", raw.Version)
	}
	epoch := protocol.Epoch(raw.Epoch)
	if epoch < f.epoch || epoch == f.epoch && raw.Seq <= f.seq {
		return false, nil
	}
	if !wantWorld || hasWorld || epoch != f.epoch || raw.Seq != f.seq+1 {
		f.decoder.Reset()
	}
	f.epoch, f.seq = epoch, raw.Seq
	if !hasWorld {
		frame.World, frame.Extras, frame.Globals = frame.World[:0], frame.Extras[:0], game.Globals{}
	}
	*frame = DecodedFrame{Frame: raw, Zone: f.Zone, Received: now, History: frame.History[:0], World: frame.World, Extras: frame.Extras,
		Globals: frame.Globals, HasWorld: hasWorld, corrections: frame.corrections[:0], secretAvatars: frame.secretAvatars[:0], index: frame.index}
	if frame.History, err = protocol.ParseEntries(frame.History, game.Tick(raw.Shown), raw.Entries); err != nil {
		return false, err
	}
	if wantWorld && !hasWorld {
		frame.World, err = f.decoder.Append(frame.World, raw.Entities)
		frame.HasWorld = err == nil
		if frame.HasWorld {
			frame.Extras, frame.Globals = append(frame.Extras, f.decoder.Extras()...), f.decoder.Globals()
		}
	}
	if wantWorld {
		f.unpackCorrections(frame)
	}
	frame.index.Build(frame.World)
	frame.index.Extras = frame.Extras
	for i := range frame.World {
		if e := &frame.World[i]; e.Secret && e.Avatar {
			frame.secretAvatars = append(frame.secretAvatars, i)
		}
	}
	return true, nil
}
