package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/replay"
)

type replayCmd struct {
	Source string `arg:"" name:"match-or-file" help:"A file that --save wrote, or else the id of a match in the cluster."`
	Save   string `placeholder:"FILE" help:"Keep the journal in this file, whatever its hashes say."`
	Zone   string `placeholder:"NAME" help:"Of a match of many zones, the one to replay. The default is the main one."`
	Nonce  string `placeholder:"HEX" help:"Of the matches that have had the id, the one to replay. The default is the latest."`
	clusterFlags
	jsonFlag
}

func (*replayCmd) Help() string {
	return `The program must have the match's game, in the same version. It exits with 3 if a tick's hash or a key event differs from the journal's.

Examples:

  tickmesh replay duel-1 --save duel-1.replay
  tickmesh replay duel-1.replay --json`
}

func (c *replayCmd) Run(ctx context.Context, e *env) error {
	journal := replay.File(c.Source)
	if info, err := os.Stat(c.Source); protocol.ValidID(c.Source) && (err != nil || info.IsDir()) {
		if err := protocol.CheckID("--zone", cmp.Or(c.Zone, protocol.MainZone)); err != nil {
			return usage(err)
		}
		nonce, err := api.ParseNonce(c.Nonce)
		if err != nil {
			return usage(err)
		}
		client, err := c.connect(ctx, e)
		if err != nil {
			return err
		}
		defer client.Conn.Close()
		journal = replay.Earlier(ctx, client.Conn, protocol.ZoneKey(c.Source, c.Zone), nonce)
	} else if c.Zone != "" || c.Nonce != "" {
		return usage(fmt.Errorf("--nonce or --zone picks a journal in the cluster, and %s is a file, which holds one zone", c.Source))
	}
	if c.Save != "" {
		if err := replay.Save(c.Save, journal); err != nil {
			return err
		}
		e.say("saved %s", c.Save)
		journal = replay.File(c.Save)
	}
	r, err := replay.Verify(ctx, e.games, journal, func(r *replay.Result) { e.progress("%s: tick %d", r.Match, r.LastTick) })
	if errors.Is(err, os.ErrNotExist) {
		return usage(err)
	} else if err != nil {
		return err
	}
	if err := e.result(c.jsonFlag, r, func(p *page) { replayText(p, r) }); err != nil || r.Verified {
		return err
	}
	return unsound(fmt.Errorf("tick %d differs: the game is not deterministic, or has changed without a new version", r.Mismatch.Tick))
}

func replayText(p *page, r *replay.Result) {
	p.rowf("match", "%s: %s version %s, in %s", r.Match, r.Game, r.Version, r.Mode)
	for _, epoch := range r.Epochs {
		p.rowf(fmt.Sprint("epoch ", epoch.Epoch), "after tick %d, on %s", epoch.After, epoch.Owner)
	}
	if r.FirstTick > 0 {
		p.rowf("start", "the checkpoint of tick %d; earlier ticks are no longer kept", r.FirstTick)
	}
	if r.Reason != "" {
		p.rowf("ended", "%s: %s", r.Reason, r.Detail)
	}
	if m := r.Mismatch; m != nil {
		p.rowf("DIFFERS", "first at tick %d: %s in the journal, %s when executed again", m.Tick, m.Journal, m.Replay)
		return
	}
	p.rowf("verified", "%d ticks, up to tick %d with the hash %s", r.Ticks, r.LastTick, r.Hash)
}
