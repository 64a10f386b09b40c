package dev

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

const (
	nodeMain, goMain = "main.js", "main.go"
	// listenWithin is how long a backend may take to open its port.
	listenWithin = 30 * time.Second
	// exitWithParent ends Node when its standard input closes, as it does however this process ends.
	exitWithParent = `data:text/javascript,process.stdin.on("end",()=>process.exit()).resume().unref()`
)

// A backend is the project's own, in Node or in Go.
type backend struct {
	addr string
	stop context.CancelFunc
	done chan struct{}
}

// restartBackend leaves the project without a backend if it has none, or if this machine cannot run it.
func (p *project) restartBackend(ctx context.Context) {
	p.stopBackend()
	p.report(backendDir, nil)
	dir := filepath.Join(p.Dir, backendDir)
	var command []string
	var err error
	switch {
	case exists(dir, nodeMain):
		command, err = []string{"node", "--import", exitWithParent, nodeMain}, p.install(ctx, dir)
	case exists(dir, goMain):
		command = []string{filepath.Join(p.temporary, "backend.exe")} // Windows needs the ending
		if err := p.compile(ctx, dir, command[0]); err != nil && ctx.Err() == nil {
			p.report(backendDir, err)
			return
		}
	default:
		return
	}
	if err == nil {
		err = p.startBackend(ctx, dir, command)
	}
	if err != nil && ctx.Err() == nil {
		p.Say("the backend cannot run: %v", err)
		p.Say("until it can, players are seated without it, in matches with the default settings")
	}
}

func exists(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

func (p *project) compile(ctx context.Context, dir, program string) error {
	p.Say("building the backend")
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", program, ".")
	build.Dir, build.WaitDelay = dir, time.Second
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("the backend does not build: %w\n%s", err, bytes.TrimSpace(out))
	}
	return nil
}

// install gets the backend's packages, if package.json has changed since it last did.
func (p *project) install(ctx context.Context, dir string) error {
	if _, err := exec.LookPath("node"); err != nil {
		return errors.New("install Node 20 or later, from https://nodejs.org")
	}
	wanted, err := os.Stat(filepath.Join(dir, "package.json"))
	if err != nil {
		return nil
	}
	if has, err := os.Stat(filepath.Join(dir, "node_modules", ".package-lock.json")); err == nil && !has.ModTime().Before(wanted.ModTime()) {
		return nil
	}
	p.Say("installing the backend's packages")
	npm := exec.CommandContext(ctx, "npm", "install", "--no-save", "--prefer-offline", "--fetch-retries=0", "--no-audit", "--no-fund", "--loglevel=error")
	npm.Dir, npm.WaitDelay = dir, time.Second
	if out, err := npm.CombinedOutput(); err != nil {
		return fmt.Errorf("npm install: %w: %.500s", err, out)
	}
	return nil
}

func (p *project) startBackend(ctx context.Context, dir string, command []string) error {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	b := &backend{addr: free.Addr().String(), done: make(chan struct{})}
	free.Close()
	_, port, _ := net.SplitHostPort(b.addr)
	ctx, b.stop = context.WithCancel(ctx)
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.SysProcAttr = endWithParent()
	said, output := io.Pipe()
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, output, output, time.Second
	cmd.Env = append(cmd.Environ(), "NATS_URL="+p.natsURL, "PORT="+port)
	if _, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		b.stop()
		return err
	}
	go func() {
		_ = cmd.Wait() // ProcessState says the same
		output.Close()
	}()
	go func() {
		defer close(b.done)
		lines := bufio.NewReader(said)
		for line, _, err := lines.ReadLine(); err == nil; line, _, err = lines.ReadLine() {
			p.Say("backend: %s", line)
		}
		// Ctrl-C reaches the backend too, and can reach it first.
		if ctx.Err() == nil && cmd.ProcessState.Exited() {
			p.report(backendDir, fmt.Errorf("the backend has stopped with %v; its output is in the terminal", cmd.ProcessState))
		}
	}()
	if !b.awaitPort() {
		p.report(backendDir, fmt.Errorf("the backend has not listened on $PORT within %v", listenWithin))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.backend = b
	return nil
}

// awaitPort reports whether the backend has listened, or stopped, in time.
func (b *backend) awaitPort() bool {
	for limit := time.Now().Add(listenWithin); time.Now().Before(limit); {
		if conn, err := net.DialTimeout("tcp", b.addr, time.Second); err == nil {
			conn.Close()
			return true
		}
		select {
		case <-b.done:
			return true
		case <-time.After(20 * time.Millisecond):
		}
	}
	return false
}

func (p *project) stopBackend() {
	p.mu.Lock()
	b := p.backend
	p.backend = nil
	p.mu.Unlock()
	if b != nil {
		b.stop()
		<-b.done
	}
}
