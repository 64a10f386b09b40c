package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/registry"
	"github.com/tickmesh/tickmesh/internal/storage/replayfile"
	"github.com/tickmesh/tickmesh/replay"
)

type replayCmd struct {
	Source string `arg:"" name:"match-or-file" help:"A file that --save wrote, or else the id of a match in the cluster."`
	Save   string `placeholder:"FILE" help:"Keep the replay in this file, whatever its hashes say."`
	Zone   string `placeholder:"NAME" help:"Of a match of many zones, the only one to fetch and verify. The default is all."`
	Nonce  string `placeholder:"HEX" help:"Of the matches that have had the id, the one to replay. The default is the latest."`
	clusterFlags
	jsonFlag
}

func (*replayCmd) Help() string {
	return `A backend's credentials are enough to fetch a replay. To verify it, the program must have the match's game, in the same version, unless that is a module, which the replay includes. It exits with 3 if a tick's hash or a key event differs from the journal's.

Examples:

  tickmesh replay duel-1 --save duel-1.replay
  tickmesh replay duel-1.replay --json`
}

func (c *replayCmd) Run(ctx context.Context, e *env) error {
	if err := protocol.CheckID("--zone", cmp.Or(c.Zone, protocol.MainZone)); err != nil {
		return usage(err)
	}
	save := c.copy
	switch info, err := os.Stat(c.Source); {
	case protocol.ValidID(c.Source) && (err != nil || info.IsDir()):
		save = func(path string) error { return c.fetch(ctx, e, path) }
	case c.Nonce != "":
		return usage(fmt.Errorf("--nonce picks a match in the cluster, and %s is a file", c.Source))
	case errors.Is(err, os.ErrNotExist):
		return usage(err)
	case c.Save == "" && err == nil && info.Mode().IsRegular(): // a pipe is copied, as it cannot be read twice
		return c.verify(ctx, e, c.Source)
	}
	path := c.Save
	if path == "" {
		folder, err := os.MkdirTemp("", "tickmesh-replay-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(folder)
		path = filepath.Join(folder, filepath.Base(c.Source))
	}
	if err := save(path); err != nil {
		return err
	}
	if c.Save != "" {
		e.say("saved %s", c.Save)
	}
	return c.verify(ctx, e, path)
}

func (c *replayCmd) copy(path string) error {
	from, err := os.Open(c.Source)
	if err != nil {
		return err
	}
	defer from.Close()
	return replayfile.Save(path, func(w io.Writer) error {
		return replayfile.Read(io.TeeReader(from, w), func(replayfile.Block, int64) error { return nil })
	})
}

// fetch reads the store itself if no node can, as when they are all down or of 0.1.0. That takes a node's rights.
func (c *replayCmd) fetch(ctx context.Context, e *env, path string) error {
	nonce, err := api.ParseNonce(c.Nonce)
	if err != nil {
		return usage(err)
	}
	client, err := c.connect(ctx, e)
	if err != nil {
		return err
	}
	defer client.Conn.Close()
	err = replay.Save(ctx, client.Conn, replay.Source{ID: c.Source, Nonce: c.Nonce, Zone: c.Zone}, path)
	if api.Code(err) != protocol.Unavailable {
		return err
	}
	e.say("%v; reading the store", err)
	store := replayfile.Exporter{Store: journal.Reader(client.Conn), Module: registry.Reader(client.Conn).Module}
	finding, cancel := context.WithTimeout(ctx, protocol.RequestTimeout)
	defer cancel()
	stream := schema.StreamName(schema.Shard(protocol.ZoneKey(c.Source, c.Zone)))
	if err := journal.CallJetStream(finding, client.Conn, "STREAM.INFO."+stream, struct{}{}, &struct{}{}); err != nil {
		return fmt.Errorf("this NATS has no journal that can be read: the stream %s: %w", stream, err)
	}
	at, err := store.Begin(finding, c.Source, nonce, c.Zone)
	if err != nil {
		return err
	}
	return replayfile.Save(path, func(w io.Writer) error { return store.Copy(ctx, w, at) })
}

func (c *replayCmd) verify(ctx context.Context, e *env, path string) error {
	file, err := replay.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	r, err := file.Verify(ctx, replay.Check{Games: e.games, Zone: c.Zone,
		Progress: func(r *replay.Result) { e.progress("%s: tick %d", protocol.ZoneKey(r.Match, r.Zone), r.LastTick) }})
	if err != nil {
		return err
	}
	if err := e.result(c.jsonFlag, r, func(p *page) { replayText(p, r) }); err != nil || r.Verified {
		return err
	}
	return unsound(fmt.Errorf("tick %d of zone %s differs: the game is not deterministic, or has changed without a new version", r.Mismatch.Tick, r.Mismatch.Zone))
}

func replayText(p *page, r *replay.Result) {
	p.rowf("match", "%s: %s version %s, in %s", r.Match, r.Game, r.Version, r.Mode)
	replayZoneText(p, r)
	for i := range r.Zones {
		replayZoneText(p, &r.Zones[i])
	}
}

func replayZoneText(p *page, r *replay.Result) {
	if r.Zone != "" {
		p.rowf("zone", "%s, in %s", r.Zone, r.Mode)
	}
	for _, epoch := range r.Epochs {
		p.rowf(fmt.Sprint("epoch ", epoch.Epoch), "after tick %d, on %s", epoch.After, epoch.Owner)
	}
	if r.FirstTick > 0 {
		p.rowf("start", "the checkpoint of tick %d; earlier ticks are no longer kept", r.FirstTick)
	}
	if r.Reason != "" {
		p.rowf("ended", "%s: %s", r.Reason, r.Detail)
	}
	if m := r.Mismatch; m != nil && m.Zone == cmp.Or(r.Zone, protocol.MainZone) {
		p.rowf("DIFFERS", "first at tick %d: %s in the journal, %s when executed again", m.Tick, m.Journal, m.Replay)
		return
	}
	p.rowf("verified", "%d ticks, up to tick %d with the hash %s", r.Ticks, r.LastTick, r.Hash)
}
