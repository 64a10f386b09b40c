package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"

	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/tools/demo"
	"github.com/tickmesh/tickmesh/internal/tools/demo/moves"
	"github.com/tickmesh/tickmesh/internal/tools/playground"
)

// play is `demo --play`. Being interrupted is how it ends, and no failure.
func (c *demoCmd) play(ctx context.Context, e *env, nodes demo.Options) error {
	if _, ok := e.games.Find(arena.Game.Name, arena.Game.Version); !ok {
		return usage(errors.New("--play: the playground draws arena, which this program does not have; without --play, bots play its own game"))
	}
	if c.Kill || len(c.Link) > 0 || len(c.Inputs) > 0 || c.Options != "" || c.Replication != "" {
		return usage(errors.New("--play: the page has its own button, sliders, matches and bots, so leave out --kill, --link, --inputs, --options and --replication"))
	}
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", c.Port))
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
		err = playground.Serve(ctx, listener, cluster, e.say)
	}
	return errors.Join(err, cluster.Stop())
}
