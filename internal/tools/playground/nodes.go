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
	Run   string       `json:"run"`
	Games []string     `json:"games"`
	Match *api.Match   `json:"match,omitempty"` // unless none was asked for, or it does not answer
	Nodes []nodeStatus `json:"nodes"`
}

type nodeStatus struct {
	Name      string `json:"name"`
	Down      bool   `json:"down"`
	Inspector string `json:"inspector"`
}

// status does not wait out a failover, since the page takes silence to mean that the demo has stopped.
func (p *playground) status(ctx context.Context, r api.Ref) (status, error) {
	s := status{Run: p.run, Games: p.games}
	if r.ID != "" {
		ctx, cancel := context.WithTimeout(ctx, tryFor)
		defer cancel()
		if m, err := p.api.Get(ctx, r.ID); err == nil {
			s.Match = &m
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, room := range p.rooms {
		if room.match == r.ID {
			room.visited = time.Now()
		}
	}
	for _, n := range p.cluster.Nodes() {
		s.Nodes = append(s.Nodes, nodeStatus{Name: n.Name, Down: p.down[n.Name], Inspector: fmt.Sprintf("http://%s/inspect/", n.HTTP)})
	}
	return s, nil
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
	for down := range p.down {
		return killed{}, api.Errorf(protocol.Conflict, "%s is not back yet, and three nodes survive the loss of only one", down)
	}
	if err := p.cluster.Kill(node); err != nil {
		return killed{}, err
	}
	p.down[node] = true
	p.say("killed %s, which ran %s", node, what)
	p.work.Go(func() { p.revive(node) })
	return killed{Node: node}, nil
}

// watchNodes brings back a node that has ended in any other way, as by a drain from the inspector.
func (p *playground) watchNodes() {
	for retry.Sleep(p.life, lookEvery) {
		p.mu.Lock()
		for _, n := range p.cluster.Nodes() {
			if err := p.cluster.Ended(n.Name); err != nil && !p.down[n.Name] {
				p.down[n.Name] = true
				p.say("%v", err)
				p.work.Go(func() { p.revive(n.Name) })
			}
		}
		p.mu.Unlock()
	}
}

func (p *playground) revive(node string) {
	for retry.Sleep(p.life, downFor) {
		if err := p.cluster.Restart(p.life, node); err == nil {
			p.say("%s is back", node)
			p.mu.Lock()
			delete(p.down, node)
			p.mu.Unlock()
			return
		} else if p.life.Err() == nil {
			p.say("%s has not come back: %v", node, err)
			_ = p.cluster.Kill(node) // if it hangs
		}
	}
}
