package inspector

import (
	"bytes"
	"context"
	"maps"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/replayfile"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/replay"
	"github.com/tickmesh/tickmesh/zones"
)

const (
	// A node keeps the replays of maxReplays zones in memory for its pages.
	maxReplays, maxReplayBytes = 4, 64 << 20
	fetchWithin                = 30 * time.Second
	// refetchAfter spaces the reads of a running zone's journal, for a page that asks for a tick which it has yet to reach.
	refetchAfter = 300 * time.Millisecond
)

// A recording is the replay of one zone. Its user holds the lock.
type recording struct {
	sync.Mutex
	source api.Replay
	closed bool

	fetched  time.Time
	file     *replay.File
	zone     replay.Zone
	records  []packed
	seatings []seating
	playback *replay.Playback // once it is needed
}

// packed is the entries of one record.
type packed struct {
	after, last game.Tick
	entries     []byte
}

// A seating says who has a seat from a tick on.
type seating struct {
	tick   game.Tick
	seat   game.Seat
	player string
}

func (r *recording) close() {
	r.Lock()
	defer r.Unlock()
	r.closed = true
	r.stop()
}

// release unlocks a recording, whose lease may have ended before it was locked.
func (r *recording) release() {
	if r.closed {
		r.stop()
	}
	r.Unlock()
}

func (r *recording) stop() {
	if r.playback != nil {
		r.playback.Close()
		r.playback = nil
	}
}

// reach reads the journal, unless the recording has a tick already, or all that there will be.
func (r *recording) reach(ctx context.Context, from *core.Replays, tick game.Tick) error {
	if r.file != nil && (tick <= r.zone.Last || r.zone.Reason != "" || time.Since(r.fetched) < refetchAfter) {
		return nil
	}
	var data []byte
	for request := r.source; len(data) == 0 || request.After != ""; {
		chunk, err := from.Chunk(ctx, "", request)
		if err != nil {
			return err
		}
		if data, request.After = append(data, chunk.Data...), chunk.Next; len(data) > maxReplayBytes {
			return api.Fullf(protocol.LimitSize, "the zone's replay has over %d MiB, which is the inspector's limit; use `tickmesh replay`", maxReplayBytes>>20)
		}
	}
	file, err := replay.Read(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return err
	}
	r.stop()
	r.file, r.zone, r.fetched = file, file.Zones()[0], time.Now()
	return r.index(data)
}

// index notes what package replay does not offer: the players' actions, and who had which seat.
func (r *recording) index(file []byte) error {
	r.records, r.seatings = nil, nil
	var entries []zones.Entry
	return replayfile.Read(bytes.NewReader(file), func(b replayfile.Block, offset int64) (err error) {
		if b.Kind == replayfile.Zone || b.Kind == replayfile.Module {
			return nil
		}
		var record pb.Record
		if err := record.UnmarshalVTUnsafe(file[offset:][:len(b.Data)]); err != nil { // the entries stay where they are
			return err
		}
		last := game.Tick(record.Last)
		if len(r.records) == 0 { // retention may have taken the beginning
			for _, a := range record.Checkpoint.GetAccounts() {
				r.seatings = append(r.seatings, seating{0, game.Seat(a.Seat), a.Player})
			}
		}
		r.records = append(r.records, packed{last - game.Tick(len(record.Hashes)), last, record.Entries})
		entries, err = protocol.ParseEntries(entries[:0], last, record.Entries)
		for _, e := range entries {
			if e.Kind == zones.Join {
				r.seatings = append(r.seatings, seating{e.Tick, e.Seat, e.Player})
			}
		}
		return err
	})
}

// names is who has each seat, or had it last.
type names map[game.Seat]string

// namesAt returns the names as they were in a tick, and in each later one up to another in which they changed.
func (r *recording) namesAt(from, to game.Tick) map[game.Tick]names {
	all, latest := map[game.Tick]names{from: {}}, from
	for _, s := range r.seatings {
		if s.tick > to {
			break
		}
		if s.tick > latest {
			all[s.tick], latest = maps.Clone(all[latest]), s.tick
		}
		all[latest][s.seat] = s.player
	}
	return all
}

// entries returns those of some ticks, each with the name of its seat's player in Player.
func (r *recording) entries(from, to game.Tick) (all []zones.Entry) {
	seated := r.namesAt(max(from, 1)-1, max(from, 1)-1)[max(from, 1)-1]
	for _, p := range r.records {
		if p.last < from || p.after >= to {
			continue
		}
		entries, _ := protocol.ParseEntries(nil, p.last, p.entries) // index has checked them
		for _, e := range entries {
			if e.Tick < from || e.Tick > to {
				continue
			}
			if e.Kind == zones.Join {
				seated[e.Seat] = e.Player
			}
			e.Player = seated[e.Seat]
			all = append(all, e)
		}
	}
	return all
}
