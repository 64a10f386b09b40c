package cli

import (
	"cmp"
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
	Wait   time.Duration `placeholder:"D" help:"Wait this long for the cluster to answer, and for every node to finish starting."`
	Search string        `placeholder:"TEXT" help:"List only the matches with this in a player's name, or at the start of the id or a label."`
	Worst  uint          `placeholder:"N" help:"List only so many matches, those in the worst trouble first."`
	clusterFlags
	jsonFlag
}

func (*statusCmd) Help() string {
	return `Examples:

  tickmesh status
  tickmesh status --wait 30s
  tickmesh status --worst 10
  tickmesh status --server nats://10.0.0.1:4222 --secret-file secret --json`
}

type status struct {
	api.Cluster
	Matches    []api.Match `json:"matches"`
	Unanswered []string    `json:"unanswered,omitempty"`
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
	s = status{Cluster: members, Matches: []api.Match{}}
	for request := (api.List{Search: c.Search}); ; {
		if c.Worst > 0 {
			request.Sort, request.Limit = "trouble", int(min(c.Worst-uint(len(s.Matches)), statusPage))
		}
		list, err := client.List(ctx, request)
		if err != nil {
			return s, err
		}
		s.Matches, s.Unanswered = append(s.Matches, list.Matches...), append(s.Unanswered, list.Unanswered...)
		if request.After = list.Next; list.Next == "" || c.Worst > 0 && uint(len(s.Matches)) >= c.Worst {
			slices.Sort(s.Unanswered)
			s.Unanswered = slices.Compact(s.Unanswered)
			return s, nil
		}
	}
}

const (
	statusPage = 100
	// missing stands for a figure that was not measured.
	missing = "-"
)

func figure(known bool, value any) any {
	if known {
		return value
	}
	return missing
}

func (s status) text(p *page) {
	if s.NoQuorum {
		p.row("ALARM: the store is out of reach, or has no quorum. Matches pause until a majority of its nodes is back.")
		p.row()
	}
	s.nodesText(p)
	p.row()
	if len(s.Unanswered) > 0 {
		p.row("The matches of these nodes may be missing, as they have not answered: " + strings.Join(s.Unanswered, ", "))
	}
	if len(s.Matches) == 0 {
		p.row("No matches.")
		return
	}
	p.row("MATCH", "GAME", "MODE", "NODE", "EPOCH", "SHOWN", "FINAL", "PLAYERS", "STATUS")
	for _, m := range s.Matches {
		if m.Reason != "" {
			m.Status += fmt.Sprintf(" (%s: %s)", m.Reason, m.Detail)
		} else if t := m.Trouble; t != nil {
			m.Status += fmt.Sprintf(" (%s: %s)", t.Cause, t.Detail)
		}
		measured := m.Seated != nil && !m.Unmeasured // a node of version 0.1.0 measures nothing
		players := fmt.Sprintf("%v of %d", figure(m.Connected != nil, *cmp.Or(m.Connected, new(0))), *cmp.Or(m.Seated, new(len(m.Players))))
		p.row(m.ID, m.Game, m.Mode, m.Node, m.Epoch, figure(measured, m.Shown), figure(measured, m.Final), players, m.Status)
	}
}

func (s status) nodesText(p *page) {
	p.row("NODE", "STATUS", "MATCHES", "ZONES", "PEERS", "CPU", "REGION", "DOMAIN", "UDP", "HTTP", "GAMES")
	for _, n := range s.Nodes {
		var games []string
		for _, name := range slices.Sorted(maps.Keys(n.Games)) {
			games = append(games, name+"@"+strings.Join(n.Games[name], ","))
		}
		if n.Full {
			n.Status += ", full"
		}
		if n.Limit != "" {
			n.Status += " (" + n.Limit + ")"
		}
		p.row(n.Name, n.Status, figure(!n.Uncounted, n.Matches), figure(!n.Uncounted && n.Zones >= n.Matches, n.Zones), figure(n.UDP != "", n.Peers),
			figure(n.Cores > 0, fmt.Sprint(n.CPU, "%")), cmp.Or(n.Region, missing), cmp.Or(n.Domain, missing), n.UDP, n.HTTP, strings.Join(games, " "))
	}
	for _, name := range s.Lost {
		p.row(name, "lost", missing, missing, missing, missing, missing, missing, missing, missing, missing)
	}
}
