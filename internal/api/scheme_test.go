package api

import (
	"fmt"
	"testing"

	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// What a reply says of a match's timing must make the same match again.
func FuzzTiming(f *testing.F) {
	f.Add("60Hz", "50ms")
	f.Add("16.666666ms", "0.4s")
	f.Add("128 hz", "")
	f.Fuzz(func(t *testing.T, tick, window string) {
		var spec, again pb.Spec
		if (Scheme{Tick: tick, Window: window}).apply(&spec) != nil {
			return
		}
		reply := schemeOf(&spec)
		if err := reply.apply(&again); err != nil || again.Tick != spec.Tick || again.TickNanos != spec.TickNanos || spec.TickNanos >= 1000 {
			t.Errorf("%q and %q give %+v, and that gives %+v (%v)", tick, window, reply, schemeOf(&again), err)
		}
	})
}

func FuzzNonce(f *testing.F) {
	f.Add("00000000000000Ff")
	f.Add("0")
	f.Fuzz(func(t *testing.T, text string) {
		nonce, err := ParseNonce(text)
		if err == nil && text != "" && must(ParseNonce(fmt.Sprintf("%016x", nonce))) != nonce {
			t.Errorf("%q is %x", text, nonce)
		}
	})
}
