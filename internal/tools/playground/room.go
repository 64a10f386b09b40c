package playground

import (
	"context"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// idleFor is how long a room outlasts its last visitor. A hidden tab calls once a minute.
const idleFor = 90 * time.Second

// A room is the match of one scene, and its bots. Every tab that picks that scene meets there.
type room struct {
	match   string
	visited time.Time
	close   context.CancelFunc
}

// open returns the id of a scene's match, which it makes if there is none.
func (p *playground) open(ctx context.Context, s scene) (string, error) {
	p.opening.Lock()
	defer p.opening.Unlock()
	p.mu.Lock()
	r := p.rooms[s.name]
	if r != nil {
		r.visited = time.Now()
	}
	p.mu.Unlock()
	if r != nil {
		if m, err := repeat(ctx, p.api.Get, r.match); err != nil || m.Status != api.StatusOf(pb.Phase_PHASE_ENDED) {
			return r.match, err
		}
		r.close()
	}
	p.opened++
	m, err := repeat(ctx, p.api.Create, api.Create{ID: fmt.Sprintf("%s-%d", s.name, p.opened), Settings: s.settings})
	if err != nil {
		return "", err
	}
	life, cancel := context.WithCancel(p.life)
	for _, join := range s.bots {
		join.ID = m.ID
		p.work.Go(func() { p.keepBot(life, join, s) })
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rooms[s.name] = &room{match: m.ID, visited: time.Now(), close: cancel}
	return m.ID, nil
}

// closeIdleRooms runs for as long as the playground.
func (p *playground) closeIdleRooms() {
	for retry.Sleep(p.life, idleFor/10) {
		var idle []*room
		p.opening.Lock()
		p.mu.Lock()
		for name, r := range p.rooms {
			if time.Since(r.visited) > idleFor {
				idle = append(idle, r)
				delete(p.rooms, name)
			}
		}
		p.mu.Unlock()
		p.opening.Unlock()
		for _, r := range idle {
			r.close()
			_, _ = p.api.End(p.life, r.match) // or else it ends by its own idle timeout
		}
	}
}
