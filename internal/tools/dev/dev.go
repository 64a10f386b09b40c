// Package dev runs a game's project on this machine, and follows the edits to it. A project has the folders rules
// and web, and may have backend.
package dev

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/storage/store"
	"github.com/tickmesh/tickmesh/internal/wasm/toolchain"
)

// Options say what to run, and whom to tell.
type Options struct {
	Dir string
	// Listener is for the page. It must be on loopback.
	Listener net.Listener
	// NATSPort is where backends connect. Zero takes a free one.
	NATSPort int
	Log      *slog.Logger
	// Say is given lines of text, from several goroutines.
	Say func(format string, args ...any)
	// Ready is called once, when the page can be opened.
	Ready func(Addresses) error
}

// Addresses are the URLs of a running project.
type Addresses struct {
	Page      string `json:"page"`
	Inspector string `json:"inspector"`
	NATS      string `json:"nats"`
}

// The folders of a project.
const (
	rulesDir   = "rules"
	webDir     = "web"
	backendDir = "backend"
)

// retention is short because a match's journal keeps every build that it has run in the store.
const retention = time.Hour

type project struct {
	Options
	api       api.Client
	natsURL   string
	temporary string // a folder

	// Only the goroutine of Run uses these.
	module []byte // the last that was pushed, as it was built
	builds int

	mu       sync.Mutex
	rules    api.GameRef // of that module
	backend  *backend    // nil if the project's own cannot run
	page     int64       // a page that was served under another number reloads itself
	problems map[string]string
}

// Check returns an error if a folder is no project.
func Check(dir string) error {
	for _, name := range []string{rulesDir, webDir} {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || !info.IsDir() {
			return fmt.Errorf("there is no folder %s: name a project's folder, or make one with `tickmesh new NAME`", filepath.Join(dir, name))
		}
	}
	return nil
}

// Run runs the project until ctx ends. Nothing that its node has stored is kept.
func Run(ctx context.Context, o Options) error {
	p := &project{Options: o, page: time.Now().UnixMilli(), problems: map[string]string{}}
	rules, web := p.watch("", isRules), p.watch(webDir, nil)
	p.Say("building the rules")
	module, buildErr := p.build(ctx)
	if errors.Is(buildErr, toolchain.ErrMissing) || ctx.Err() != nil {
		return buildErr
	}

	var err error
	if p.temporary, err = os.MkdirTemp("", "tickmesh-dev"); err != nil {
		return err
	}
	defer os.RemoveAll(p.temporary)
	n, err := node.Start(ctx, node.Config{Name: "dev", Data: filepath.Join(p.temporary, "data"), NATSPort: o.NATSPort, Retention: retention, Log: o.Log}, nil)
	if err != nil {
		return err
	}
	defer n.Close()
	conn, err := store.Connect(n.NATSURL(), nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	p.api, p.natsURL = api.Client{Conn: conn}, n.NATSURL()
	if err := p.reportPanics(); err != nil {
		return err
	}
	p.load(ctx, module, buildErr)
	p.restartBackend(ctx)
	defer p.stopBackend()
	backend := p.watch(backendDir, isBackend)

	server := &http.Server{Handler: p.routes(), ReadHeaderTimeout: 5 * time.Second}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(o.Listener) }()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	err = p.Ready(Addresses{"http://" + o.Listener.Addr().String() + "/", "http://" + n.HTTPAddr() + "/inspect/", n.NATSURL()})
	for err == nil {
		select {
		case <-ctx.Done():
			return nil
		case <-n.Done():
			return n.Err()
		case err = <-failed:
		case <-time.After(lookEvery):
			if rules.changed() {
				module, err := p.build(ctx)
				p.load(ctx, module, err)
			}
			if backend.changed() {
				p.restartBackend(ctx)
				p.reloadPages()
			}
			if web.changed() {
				p.reloadPages()
			}
		}
	}
	return err
}

func (p *project) reloadPages() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.page++
}

// report shows a folder's problem in the terminal and on the page. A nil error takes it off the page.
func (p *project) report(folder string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.problems, folder)
	if err != nil {
		p.problems[folder] = err.Error()
		for line := range strings.SplitSeq(err.Error(), "\n") {
			p.Say("%s", strings.ReplaceAll(line, "\t", "    "))
		}
	}
}
