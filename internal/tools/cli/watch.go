package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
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
		return usage(fmt.Errorf("%.80q is not a match's id: %s", c.Match, protocol.IDRule))
	}
	if err := protocol.CheckID("--zone", c.Zone); err != nil {
		return usage(err)
	}
	client, err := c.connect(ctx, e)
	if err != nil {
		return err
	}
	defer client.Conn.Close()
	// Subscribing comes first, so that the end cannot fall between the question and the answer.
	messages, err := c.subscribe(client.Conn)
	if err != nil {
		return err
	}
	w := watcher{match: c.Match, print: func(line any) error { return e.encode(line, "") }}
	m, err := client.Get(ctx, c.Match)
	if err != nil {
		return err
	}
	if len(m.Zones) > 0 {
		w.own = protocol.MainZone
	}
	w.secondary = c.Zone != protocol.MainZone
	if !w.secondary {
		w.epoch = m.Epoch
	} else if !slices.ContainsFunc(m.Zones, func(z api.ZoneStatus) bool { return z.Name == c.Zone }) {
		return usage(fmt.Errorf("--zone: match %s has no zone %s", c.Match, c.Zone))
	}
	w.nonce = m.Nonce
	// A reader that has missed the end must not go on with the next match that has the id.
	ask := func() (api.Match, bool, error) {
		latest, err := client.Get(ctx, c.Match)
		replaced := err == nil && w.ofAnother(latest.Nonce)
		if replaced {
			latest, err = client.GetEarlier(ctx, c.Match, w.nonce)
		}
		return latest, replaced, err
	}
	w.replaced = func() bool {
		own, replaced, err := ask()
		if replaced && err == nil {
			m = own
		}
		return replaced
	}
	for !w.over() && m.Status != api.StatusOf(pb.Phase_PHASE_ENDED) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case msg := <-messages:
			err = w.take(msg)
		case <-time.After(watchSilence):
			m, _, err = ask()
			if api.Transient(err) {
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

func (c *watchCmd) subscribe(conn *nats.Conn) (<-chan *nats.Msg, error) {
	messages := make(chan *nats.Msg, watchQueue)
	_, frames := conn.ChanSubscribe(api.StateSubject(c.Match, c.Zone), messages)
	_, events := conn.ChanSubscribe(api.EventSubject(c.Match, "*"), messages)
	return messages, cmp.Or(frames, events)
}
