package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/lab"
	"github.com/tickmesh/tickmesh/zones"
)

type labCmd struct {
	Mode     []string      `group:"Matches" placeholder:"MODE" help:"The schemes to compare, of bucket, timewarp, trailing and lockstep (default: all that apply)."`
	Duration time.Duration `group:"Matches" default:"1m" help:"How long to play, in simulated time."`
	matchFlags
	Topology string `group:"Matches" default:"star" enum:"star,mesh" help:"star, or mesh: all are one team, and each scheme is also played with direct links."`
	MateLink string `group:"Players" placeholder:"SPEC-or-FILE" help:"The link between team-mates in a mesh."`
	Report   string `placeholder:"FILE.html" help:"Also write a page with plots: latencies, a sweep over the round trip, and an outage."`
	jsonFlag
}

func (*labCmd) Help() string {
	return `It plays the same game, inputs and links under each scheme, and needs no cluster. The same seed gives the same result. Without --link, players are on ` + lab.DefaultLink + `, and without --mate-link team-mates on ` + lab.DefaultMateLink + `. It exits with 3 if a run breaks a guarantee.

Examples:

  tickmesh lab --report lab.html
  tickmesh lab --mode bucket,timewarp --link rtt=40ms --link rtt=300ms,loss=2% --json
  tickmesh lab --topology mesh --link rtt=100ms --mate-link rtt=20ms
  tickmesh lab --replication state --inputs play.csv --link 5g.csv`
}

func (c *labCmd) Run(ctx context.Context, e *env) error {
	if _, _, err := e.useModule(&c.Game); err != nil {
		return err
	}
	config, err := c.config(e.games)
	if err != nil {
		return usage(err)
	}
	result, err := lab.Compare(ctx, config)
	if err != nil {
		return usage(err)
	}
	err = e.result(c.jsonFlag, result, func(p *page) { p.lines(result) })
	if err == nil && c.Report != "" {
		var page bytes.Buffer
		if err = result.WriteHTML(ctx, &page); err == nil {
			err = os.WriteFile(c.Report, page.Bytes(), 0o644)
		}
	}
	return verdict(result, err)
}

func (c *labCmd) config(games protocol.Games) (lab.Config, error) {
	config := lab.Config{Options: c.Options, Matches: c.Matches, Players: c.Players, Duration: c.Duration,
		Seed: c.Seed, Inputs: c.Inputs, Links: c.Link, Mesh: c.Topology == "mesh", MateLink: c.MateLink}
	var known bool
	config.Game, known = games.Named(c.Game)
	if !known {
		return config, fmt.Errorf("game: this program has none called %q", c.Game)
	}
	if c.Matches == 0 || c.Players == 0 || c.Duration == 0 {
		return config, errors.New("matches, players and duration must be above zero")
	}
	if c.Game == arena.Game.Name && c.Options == "" {
		config.Options = `{"frags":0}` // so that every scheme plays for the whole duration
	}
	for _, mode := range c.Mode {
		config.Modes = append(config.Modes, zones.Mode(mode))
	}
	// Bucket takes every flag. The lab gives each scheme those that it has.
	spec, err := c.settings(string(zones.Bucket)).Spec()
	if err == nil {
		config.StateReplication, config.Budget = spec.StateReplication, spec.Budget
		config.Zone, err = protocol.ConfigOf(spec)
	}
	return config, err
}
