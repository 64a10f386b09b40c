package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tickmesh/tickmesh/internal/api"
)

type statusCmd struct {
	clusterFlags
	jsonFlag
}

func (*statusCmd) Help() string {
	return `Examples:

  tickmesh status
  tickmesh status --server nats://10.0.0.1:4222 --secret-file secret --json`
}

type status struct {
	Nodes   []api.Node  `json:"nodes"`
	Matches []api.Match `json:"matches"`
}

func (c *statusCmd) Run(ctx context.Context, e *env) error {
	client, err := c.connect(ctx, e)
	if err != nil {
		return err
	}
	defer client.Conn.Close()
	cluster, err := client.Status(ctx)
	if err != nil {
		return err
	}
	s := status{Nodes: cluster.Nodes, Matches: []api.Match{}}
	for after, more := "", true; more; {
		list, err := client.List(ctx, api.List{After: after})
		if err != nil {
			return err
		}
		s.Matches = append(s.Matches, list.Matches...)
		after, more = list.Next, list.Next != ""
	}
	return e.result(c.jsonFlag, s, s.text)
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
