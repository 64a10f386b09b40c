package client_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/client"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
)

func TestARematchAndAKicksReason(t *testing.T) {
	r := newRig(t, api.Settings{Game: "relay", MinPlayers: new(3)})
	r.refuses(nil, client.Options{RematchWait: 10*time.Minute + 1}, client.Invalid)
	var rematches atomic.Int32
	o := client.Options{RematchWait: 10 * time.Minute, OnRematch: func() { rematches.Add(1) }}
	ann, bob := r.connect(r.token("ann"), o), r.connect(r.token("bob"), o)
	nodetest.Insist(t, r.Start, api.Ref{ID: "m"})
	r.say(ann, "one")
	r.hears(bob, "one")
	nodetest.Insist(t, r.End, "m")
	r.await("the end", func() bool {
		_, err := ann.Command(nil)
		return errors.Is(err, client.Ended)
	})

	next := nodetest.Insist(t, r.Rematch, api.Ref{ID: "m", Nonce: r.match.Nonce})
	r.await("the rematch", func() bool { return rematches.Load() == 2 && ann.Info().Phase == client.PhaseRunning })
	r.say(ann, "two")
	r.hears(bob, "one", "two")
	if info := ann.Info(); info.Reconnects+info.Desyncs > 0 || next.RematchOf != r.match.Nonce {
		t.Errorf("ann is at %+v, in %+v", info, next)
	}

	nodetest.Insist(t, r.Kick, api.Kick{ID: "m", Player: "bob", Reason: "be nice"})
	r.ends(bob, client.Removed)
	if e, _ := errors.AsType[*client.Error](bob.Err()); e.Detail != "be nice" {
		t.Errorf("bob is told %v", e)
	}
	nodetest.Insist(t, r.End, "m")
	if err := ann.Leave(r.ctx); err != nil {
		t.Errorf("leaving after the end gives %v", err)
	}
}

func TestAnOldAppGetsAMatchOfItsVersion(t *testing.T) {
	t.Parallel()
	newer := relay.Game
	newer.Version = "2"
	r := rigOn(t, nodetest.Start(t, 1, node.Config{}, newer, relay.Game), api.Settings{Game: "relay", Version: "1"})
	r.join("ann")
	usual := nodetest.Insist(t, r.Create, api.Create{Settings: api.Settings{Game: "relay"}})
	_, err := r.Create(r.ctx, api.Create{ID: "unknown", Settings: api.Settings{Game: "relay", Version: "3"}})
	if r.match.Version != "1" || usual.Version != "2" || err == nil || !strings.HasPrefix(err.Error(), "invalid: version: ") {
		t.Errorf("the versions are %s and %s, and an unknown one gives %v", r.match.Version, usual.Version, err)
	}
}
