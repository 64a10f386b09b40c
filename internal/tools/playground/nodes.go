package playground

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
)

type status struct {
	Match api.Match    `json:"match"`
	Nodes []nodeStatus `json:"nodes"`
}

type nodeStatus struct {
	Name      string `json:"name"`
	Down      bool   `json:"down"`
	Inspector string `json:"inspector"`
}

func (p *playground) status(ctx context.Context, r api.Ref) (s status, err error) {
	s.Match, err = repeat(ctx, p.api.Get, r.ID)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, room := range p.rooms {
		if room.match == r.ID {
			room.visited = time.Now()
		}
	}
	for _, n := range p.cluster.Nodes() {
		s.Nodes = append(s.Nodes, nodeStatus{Name: n.Name, Down: n.Name == p.down, Inspector: fmt.Sprintf("http://%s/inspect/", n.HTTP)})
	}
	return s, err
}

type killRequest struct {
	ID   string `json:"id"`
	Zone string `json:"zone"` // in a match of many
}

type killed struct {
	Node string `json:"node"`
}

// kill kills the node that runs a match, or one zone of it. Three nodes survive the loss of one, so
// it is one at a time.
func (p *playground) kill(ctx context.Context, r killRequest) (killed, error) {
	m, err := repeat(ctx, p.api.Get, r.ID)
	if err != nil {
		return killed{}, err
	}
	node, what := m.Node, m.ID
	if len(m.Zones) > 0 {
		i := slices.IndexFunc(m.Zones, func(z api.ZoneStatus) bool { return z.Name == r.Zone && z.Node != "" })
		if i < 0 {
			return killed{}, api.Errorf(protocol.NotFound, "no node runs a zone %q of %s", r.Zone, m.ID)
		}
		node, what = m.Zones[i].Node, r.Zone+" of "+m.ID
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.down != "" {
		return killed{}, api.Errorf(protocol.Conflict, "%s is not back yet, and three nodes survive the loss of only one", p.down)
	}
	if err := p.cluster.Kill(node); err != nil {
		return killed{}, err
	}
	p.down = node
	p.say("killed %s, which ran %s", node, what)
	p.work.Go(func() { p.revive(node) })
	return killed{Node: node}, nil
}

func (p *playground) revive(node string) {
	for retry.Sleep(p.life, downFor) {
		if err := p.cluster.Restart(p.life, node); err == nil {
			p.say("%s is back", node)
			p.mu.Lock()
			p.down = ""
			p.mu.Unlock()
			return
		} else if p.life.Err() == nil {
			p.say("%s has not come back: %v", node, err)
			_ = p.cluster.Kill(node) // if it hangs
		}
	}
}
