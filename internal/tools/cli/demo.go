package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/tools/bots"
	"github.com/tickmesh/tickmesh/internal/tools/demo"
)

const (
	demoLink    = "rtt=60ms,jitter=5ms,loss=1%"
	demoSample  = "0.25"
	demoMatches = 2 // in each mode
	demoPlayers = 4
	// minKillDuration leaves time to play both before the kill and after the takeover.
	minKillDuration = 2 * time.Second
)

type demoCmd struct {
	Duration    time.Duration `default:"15s" help:"How long the bots play."`
	Kill        bool          `help:"Kill a node that runs a match, half way through, and show the takeover."`
	OTLP        string        `name:"otlp" placeholder:"URL" help:"Send traces of a quarter of the commands to this OTLP/HTTP endpoint."`
	Game        string        `default:"${game}" help:"The game to play: its name, or a module's file."`
	Replication string        `placeholder:"KIND" help:"state or inputs (default: state, if the game has an entity view)."`
	Options     string        `placeholder:"JSON" help:"Options for the game."`
	Play        bool          `help:"Stay up, and serve the playground for a browser."`
	Port        uint16        `placeholder:"N" help:"The playground's port (default: 7440, or a free one if that is taken)."`
	playerFlags
	jsonFlag
}

func (*demoCmd) Help() string {
	return `It starts three nodes on free loopback ports, in a temporary folder. Bots play two matches in bucket and two in timewarp, by default over the link ` + demoLink + `.

Examples:

  tickmesh demo
  tickmesh demo --play
  tickmesh demo --play --game plaza
  tickmesh demo --kill
  tickmesh demo --otlp http://127.0.0.1:4318 --link rtt=200ms,loss=5%`
}

func (c *demoCmd) Run(ctx context.Context, e *env) error {
	scenario, nodes, err := c.plan(e)
	if err != nil {
		return err
	}
	if c.Play {
		return c.play(ctx, e, nodes)
	}
	e.say("starting three nodes")
	cluster, err := demo.Start(ctx, nodes)
	if err != nil {
		return err
	}
	for _, n := range cluster.Nodes() {
		e.say("%s is ready: %s, http://%s/metrics", n.Name, n.NATSURL, n.HTTP)
	}
	e.say("bots play %s in %s for %v, over %s", c.Game, strings.Join(demo.Modes, " and "), c.Duration, strings.Join(scenario.Bots.Links, " and "))
	report, err := cluster.Play(ctx, scenario)
	err = errors.Join(err, cluster.Stop())
	if err != nil && report.Connected == 0 {
		return err
	}
	err = errors.Join(err, e.result(c.jsonFlag, report, func(p *page) { demoText(p, report) }))
	if u, bad := url.Parse(c.OTLP); c.OTLP != "" && bad == nil {
		e.say("traces were sent to %s; in Jaeger, usually at http://%s, search the service tickmesh for the operation command",
			redact(c.OTLP), net.JoinHostPort(u.Hostname(), "16686"))
	}
	return verdict(report.Report, err)
}

// plan checks all that can be wrong before any process is started.
func (c *demoCmd) plan(e *env) (scenario demo.Scenario, nodes demo.Options, err error) {
	file, _, err := e.useModule(&c.Game)
	if err != nil {
		return scenario, nodes, err
	}
	if file != "" && c.Play {
		return scenario, nodes, usage(errors.New("--play: the playground draws only the bundled games; `dev` serves a page for a module"))
	} else if file != "" {
		nodes.Args = []string{"--game", strings.ReplaceAll(file, ",", `\,`), "--game-public"}
	}
	g, ok := e.games.Named(c.Game)
	if !ok {
		return scenario, nodes, usage(fmt.Errorf("--game: this program has no %q; `version` lists its games", c.Game))
	}
	if c.Kill && c.Duration < minKillDuration {
		return scenario, nodes, usage(fmt.Errorf("--duration: with --kill it must be at least %v", minKillDuration))
	}
	if c.OTLP != "" {
		if _, err := (node.Config{Name: "demo", OTLP: c.OTLP}).Resolve(); err != nil {
			return scenario, nodes, usage(err)
		}
		nodes.Args = append(nodes.Args, "--otlp", c.OTLP, "--trace-sample", demoSample)
	}
	match := matchFlags{Game: c.Game, Replication: c.Replication, Options: c.Options}
	o := bots.Options{Games: e.games, Matches: demoMatches, Players: demoPlayers, Settings: match.settings(""),
		Duration: c.Duration, Seed: c.Seed, Inputs: c.Inputs, Links: c.Link}
	if len(o.Links) == 0 {
		o.Links = []string{demoLink}
	}
	if g.MaxPlayers > 0 {
		o.Players = min(o.Players, g.MaxPlayers)
	}
	return demo.Scenario{
		Bots: o, Kill: c.Kill,
		Progress: func(p bots.Progress) { e.progress("%s", progressLine(p)) },
		Killed: func(node string, matches []string) {
			e.say("killed %s, which ran %s", node, strings.Join(matches, " and "))
		},
		TookOver: func(t demo.Takeover) { e.say("%s took over %s after %.0f ms", t.Node, t.Match, t.After) },
	}, nodes, checkBots(o)
}

func demoText(p *page, r demo.Report) {
	for _, run := range r.Runs {
		p.row()
		p.row("== " + run.Mode + " ==")
		p.lines(run.Report)
	}
	if r.Kill != nil {
		p.row()
		p.row("== " + r.Kill.Node + " was killed ==")
		p.row("match", "went on at", "epoch", "after", "players' longest gap")
		for _, t := range r.Kill.Takeovers {
			p.row(t.Match, t.Node, t.Epoch, fmt.Sprintf("%.0f ms", t.After), fmt.Sprintf("%.0f ms", t.Gap))
		}
	}
	c := r.Commands
	p.row()
	p.row(fmt.Sprintf("In all: %d players, %d commands, %d dropped, %d duplicated, %d unaccounted, %d desyncs.",
		r.Connected, c.Issued, c.Dropped, c.Duplicated, c.Unaccounted, r.Desyncs))
}
