// Package demo runs a cluster on loopback, as child processes of this very executable.
package demo

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/tickmesh/tickmesh/internal/transport/ports"
)

const (
	host      = "127.0.0.1" // the only loopback address that macOS has
	dirPrefix = "tickmesh-demo-"
	size      = 3
)

// Options says how to run the nodes.
type Options struct {
	// Executable has the command `serve`. The default is this process's own.
	Executable string
	// Args are further flags for every node.
	Args []string
	// ClientModules are the files for every node's --client-module, by name.
	ClientModules map[string][]byte
}

// Node is where one node listens. It keeps its ports when it is restarted.
type Node struct {
	Name    string
	NATSURL string
	HTTP    string
}

// Cluster is three nodes with the development secret. It is safe for concurrent use.
type Cluster struct {
	dir     string
	members []*member
	release func() // their ports
}

// Start returns when every node is ready. Cancelling ctx aborts the start, and does nothing later.
// The nodes end with this process, however it ends.
func Start(ctx context.Context, o Options) (*Cluster, error) {
	if o.Executable == "" {
		var err error
		if o.Executable, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	c, err := start(ctx, o)
	// Another program can take a port between its choice and its use.
	if _, exited := errors.AsType[*exitError](err); exited {
		c, err = start(ctx, o)
	}
	return c, err
}

func start(ctx context.Context, o Options) (*Cluster, error) {
	flags := []string{"--gossip-port", "--nats-port", "--http-port", "--udp-port", "--route-port"}
	free, release, err := ports.Reserve(size * len(flags))
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", dirPrefix)
	if err != nil {
		release()
		return nil, err
	}
	c := &Cluster{dir: dir, release: release}
	for name, module := range o.ClientModules {
		file := filepath.Join(dir, name)
		if err := os.WriteFile(file, module, 0o600); err != nil {
			return nil, errors.Join(err, c.Stop())
		}
		o.Args = append(slices.Clip(o.Args), "--client-module", strings.ReplaceAll(file, ",", `\,`))
	}
	address := func(node, flag int) string { return net.JoinHostPort(host, free[flag*size+node]) }
	seeds := strings.Join([]string{address(0, 0), address(1, 0), address(2, 0)}, ",")
	for i := range size {
		name := "node-" + strconv.Itoa(i+1)
		args := []string{"serve", "--name", name, "--data", filepath.Join(dir, name), "--demo-dir", dir,
			"--bind", host, "--join", seeds, "--expect", strconv.Itoa(size), "--max-store", "256MiB"}
		for j, flag := range flags {
			args = append(args, flag, free[j*size+i])
		}
		c.members = append(c.members, &member{
			Node:       Node{Name: name, NATSURL: "nats://" + address(i, 1), HTTP: address(i, 2)},
			executable: o.Executable, args: append(args, o.Args...), log: filepath.Join(dir, name+".log"),
		})
	}
	// None is ready without the others, so the first failure ends the wait for all.
	starts, ctx := errgroup.WithContext(ctx)
	for _, m := range c.members {
		starts.Go(func() error { return m.start(ctx) })
	}
	if err := starts.Wait(); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

// Nodes returns every node, running or not.
func (c *Cluster) Nodes() []Node {
	var nodes []Node
	for _, m := range c.members {
		nodes = append(nodes, m.Node)
	}
	return nodes
}

// URL lists the NATS address of every node, so that a client outlives any one of them.
func (c *Cluster) URL() string {
	var urls []string
	for _, m := range c.members {
		urls = append(urls, m.NATSURL)
	}
	return strings.Join(urls, ",")
}

// Kill ends a node with SIGKILL, and returns when it is dead.
func (c *Cluster) Kill(name string) error {
	m, err := c.member(name)
	if err != nil {
		return err
	}
	return m.kill()
}

// Ended returns an error, with the end of its log, if a node has ended without Kill or Stop.
func (c *Cluster) Ended(name string) error {
	m, err := c.member(name)
	if err != nil {
		return err
	}
	return m.ended()
}

// Restart starts a node that is not running, on its old data and ports, and returns when it is ready.
func (c *Cluster) Restart(ctx context.Context, name string) error {
	m, err := c.member(name)
	if err != nil {
		return err
	}
	return m.start(ctx)
}

// Stop ends the nodes without a drain, and removes their files. Its error names any node that had
// ended by itself.
func (c *Cluster) Stop() error {
	errs := make([]error, len(c.members))
	var stops sync.WaitGroup
	for i, m := range c.members {
		stops.Go(func() { errs[i] = m.stop() })
	}
	stops.Wait()
	c.release()
	return errors.Join(append(errs, os.RemoveAll(c.dir))...)
}

func (c *Cluster) member(name string) (*member, error) {
	for _, m := range c.members {
		if m.Name == name {
			return m, nil
		}
	}
	return nil, fmt.Errorf("the demo has no node %q", name)
}
