package protocol_test

import (
	"bytes"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/zones"
)

const base = 100_000

var entries = []zones.Entry{
	{Tick: base, Seat: 2, Buttons: 1, Data: []byte{50, 0, 255}},
	{Tick: base - 14, Seat: 255, Buttons: math.MaxUint32, Data: make([]byte, zones.MaxControls)},
	{Tick: base - 15, Seat: game.Nobody, Kind: zones.Command, Key: true, Rewind: 5, Data: make([]byte, protocol.MaxCommand)},
	{Tick: 1, Kind: zones.Dropped, Reason: zones.Stale},
	{Tick: base, Kind: zones.Join, Ticket: 9, Player: "ann", Team: "red", Data: []byte("x")},
	{Tick: base, Kind: zones.Leave},
	{Tick: base, Kind: zones.Absent},
	{Tick: base, Kind: zones.Present},
	{Tick: base - 20, Seat: 127, Kind: zones.Disconnect},
	{Tick: base, Seat: 126, Kind: zones.Reconnect},
	{Tick: base, Seat: game.Nobody, Kind: zones.End},
}

// The bytes are those of docs/reference/protocol.md.
func TestPackedBytes(t *testing.T) {
	e := entries[0]
	e.Tick--
	if got := protocol.AppendEntry(nil, base, &e); !bytes.Equal(got, []byte{0x10, 0x03, 0x0b, 0x32, 0x00, 0xff}) {
		t.Errorf("the entry is % x", got)
	}
	if got := protocol.AppendAction(nil, &e, 2*time.Millisecond); !bytes.Equal(got, []byte{0x00, 0xd0, 0x0f, 0x0b, 0x32, 0x00, 0xff}) {
		t.Errorf("the action is % x", got)
	}
}

// Version 0.1.0 reads the kind from the head's lower bits, and the seat with binary.Uvarint.
func TestTheLaterKindsArePackedAsEarlierOnes(t *testing.T) {
	got := protocol.AppendEntries(nil, base, []zones.Entry{{Tick: base, Seat: 2, Kind: zones.Disconnect},
		{Tick: base, Seat: 2, Kind: zones.Reconnect}, {Tick: base, Seat: game.Nobody, Kind: zones.End}})
	if !bytes.Equal(got, []byte{0x05, 0x83, 0x00, 0x06, 0x83, 0x00, 0x05, 0x80, 0x82, 0x80, 0x00}) {
		t.Errorf("the entries are % x", got)
	}
}

func TestEntriesSurvivePacking(t *testing.T) {
	got, err := protocol.ParseEntries(nil, base, protocol.AppendEntries(nil, base, entries))
	if err != nil || !reflect.DeepEqual(got, entries) {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, e := range entries {
		packed := protocol.AppendEntry(nil, base, &e)
		if _, err := protocol.ParseEntries(nil, base, packed[:len(packed)-1]); err == nil {
			t.Errorf("%+v parses without its last byte", e)
		}
	}
}

func TestAPlayerCanPackOnlyItsOwnActions(t *testing.T) {
	for _, e := range []zones.Entry{
		{Kind: zones.Dropped, Reason: zones.Late}, {Kind: zones.Join}, {Kind: zones.Leave}, {Kind: zones.Absent}, {Key: true},
		{Data: make([]byte, zones.MaxControls+1)}, {Kind: zones.Command, Data: make([]byte, protocol.MaxCommand+1)},
	} {
		if _, err := protocol.ParseActions(nil, 0, protocol.AppendAction(nil, &e, 0)); err == nil {
			t.Errorf("an action of kind %d with %d bytes parses", e.Kind, len(e.Data))
		}
	}
}

func FuzzEntries(f *testing.F) {
	for _, e := range entries {
		f.Add(protocol.AppendEntry(nil, base, &e))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		first, err := protocol.ParseEntries(nil, base, b)
		if err != nil {
			return
		}
		if again, err := protocol.ParseEntries(nil, base, protocol.AppendEntries(nil, base, first)); err != nil || !reflect.DeepEqual(first, again) {
			t.Errorf("%+v comes back as %+v, %v", first, again, err)
		}
	})
}

func FuzzActions(f *testing.F) {
	for _, e := range entries[:3] {
		f.Add(protocol.AppendAction(nil, &e, time.Second))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		first, err := protocol.ParseActions(nil, time.Hour, b)
		if err != nil {
			return
		}
		var packed []byte
		for _, a := range first {
			packed = protocol.AppendAction(packed, &a.Entry, time.Hour-a.Sent)
		}
		if again, err := protocol.ParseActions(nil, time.Hour, packed); err != nil || !reflect.DeepEqual(first, again) {
			t.Errorf("%+v comes back as %+v, %v", first, again, err)
		}
	})
}

func FuzzPass(f *testing.F) {
	want := protocol.Pass{Match: strings.Repeat("m", 64), Nonce: 1 << 63, Seat: game.Nobody, Ticket: 7, Delay: protocol.MaxDelay}
	data := want.UserData()
	if got, err := protocol.ParsePass(data); got != want || err != nil {
		f.Errorf("got %+v, %v", got, err)
	}
	f.Add(data[:])
	f.Fuzz(func(t *testing.T, b []byte) {
		var data [256]byte
		copy(data[:], b)
		if first, err := protocol.ParsePass(data); err == nil {
			if again, err := protocol.ParsePass(first.UserData()); again != first || err != nil {
				t.Errorf("%+v comes back as %+v, %v", first, again, err)
			}
		}
	})
}
