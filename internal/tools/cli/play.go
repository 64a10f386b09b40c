package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/tickmesh/tickmesh/internal/tools/demo"
	"github.com/tickmesh/tickmesh/internal/tools/demo/moves"
	"github.com/tickmesh/tickmesh/internal/tools/playground"
)

// playgroundPort stays the same from run to run, so that a page that was left open finds the next demo.
const playgroundPort = 7440

// play is `demo --play`. Being interrupted is how it ends, and no failure.
func (c *demoCmd) play(ctx context.Context, e *env, nodes demo.Options) error {
	games, err := c.playable(e)
	if err != nil {
		return usage(err)
	}
	if c.Kill || len(c.Link) > 0 || len(c.Inputs) > 0 || c.Options != "" || c.Replication != "" {
		return usage(errors.New("--play: the page has its own button, sliders, matches and bots, so leave out --kill, --link, --inputs, --options and --replication"))
	}
	listener, err := listenForPages(c.Port, playgroundPort)
	if err != nil {
		return fmt.Errorf("--port: %w", err)
	}
	defer listener.Close()
	if u, err := url.Parse(c.OTLP); c.OTLP != "" && err == nil {
		nodes.Args = append(nodes.Args, "--jaeger-url", "http://"+net.JoinHostPort(u.Hostname(), "16686"))
	}
	nodes.ClientModules = moves.For(e.games)
	e.say("starting three nodes")
	cluster, err := demo.Start(ctx, nodes)
	if err != nil {
		return err
	}
	places := struct {
		Playground string   `json:"playground"`
		Inspectors []string `json:"inspectors"`
		NATS       string   `json:"nats"`
	}{Playground: "http://" + listener.Addr().String() + "/", NATS: cluster.URL()}
	for _, n := range cluster.Nodes() {
		places.Inspectors = append(places.Inspectors, "http://"+n.HTTP+"/inspect/")
	}
	err = e.result(c.jsonFlag, places, func(p *page) {
		p.row("playground", places.Playground)
		p.row("inspector", places.Inspectors[0])
		p.row("NATS", places.NATS)
	})
	if err == nil {
		e.say("open the playground in a browser; Ctrl-C stops the demo")
		err = playground.Serve(ctx, listener, cluster, games, e.say)
	}
	return errors.Join(err, cluster.Stop())
}

// playable returns the games that the page offers, the one to open first.
func (c *demoCmd) playable(e *env) ([]string, error) {
	games := playground.Games(e.games)
	switch i := slices.Index(games, c.Game); {
	case len(games) == 0:
		return nil, errors.New("--play: the playground draws arena, which this program does not have; without --play, bots play its own game")
	case i >= 0:
		games[0], games[i] = games[i], games[0]
	case c.Game != e.games[0].Name: // which is the flag's default
		return nil, fmt.Errorf("--game: the playground draws %s, and not %s", strings.Join(games, " and "), c.Game)
	}
	return games, nil
}

// listenForPages listens on loopback. If no port was chosen, it takes the usual one, or else a free one.
func listenForPages(chosen, usual uint16) (net.Listener, error) {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", cmp.Or(chosen, usual)))
	if err != nil && chosen == 0 {
		return net.Listen("tcp", "127.0.0.1:0")
	}
	return listener, err
}
