package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	"github.com/tickmesh/tickmesh/internal/storage/store/disk"
	"github.com/tickmesh/tickmesh/internal/storage/store/layout"
)

// A single node that is restarted with --expect 3 takes its streams into the new cluster. NATS would delete them, as its
// metadata does not know them. So the node sets its folder aside, and founds an empty store with two others. It then puts
// a copy of each stream's files where NATS will look, creates the stream and its consumers over them with one replica,
// and has NATS add two more. No node serves meanwhile. One write of the manifest commits all of that: before it, every
// start begins again from the folder that was set aside.

const (
	// singleDir is the single node's jetstreamDir, until its streams have three replicas.
	singleDir = "single"
	// grownKey marks the streams that this has made, so that it never deletes others.
	grownKey  = "tickmesh.grown_from"
	growEvery = 50 * time.Millisecond
)

// carries reports whether this is the single node, and its streams have yet to be replicated.
func (f *folder) carries() bool { return f.Growing != "" && f.Growing == f.Name }

func (f *folder) has(name string) bool {
	_, err := os.Stat(filepath.Join(f.dir, name))
	return !errors.Is(err, fs.ErrNotExist)
}

// checkSingle returns the single node's streams, and refuses any that need repair.
func (f *folder) checkSingle() ([]disk.Log, error) {
	dir := singleDir
	if !f.has(singleDir) {
		dir = jetStreamDir
	}
	streams, groups, err := disk.Scan(filepath.Join(f.dir, dir))
	if err != nil {
		return nil, err
	} else if len(groups) > 0 {
		return nil, fmt.Errorf("%s has gone, which had the single node's streams; restore it", singleDir)
	}
	if dir == jetStreamDir {
		err = errors.Join(f.checkPositions(streams), f.checkBlocks())
	}
	for _, s := range streams {
		if len(s.Damaged) > 0 || s.Config().Name == "" {
			err = fmt.Errorf("%s is damaged", s.Dir)
		}
	}
	if err == nil && len(f.Lost) > 0 {
		err = errors.New("its last repair is not finished")
	}
	if err != nil {
		return nil, fmt.Errorf("%w; start this node once more with --expect 1, which deals with that", err)
	}
	return streams, nil
}

// setAside comes once the manifest says that this node carries.
func (f *folder) setAside() error {
	if err := f.forgetPositions(); err != nil || f.has(singleDir) {
		return err
	}
	if err := os.MkdirAll(filepath.Join(f.dir, jetStreamDir), 0o700); err != nil {
		return err
	}
	return disk.Rename(filepath.Join(f.dir, jetStreamDir), filepath.Join(f.dir, singleDir))
}

// takeBack undoes setAside, for a node that is to stay single after all.
func (f *folder) takeBack() error {
	if f.Growing = ""; !f.has(singleDir) {
		return nil
	}
	if err := f.dropReplicas(); err != nil {
		return err
	}
	return disk.Rename(filepath.Join(f.dir, singleDir), filepath.Join(f.dir, jetStreamDir))
}

func (f *folder) streamDir(stream string) string {
	return filepath.Join(f.dir, jetStreamDir, account, "streams", stream)
}

// grown names a node of this store that no longer waits for the single node's streams.
func (e *embedded) grown() (name string, found bool) {
	for _, m := range e.cluster.Gossiped() {
		if m.Growing == "" && len(m.Stores) > 0 && !e.foreign(m) {
			return m.Name, true
		}
	}
	return "", false
}

// grow returns once the store has the streams of the single node that it began with, if there was one.
func (e *embedded) grow(ctx context.Context, nc *nats.Conn) error {
	if e.cfg.Expect == 1 {
		return nil
	}
	began := time.Now()
	switch from := e.folder.Growing; {
	case e.folder.carries():
		e.cfg.Log.Info("copying this node's streams to the other store nodes", "nodes", e.folder.Stores)
		if err := e.carry(ctx, nc); err != nil {
			return fmt.Errorf("copying this node's streams to the cluster: %w; they are intact, and a start with --expect 1 runs them as before", err)
		}
		e.cfg.Log.Info("this node's streams now have three replicas", "took", time.Since(began).Round(time.Millisecond))
	case from != "":
		e.cfg.Log.Info("waiting for the streams of the single node", "node", from)
		for _, done := e.grown(); !done; _, done = e.grown() {
			if !retry.Sleep(ctx, growEvery) {
				return fmt.Errorf("waiting for the streams of node %s: %w", from, ctx.Err())
			}
		}
	}
	if e.folder.Growing != "" {
		if err := e.folder.update(func(m *manifest) { m.Growing = "" }); err != nil {
			return err
		}
		e.cluster.Update(func(m *membership.Member) { m.Growing = "" })
	}
	return os.RemoveAll(filepath.Join(e.folder.dir, singleDir))
}

func (e *embedded) carry(ctx context.Context, nc *nats.Conn) error {
	streams, _, err := disk.Scan(filepath.Join(e.folder.dir, singleDir))
	if err != nil {
		return err
	}
	all, ctx := errgroup.WithContext(ctx)
	for _, s := range streams {
		all.Go(func() error {
			c := carrier{e, nc, s}
			if err := c.run(ctx); err != nil {
				return fmt.Errorf("stream %s: %w", s.Name, err)
			}
			return nil
		})
	}
	return all.Wait()
}

// A carrier takes one stream into the cluster.
type carrier struct {
	*embedded
	nc     *nats.Conn
	source disk.Log
}

// A lasting error is one that waiting does not mend.
type lasting struct{ error }

func (c carrier) run(ctx context.Context) error {
	config := c.source.Config()
	if config.Metadata = maps.Clone(config.Metadata); config.Metadata == nil {
		config.Metadata = map[string]string{}
	}
	config.Metadata[grownKey] = c.cfg.Name
	alone := config
	alone.Replicas, alone.Placement = 1, &server.Placement{Tags: []string{nodeTag(c.cfg.Name)}}
	config.Replicas, config.Placement = layout.Replicas, nil
	consumers, err := c.source.Consumers()
	if err != nil {
		return err
	}
	create := c.call("STREAM.CREATE."+config.Name, alone)
	steps := []func(context.Context) error{func(ctx context.Context) error { return c.clear(ctx, create) }, create}
	for _, consumer := range consumers {
		steps = append(steps, c.call("CONSUMER.CREATE."+config.Name+"."+consumer.Name, server.CreateConsumerRequest{Stream: config.Name, Config: consumer}))
	}
	for _, step := range append(steps, c.call("STREAM.UPDATE."+config.Name, config), c.replicated) {
		warnAt := time.Now().Add(15 * time.Second)
		err := retry.Policy{Every: growEvery, If: func(err error) bool { return !errors.As(err, new(lasting)) }}.Do(ctx, func() error {
			if name, found := c.grown(); found {
				return lasting{fmt.Errorf("node %s is in service without them", name)}
			} else if err := c.fault(); err != nil {
				return lasting{err}
			}
			err := step(ctx)
			if err != nil && time.Now().After(warnAt) {
				warnAt = time.Now().Add(time.Minute)
				c.cfg.Log.Warn("a stream is still being copied to the other store nodes", "stream", config.Name, "err", err)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c carrier) call(name string, request any) func(context.Context) error {
	return func(ctx context.Context) error { return api(ctx, c.nc, name, request, nil) }
}

// clear deletes what an earlier attempt has made of the stream, and then puts a copy of its files in place.
func (c carrier) clear(ctx context.Context, create func(context.Context) error) error {
	if !c.server.JetStreamIsCurrent() {
		return errors.New("the store nodes have not elected a leader yet")
	}
	var list struct{ Streams []string }
	if err := api(ctx, c.nc, "STREAM.NAMES", nil, &list); err != nil {
		return err
	}
	if slices.Contains(list.Streams, c.source.Name) {
		var info server.StreamInfo
		if err := api(ctx, c.nc, "STREAM.INFO."+c.source.Name, nil, &info); err != nil {
			return err
		} else if info.Config.Metadata[grownKey] != c.cfg.Name {
			return lasting{errors.New("the cluster has such a stream already")}
		}
		return errors.Join(errors.New("an earlier copy is being deleted"), api(ctx, c.nc, "STREAM.DELETE."+c.source.Name, nil, nil))
	}
	dir := c.folder.streamDir(c.source.Name)
	if c.server.JetStreamIsStreamAssigned(account, c.source.Name) {
		return errors.New("an earlier copy is being deleted")
	}
	if _, err := os.Stat(dir); err == nil { // NATS may have opened it at its start, and deletes only what its metadata has
		return errors.Join(errors.New("an earlier copy is in the way"), create(ctx))
	}
	if err := c.source.CopyTo(dir); err != nil {
		return lasting{err}
	}
	return nil
}

// copied reports whether three replicas have every record of a stream that nobody writes to. A few records may be a whole module.
func copied(c *server.ClusterInfo) bool {
	return c != nil && c.Leader != "" && c.Desired == nil && len(c.Replicas) >= layout.Replicas-1 &&
		!slices.ContainsFunc(c.Replicas, func(r *server.PeerInfo) bool { return r.Offline || !r.Current || r.Lag > 0 })
}

// replicated waits until three replicas have all of the stream, and of its consumers.
func (c carrier) replicated(ctx context.Context) error {
	var info server.StreamInfo
	if err := api(ctx, c.nc, "STREAM.INFO."+c.source.Name, nil, &info); err != nil {
		return err
	}
	if !copied(info.Cluster) {
		return fmt.Errorf("it is on %v, and not all have caught up", place(&info, nil).nodes)
	}
	if info.State.LastSeq < c.source.Last {
		return lasting{fmt.Errorf("its copy ends at record %d, and not at %d; start this node again", info.State.LastSeq, c.source.Last)}
	}
	for offset := 0; ; {
		var page struct {
			Total     int
			Consumers []struct{ Cluster *server.ClusterInfo }
			Missing   []string
		}
		if err := api(ctx, c.nc, "CONSUMER.LIST."+c.source.Name, map[string]int{"offset": offset}, &page); err != nil {
			return err
		}
		for _, consumer := range page.Consumers {
			if consumer.Cluster == nil || consumer.Cluster.Leader == "" || consumer.Cluster.Desired != nil {
				return errors.New("a consumer is still being copied")
			}
		}
		if len(page.Missing) > 0 {
			return fmt.Errorf("the consumers %v do not answer", page.Missing)
		}
		if offset += len(page.Consumers); offset >= page.Total || len(page.Consumers) == 0 {
			return nil
		}
	}
}
