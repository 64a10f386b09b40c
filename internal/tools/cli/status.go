package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
)

type statusCmd struct {
	Wait time.Duration `placeholder:"D" help:"Wait this long for the cluster to answer, and for every node to finish starting."`
	clusterFlags
	jsonFlag
}

func (*statusCmd) Help() string {
	return `Examples:

  tickmesh status
  tickmesh status --wait 30s
  tickmesh status --server nats://10.0.0.1:4222 --secret-file secret --json`
}

type status struct {
	Nodes   []api.Node  `json:"nodes"`
	Matches []api.Match `json:"matches"`
}

func (c *statusCmd) Run(ctx context.Context, e *env) error {
	var s status
	starting := func(err error) bool {
		return c.Wait > 0 && (errors.Is(err, nats.ErrNoServers) || errors.Is(err, errStarting) || api.Transient(err))
	}
	err := retry.Policy{Every: 200 * time.Millisecond, For: c.Wait, If: starting}.Do(ctx, func() (err error) {
		s, err = c.ask(ctx, e)
		if err != nil || c.Wait == 0 {
			return err
		}
		return s.started()
	})
	if err != nil {
		return err
	}
	return e.result(c.jsonFlag, s, s.text)
}

var errStarting = errors.New("still starting")

// started names the nodes that are starting, or that the one which answered has not heard from yet.
func (s status) started() error {
	var names []string
	for _, n := range s.Nodes {
		if n.Status == string(membership.Starting) || n.UDP == "" {
			names = append(names, n.Name)
		}
	}
	if len(names) > 0 {
		return fmt.Errorf("%w: %s", errStarting, strings.Join(names, ", "))
	}
	return nil
}

func (c *statusCmd) ask(ctx context.Context, e *env) (s status, err error) {
	client, err := c.connect(ctx, e)
	if err != nil {
		return s, err
	}
	defer client.Conn.Close()
	members, err := client.Status(ctx)
	if err != nil {
		return s, err
	}
	s = status{Nodes: members.Nodes, Matches: []api.Match{}}
	for after, more := "", true; more; {
		list, err := client.List(ctx, api.List{After: after})
		if err != nil {
			return s, err
		}
		s.Matches = append(s.Matches, list.Matches...)
		after, more = list.Next, list.Next != ""
	}
	return s, nil
}

func (s status) text(p *page) {
	p.row("NODE", "STATUS", "MATCHES", "PEERS", "UDP", "HTTP", "GAMES")
	for _, n := range s.Nodes {
		var games []string
		for _, name := range slices.Sorted(maps.Keys(n.Games)) {
			games = append(games, name+"@"+strings.Join(n.Games[name], ","))
		}
		if n.Full {
			n.Status += ", full"
		}
		p.row(n.Name, n.Status, n.Matches, n.Peers, n.UDP, n.HTTP, strings.Join(games, " "))
	}
	p.row()
	if len(s.Matches) == 0 {
		p.row("No matches.")
		return
	}
	p.row("MATCH", "GAME", "MODE", "NODE", "EPOCH", "SHOWN", "FINAL", "PLAYERS", "STATUS")
	for _, m := range s.Matches {
		connected := 0
		for _, player := range m.Players {
			if player.Connected {
				connected++
			}
		}
		if m.Reason != "" {
			m.Status += fmt.Sprintf(" (%s: %s)", m.Reason, m.Detail)
		}
		p.row(m.ID, m.Game, m.Mode, m.Node, m.Epoch, m.Shown, m.Final, fmt.Sprintf("%d of %d", connected, len(m.Players)), m.Status)
	}
}
