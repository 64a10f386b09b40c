package nodetest

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

// Passing reports whether a failure is one that a busy machine can cause, and that passes: the manual
// says to repeat the request, or no node has CPU to spare for a new match.
func Passing(err error) bool {
	return api.Transient(err) || api.Code(err) == protocol.Full && !strings.Contains(err.Error(), "seats")
}

// Try repeats a request while its failure is Passing, within the limits of a testkit.Outage. The first
// tries are short, since one may have gone to a node that has died.
func Try[Request, Reply any](t testing.TB, call func(context.Context, Request) (Reply, error), request Request) (Reply, error) {
	t.Helper()
	var outage testkit.Outage
	for limit := 2 * time.Second; ; {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		reply, err := call(ctx, request)
		cancel()
		unanswered := errors.Is(err, context.DeadlineExceeded)
		if !unanswered && !Passing(err) || !outage.Repeat(t, err.Error(), api.Code(err) == protocol.Full) {
			return reply, err
		}
		if unanswered {
			limit *= 2
		}
	}
}

// Insist is Try for a request that must succeed.
func Insist[Request, Reply any](t testing.TB, call func(context.Context, Request) (Reply, error), request Request) Reply {
	t.Helper()
	reply, err := Try(t, call, request)
	if err != nil {
		t.Fatalf("%+v: %v", request, err)
	}
	return reply
}

// Kick removes a player, and returns the match. A kick that is slow is repeated, and
// may then find the player gone. One that is quick has no such excuse.
func Kick(t testing.TB, c api.Client, match, player string) api.Match {
	t.Helper()
	const slow = 400 * time.Millisecond // the least that a takeover takes
	began := time.Now()
	m, err := Try(t, c.Kick, api.Kick{ID: match, Player: player})
	if api.Code(err) == protocol.NotFound && time.Since(began) > slow {
		return Insist(t, c.Get, match)
	} else if err != nil {
		t.Fatalf("the kick of %s: %v", player, err)
	}
	return m
}
