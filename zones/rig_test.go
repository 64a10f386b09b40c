package zones_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/zones"
)

const ms = time.Millisecond

var modes = []zones.Mode{zones.Bucket, zones.Timewarp, zones.Trailing, zones.Lockstep}

// digest is a game whose state depends on all that it has been given, and on the order.
type digest struct {
	sum     uint64
	buttons uint32 // seat 0's, in the last tick
}

var digestGame = game.Game{Name: "digest", New: func(game.Setup) (game.State, error) { return new(digest), nil }}

func (d *digest) Step(s *game.Step) {
	d.sum = xxhash.Sum64(fmt.Append(nil, d.sum, s.Tick, s.Leaves, s.Joins, s.Inputs, s.Commands))
	if len(s.Inputs) > 0 {
		d.buttons = s.Inputs[0].Buttons
	}
	for _, c := range s.Commands {
		switch text := string(c.Data); text {
		case "panic":
			panic("as asked")
		case "over":
			s.Over = true
		default:
			s.Emit(game.Event{Kind: text, Seat: c.Seat, Key: c.Key})
		}
	}
}

func (d *digest) AppendBinary(b []byte) ([]byte, error) {
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(b, d.sum), d.buttons), nil
}

func (d *digest) UnmarshalBinary(b []byte) error {
	if len(b) != 12 {
		return errors.New("not a digest")
	}
	d.sum, d.buttons = binary.LittleEndian.Uint64(b), binary.LittleEndian.Uint32(b[8:])
	return nil
}

func simulation(t testing.TB, c zones.Config) *zones.Simulation {
	t.Helper()
	s, err := zones.NewSimulation(digestGame, game.Setup{}, c)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// A rig is a zone whose time passes in milliseconds.
type rig struct {
	*zones.Zone
	t       *testing.T
	config  zones.Config
	sim     *zones.Simulation
	now     time.Duration
	lags    map[game.Seat]time.Duration // of the seats for which the rig calls Consent
	frame   zones.Frame
	shown   []zones.Entry
	sealed  []zones.Sealed
	rolled  []int
	onFrame func()
}

func newRig(t *testing.T, c zones.Config, seats int) *rig {
	t.Helper()
	c, err := c.Normalize()
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t, config: c, sim: simulation(t, c), lags: map[game.Seat]time.Duration{}}
	r.Zone = zones.New(c, r.sim)
	for seat := range game.Seat(seats) {
		r.Join(game.Join{Seat: seat}, uint32(seat)+1, nil)
	}
	return r
}

func (r *rig) keep(s zones.Sealed) {
	s.Entries, s.Events = slices.Clone(s.Entries), slices.Clone(s.Events)
	r.sealed = append(r.sealed, s)
}

func (r *rig) advance() (err error) {
	for seat, lag := range r.lags {
		r.Consent(seat, r.now-lag, r.now)
	}
	r.frame, err = r.Advance(r.now, r.keep)
	r.shown = append(r.shown, r.frame.Entries...)
	if r.frame.Rollback > 0 {
		r.rolled = append(r.rolled, r.frame.Rollback)
	}
	if r.onFrame != nil {
		r.onFrame()
	}
	return err
}

func (r *rig) until(at time.Duration) {
	r.t.Helper()
	for r.now < at {
		r.now += ms
		if err := r.advance(); err != nil {
			r.t.Fatal(err)
		}
	}
}

func (r *rig) lastSealed() game.Tick { return game.Tick(len(r.sealed)) }

func (r *rig) command(seat game.Seat, sent time.Duration, text string) (zones.Entry, bool) {
	return r.Submit(zones.Action{Entry: zones.Entry{Seat: seat, Kind: zones.Command, Data: []byte(text), Key: true}, Sent: sent, Arrived: r.now})
}

func (r *rig) input(seat game.Seat, sent time.Duration, buttons uint32) zones.Entry {
	e, _ := r.Submit(zones.Action{Entry: zones.Entry{Seat: seat, Buttons: buttons}, Sent: sent, Arrived: r.now})
	return e
}

// has returns the first entry shown of a seat and kind.
func (r *rig) has(seat game.Seat, kind zones.Kind) (zones.Entry, bool) {
	i := slices.IndexFunc(r.shown, func(e zones.Entry) bool { return e.Seat == seat && e.Kind == kind })
	if i < 0 {
		return zones.Entry{}, false
	}
	return r.shown[i], true
}
