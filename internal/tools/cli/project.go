package cli

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"

	"github.com/tickmesh/tickmesh/internal/tools/dev"
	"github.com/tickmesh/tickmesh/internal/tools/project"
)

type newCmd struct {
	Name string `arg:"" help:"The folder to make. Its name is the game's."`
	Lang string `default:"go" enum:"go,rust,c" help:"The language of the rules: go, rust or c."`
}

func (*newCmd) Help() string {
	return `The project has rules, a page and a backend, and a copy of all that they need of tickmesh.

Examples:

  tickmesh new coins --lang rust
  tickmesh dev coins`
}

func (c *newCmd) Run(e *env) error {
	if err := project.Write(project.Options{Dir: c.Name, Language: c.Lang, Sources: e.sources, Release: release()}); err != nil {
		return usage(err)
	}
	e.say("made %s; to play it, run: %s dev %s", c.Name, e.program, c.Name)
	return nil
}

type devCmd struct {
	Dir      string `arg:"" optional:"" default:"." help:"The project's folder (default: this one)."`
	Port     uint16 `default:"8080" help:"The page's port on loopback. 0 takes a free one."`
	NATSPort uint16 `name:"nats-port" default:"0" help:"The port of its NATS, for other backends and commands. 0 takes a free one."`
	jsonFlag
}

func (*devCmd) Help() string {
	return `It builds the folder rules, and runs it on one node, with the page in web and the backend in backend/main.js or backend/main.go.

After an edit of the rules, a running match goes on with the new ones if its state still loads. Otherwise its players get a new match. If the rules do not build, the old ones play on.

Ctrl-C stops it. Nothing is stored.`
}

func (c *devCmd) Run(ctx context.Context, e *env) error {
	if err := dev.Check(c.Dir); err != nil {
		return usage(err)
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", c.Port))
	if err != nil {
		return fmt.Errorf("%w; choose another port with --port", err)
	}
	defer listener.Close()
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	slog.SetDefault(log)
	return dev.Run(ctx, dev.Options{Dir: c.Dir, Listener: listener, NATSPort: int(c.NATSPort), Log: log, Say: e.say,
		Ready: func(at dev.Addresses) error {
			defer e.say("open the page in a browser, and edit the rules; Ctrl-C stops it")
			return e.result(c.jsonFlag, at, func(p *page) {
				p.row("page", at.Page)
				p.row("inspector", at.Inspector)
				p.row("NATS", at.NATS)
			})
		}})
}
