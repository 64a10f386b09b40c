package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
)

const (
	storePoll = 500 * time.Millisecond
	// storeSilence is how long the store may fail to answer, as it does while it elects leaders.
	storeSilence = 30 * time.Second
)

type storeCmd struct {
	Streams     int      `help:"Raise the number of journal streams. By default --add raises it to one for each store node." placeholder:"N"`
	Add         []string `help:"Running nodes that are to hold replicas too." placeholder:"NODE"`
	Remove      []string `help:"Store nodes whose replicas are to move to the others. They may be dead." placeholder:"NODE"`
	DeleteEnded bool     `help:"Go ahead even if the streams become so small that ended matches are deleted early."`
	clusterFlags
	jsonFlag
}

func (*storeCmd) Help() string {
	return `Matches go on meanwhile. The command waits until every replica has moved; Ctrl-C ends the wait, and not the change. The number of streams cannot be lowered, and after any change no node of 0.1.0 can start.

Examples:

  tickmesh store
  tickmesh store --add d,e
  tickmesh store --streams 12
  tickmesh store --remove d,e`
}

func (c *storeCmd) Run(ctx context.Context, e *env) error {
	if c.Streams < 0 {
		return usage(errors.New("--streams: it cannot be negative"))
	}
	client, err := c.connect(ctx, e)
	if err != nil {
		return err
	}
	defer client.Conn.Close()
	var s api.Store
	if c.Streams == 0 && len(c.Add)+len(c.Remove) == 0 {
		s, err = client.Store(ctx)
	} else {
		s, err = c.change(ctx, e, client)
	}
	if err != nil {
		return err
	}
	return e.result(c.jsonFlag, s, func(p *page) { printStore(p, s) })
}

func (c *storeCmd) change(ctx context.Context, e *env, client api.Client) (s api.Store, err error) {
	if _, err := client.Status(ctx); err != nil {
		return s, err
	}
	patiently := retry.Policy{Every: storePoll, For: storeSilence, If: api.Transient}
	err = patiently.Do(ctx, func() (err error) {
		s, err = client.ChangeStore(ctx, api.ChangeStore{Streams: c.Streams, Add: c.Add, Remove: c.Remove, DeleteEnded: c.DeleteEnded})
		return err
	})
	for err == nil && !s.Settled {
		moving := 0
		for _, stream := range s.Streams {
			moving += min(len(stream.Target), 1)
		}
		e.progress("%d streams have yet to move, and %d nodes to leave", moving, len(s.Leaving))
		if !retry.Sleep(ctx, storePoll) {
			return s, ctx.Err()
		}
		err = patiently.Do(ctx, func() (err error) {
			s, err = client.Store(ctx)
			return err
		})
	}
	return s, err
}

func printStore(p *page, s api.Store) {
	var nodes []string
	for _, n := range s.Nodes {
		if nodes = append(nodes, n.Name); n.Zone != "" {
			nodes[len(nodes)-1] += " (" + n.Zone + ")"
		}
	}
	p.row(fmt.Sprintf("The journal has %d streams, on %s.", s.Journals, cmp.Or(strings.Join(nodes, ", "), "an outside NATS")))
	if len(s.Leaving) > 0 {
		p.row("Still leaving the store: " + strings.Join(s.Leaving, ", ") + ".")
	}
	for _, zone := range s.AtRisk {
		p.row("The loss of the failure domain " + zone + " would stop the store.")
	}
	list := func(names ...string) string { return cmp.Or(strings.Join(names, ","), "-") }
	p.row("STREAM", "USED", "LEADER", "REPLICAS", "BEHIND", "MOVING TO")
	for _, st := range s.Streams {
		p.row(st.Name, inBytes(int64(st.Bytes)), list(st.Leader), list(st.Nodes...), list(st.Behind...), list(st.Target...))
	}
}
