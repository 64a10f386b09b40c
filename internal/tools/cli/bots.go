package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/internal/sim/play"
	"github.com/tickmesh/tickmesh/internal/tools/bots"
)

type botsCmd struct {
	Match    string        `group:"Matches" placeholder:"ID" help:"Join this match, and create none."`
	Mode     string        `group:"Matches" placeholder:"timewarp" help:"bucket, timewarp, trailing or lockstep."`
	Duration time.Duration `group:"Matches" default:"20s" help:"How long to play."`
	matchFlags
	Simulate *int   `group:"Players" placeholder:"N" help:"How many bots run the game and check hashes (default: all). The others cost less."`
	Teams    int    `group:"Players" placeholder:"N" help:"Put each match's players in so many teams, in turn."`
	Topology string `group:"Matches" placeholder:"star" help:"star, or mesh: team-mates also link directly."`
	Region   string `group:"Matches" placeholder:"NAME" help:"The region in which to create them."`
	MateLink string `group:"Players" placeholder:"SPEC-or-FILE" help:"The link between team-mates in a mesh."`
	Direct   bool   `group:"Players" help:"Connect each player to its match's node, and not to all nodes in turn."`
	clusterFlags
	jsonFlag
}

func (*botsCmd) Help() string {
	return `It exits with 3 on a desync, a duplicated or unaccounted command, a wrong key event, or a player who lost its seat. Otherwise it exits with 4 if the load was not held: the cluster refused matches or players, or was slower than the links and settings explain.

Examples:

  tickmesh bots --matches 4 --players 8 --duration 60s
  tickmesh bots --mode bucket --link rtt=60ms,jitter=5ms,loss=1% --json
  tickmesh bots --matches 125 --simulate 16
  tickmesh bots --match duel-1 --players 1 --inputs play.csv`
}

func (c *botsCmd) Run(ctx context.Context, e *env) error {
	file, version, err := e.useModule(&c.Game)
	if err != nil {
		return err
	}
	o := bots.Options{
		Games: e.games, Matches: c.Matches, Players: c.Players, Settings: c.settings(c.Mode), Match: c.Match,
		Duration: c.Duration, Seed: c.Seed, Inputs: c.Inputs, Links: c.Link, Direct: c.Direct, Teams: c.Teams, MateLink: c.MateLink,
		SkipRefused: true,
	}
	o.Settings.Topology, o.Settings.Region = c.Topology, c.Region
	if c.Match != "" && c.Game == e.games[0].Name {
		o.Settings.Game = "" // only the default, or a module for the bots to run
	} else if file != "" {
		o.Settings.Version = version
	}
	if c.Simulate != nil {
		o.Simulate = cmp.Or(*c.Simulate, -1) // Options takes zero for all
	}
	if err := checkBots(o); err != nil {
		return err
	}
	client, err := c.connect(ctx, e)
	if err != nil {
		return err
	}
	defer client.Conn.Close()
	o.NATS = client.Conn
	report, err := bots.Run(ctx, o, func(p bots.Progress) { e.progress("%s", progressLine(p)) })
	if err != nil && report.Connected == 0 {
		return err
	}
	err = verdict(report, errors.Join(err, e.result(c.jsonFlag, report, func(p *page) { p.lines(report) })))
	if err == nil && report.Load.Err() != nil {
		return exitError{report.Load.Err(), exitNotHeld}
	}
	return err
}

// checkBots also refuses zeros, which Options would take for "unset".
func checkBots(o bots.Options) error {
	for name, value := range map[string]int64{"matches": int64(o.Matches), "players": int64(o.Players), "duration": int64(o.Duration)} {
		if value == 0 {
			return usage(fmt.Errorf("%s: it must be above zero", name))
		}
	}
	if err := o.Check(); err != nil {
		return usage(err)
	}
	return nil
}

// verdict judges only a run that was completed: in any other, commands are still on their way.
func verdict(report interface{ Err() error }, err error) error {
	if err == nil && report.Err() != nil {
		return unsound(report.Err())
	}
	return err
}

func progressLine(p bots.Progress) string {
	r := p.Report
	if p.Stage < bots.Playing {
		return fmt.Sprintf("%v: %d of %d players", p.Stage, r.Connected, r.Players)
	}
	return fmt.Sprintf("%v %.0f/%.0f s: %d players, %d commands, confirm p95 %s, desyncs %s",
		p.Stage, p.Played.Seconds(), p.Duration.Seconds(), r.Connected, r.Commands.Issued,
		play.Figure(r.Latency.Confirm.Count > 0, "%.0f ms", r.Latency.Confirm.P95), play.Figure(r.HashesChecked > 0, "%d", r.Desyncs))
}
