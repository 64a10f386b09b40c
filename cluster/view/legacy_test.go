package view

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

// The rolling upgrade in tests/faults runs the real 0.1.0. Here its messages are made by hand.

var oldNode = membership.Member{Name: "old", Status: membership.Ready}

func TestANodeOf010GetsEverythingOnlyWhileItLives(t *testing.T) {
	v := New(membership.Member{Name: "a"}, 0)
	changed := func() bool {
		v.Own(Listing{Match: fmt.Sprint(len(v.self.entries)), Info: []byte{1}})
		return slices.ContainsFunc(v.TakeOutput().Messages, func(m Message) bool { return m.To == "" && m.Changes != nil && m.Changes.Set[0].Info != nil })
	}
	if changed() {
		t.Error("a change is broadcast before it has come")
	}
	v.Receive(0, Message{From: oldNode.Address(), Beat: &beat{Member: &oldNode}})
	v.Tick(HeartbeatEvery)
	if !slices.ContainsFunc(v.TakeOutput().Messages, func(m Message) bool {
		return m.To == "" && m.Beat.Digest == 1 && m.Beat.Member != nil && m.Beat.Echoes[0].To == oldNode.Address()
	}) {
		t.Error("it gets no heartbeat that shows what it lacks")
	}
	if !changed() {
		t.Error("it is not told of a change")
	}
	v.Receive(HeartbeatEvery, Message{From: oldNode.Address(), Bye: true})
	if changed() {
		t.Error("a change is broadcast after it has gone")
	}
}

func TestLargeDirectoryComesInParts(t *testing.T) {
	a, b := New(oldNode, 0), New(membership.Member{Name: "b"}, 0)
	for i := range 30 {
		a.Own(Listing{Match: fmt.Sprint(i), Info: make([]byte, MaxInfo)})
	}
	a.Receive(0, Message{From: b.self.address, Resend: true})
	parts := a.TakeOutput().Messages
	for i := range parts {
		parts[i].Revision = 0
	}
	for _, m := range slices.Delete(slices.Clone(parts), 1, 2) {
		b.Receive(0, m)
	}
	if len(b.listed) != 0 {
		t.Fatal("a copy with a part missing was used")
	}
	for _, m := range parts {
		if n := len(Encode(m)); n > 1<<20 {
			t.Fatalf("a part of %d bytes", n)
		}
		b.Receive(0, m)
	}
	if len(b.listed) != 30 {
		t.Fatal(len(b.listed))
	}
}
