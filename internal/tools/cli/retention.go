package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

type retentionCmd struct {
	Retention time.Duration `help:"How long to keep ended matches from now on."`
	MaxStore  size          `help:"The most that journals and key events may take on each replica from now on."`
	Yes       bool          `help:"Make the change. Without this, only say what it would delete."`
	clusterFlags
	jsonFlag
}

func (*retentionCmd) Help() string {
	return `A node's own --retention and --max-store can only raise the cluster's limits, so lower those too, or its next start raises them again.

Examples:

  tickmesh retention
  tickmesh retention --retention 12h --max-store 2GiB
  tickmesh retention --retention 12h --max-store 2GiB --yes`
}

// retentionReport has the limits that were asked for, or else those in force.
type retentionReport struct {
	Retention string           `json:"retention"`
	MaxStore  int64            `json:"max_store"`
	Streams   []journal.Effect `json:"streams"`
	Changed   bool             `json:"changed"`
}

func (c *retentionCmd) Run(ctx context.Context, e *env) error {
	asked := journal.Limits{Retention: c.Retention, MaxBytes: int64(c.MaxStore)}
	if err := asked.Or(journal.Limits{Retention: journal.MinRetention, MaxBytes: journal.MinBytes}).Check(); err != nil {
		return usage(err)
	}
	client, err := c.connect(ctx, e)
	if err != nil {
		return err
	}
	defer client.Conn.Close()
	store := journal.Reader(client.Conn)
	have, streams, err := store.Limits(ctx)
	if err != nil {
		return err
	}
	want := asked.Or(have)
	report := retentionReport{Retention: want.Retention.String(), MaxStore: want.MaxBytes}
	if asked == (journal.Limits{}) {
		for _, u := range streams {
			report.Streams = append(report.Streams, journal.Effect{Usage: u})
		}
		return e.result(c.jsonFlag, report, func(p *page) {
			p.row(fmt.Sprintf("Ended matches are kept for %v, within %s.", have.Retention, inBytes(have.MaxBytes)))
			p.row("STREAM", "USED", "LIMIT", "PERCENT")
			for _, u := range streams {
				p.row(u.Stream, inBytes(u.Bytes), inBytes(u.Limit), u.Percent())
			}
		})
	}
	if report.Streams, err = store.Preview(ctx, want); err != nil {
		return err
	}
	e.say("A retention of %v and a limit of %s, in place of %v and %s, delete:", want.Retention, inBytes(want.MaxBytes), have.Retention, inBytes(have.MaxBytes))
	var refusal error
	for i, s := range report.Streams {
		what := "ended zones"
		if s.Stream == schema.EventStream {
			what = "ended matches"
		}
		e.say("  from %s: %d %s, and %s in all, which leaves %s", s.Stream, s.Ended, what, inBytes(s.Deleted), inBytes(s.Bytes))
		if s.Full() && s.Limit < streams[i].Limit {
			refusal = cmp.Or(refusal, fmt.Errorf("--max-store: running matches and unread key events would fill %d%% of %s; nothing has changed", s.Percent(), s.Stream))
		}
	}
	if refusal != nil {
		return refusal
	}
	outcome := "Nothing has changed. Repeat the command with --yes to go ahead."
	if c.Yes {
		if err := store.SetLimits(ctx, want); err != nil {
			return err
		}
		report.Changed, outcome = true, "The limits have changed. Give the nodes the same, or their next start may raise them again."
	}
	return e.result(c.jsonFlag, report, func(p *page) { p.row(outcome) })
}

func inBytes(n int64) string { return humanize.IBytes(uint64(n)) }
