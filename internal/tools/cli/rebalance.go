package cli

import (
	"cmp"
	"context"
	"fmt"
)

type rebalanceCmd struct {
	clusterFlags
	jsonFlag
}

func (*rebalanceCmd) Help() string {
	return "The cluster evens out its load by itself, over some minutes. This does it at once."
}

func (c *rebalanceCmd) Run(ctx context.Context, e *env) error {
	client, err := c.connect(ctx, e)
	if err != nil {
		return err
	}
	defer client.Conn.Close()
	r, err := client.Rebalance(ctx)
	if err != nil {
		return err
	}
	err = e.result(c.jsonFlag, r, func(p *page) {
		if len(r.Moved)+len(r.Failed) == 0 {
			p.row("No match needs to move.")
			return
		}
		p.row("MATCH", "FROM", "TO", "RESULT")
		for _, m := range r.Moved {
			p.row(m.Match, m.From, m.To, "moved")
		}
		for _, m := range r.Failed {
			p.row(cmp.Or(m.Match, "-"), m.From, cmp.Or(m.To, "-"), m.Error)
		}
	})
	if err == nil && len(r.Failed) > 0 {
		err = fmt.Errorf("%d matches did not move", len(r.Failed))
	}
	return err
}
